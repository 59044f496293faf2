// Takes a GPU, and has it prove itself: its kernels are tuned, checked against the CPU, and raced against it.

import { WeftError } from "../shared/errors.js";
import { type GpuFacts, type GpuRace, KERNEL_FAMILIES } from "../shared/protocol.js";
import type { GpuKernels, GpuReport, RaceResult } from "../shared/types.js";
import type { Channel } from "./channel.js";
import { areKernels, defaultKernels, type TimeKernels, tune } from "./gpu-tuner.js";

const TUNING_MS = 1000;
/** The race can take the CPU for a third slower than it is, so the GPU must win by this factor. */
const LEAD = 1.5;

/** Keeps what was measured on a device. Neither method rejects. */
export interface ProfileStore {
  read(facts: GpuFacts): Promise<unknown>;
  write(facts: GpuFacts, kernels: GpuKernels): Promise<void>;
}

/** Resolves to nothing if compiling has left no time to compare any variants. */
async function measure(channel: Channel, facts: GpuFacts): Promise<GpuKernels | undefined> {
  const [signal, timed] = [AbortSignal.timeout(TUNING_MS), new Set<string>()];
  const time: TimeKernels = async (family, kernels, size) => {
    const ms = await channel.call("timeKernels", [family, kernels, size], { signal }).catch((error: unknown) => {
      if (error instanceof WeftError && ["internal", "out-of-memory"].includes(error.code)) return Infinity;
      throw error;
    });
    if (size > 0) timed.add(JSON.stringify(kernels));
    return ms;
  };
  let best = defaultKernels(facts);
  try {
    for await (best of tune(time, facts));
  } catch (error) {
    if (error !== signal.reason) throw error;
  }
  return timed.size > 1 ? best : undefined;
}

const speedsOf = ([cpu, webgpu]: GpuRace["prompt"]): RaceResult => ({ cpu: 1000 / cpu, webgpu: 1000 / webgpu });

export class GpuCandidate {
  /** It is complete once a check has passed. */
  report?: GpuReport;
  readonly #channel: Channel;
  readonly #facts: GpuFacts;
  #tuning: GpuReport["tuning"] = "skipped";

  constructor(channel: Channel, facts: GpuFacts) {
    this.#channel = channel;
    this.#facts = facts;
  }

  /** Chooses the variants of the kernels. A software adapter is only good for tests, so it keeps the defaults. */
  async tune(store?: ProfileStore): Promise<void> {
    const stored = await store?.read(this.#facts);
    let kernels: GpuKernels | undefined;
    if (areKernels(stored, this.#facts)) {
      [kernels, this.#tuning] = [stored, "stored"];
    } else if (!this.#facts.isSoftware && (kernels = await measure(this.#channel, this.#facts))) {
      this.#tuning = "measured";
      await store?.write(this.#facts, kernels);
    }
    await this.#channel.call("useKernels", [kernels ?? defaultKernels(this.#facts)]);
  }

  /** Checks the model that is being loaded, or its draft. Rejects with "unsupported" if no variant is right. */
  async check(): Promise<void> {
    const { profile, trials, rejected } = await this.#channel.call("checkGpu", []);
    const kernels = Object.fromEntries(KERNEL_FAMILIES.map((family, index) => [family, profile[index]])) as GpuKernels;
    this.report = {
      adapter: this.#facts.adapter,
      kernels,
      tuning: this.#tuning,
      ...this.report,
      checks: (this.report?.checks ?? 0) + trials,
      rejected: [...new Set([...(this.report?.rejected ?? []), ...rejected])],
    };
  }

  /** Resolves to the reason why the CPU is to be preferred, if it may be faster at anything. */
  async race(): Promise<string | undefined> {
    const times = await this.#channel.call("raceGpu", []);
    if (!times) return undefined;
    const race = {
      ...(times.generation && { generation: speedsOf(times.generation) }),
      prompt: speedsOf(times.prompt),
    };
    this.report = { ...this.report!, race };
    const lost = Object.entries(race).find(([, { cpu, webgpu }]) => webgpu < LEAD * cpu);
    if (!lost) return undefined;
    const [verb, { cpu, webgpu }] = [lost[0] === "prompt" ? "reads prompts" : "generates", lost[1]];
    return `the GPU ${verb} only ${(webgpu / cpu).toPrecision(2)} times as fast here`;
  }
}

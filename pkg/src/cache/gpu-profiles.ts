// Keeps each GPU's tuned kernels beside the models, so that only the first load measures them.

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import type { ProfileStore } from "../engine/gpu.js";
import type { GpuFacts } from "../shared/protocol.js";
import { VERSION } from "../shared/version.js";
import type { Store } from "./store.js";

/** No model's folder has such a name. */
const FOLDER = "gpu-profiles";
const FORMAT = 1;

/** An adapter has one file, which a profile for another browser or release replaces. */
const nameOf = ({ adapter }: GpuFacts) =>
  `${bytesToHex(sha256(utf8ToBytes(JSON.stringify(adapter)))).slice(0, 16)}.json`;
const keyOf = ({ browser, shaders }: GpuFacts) => JSON.stringify([FORMAT, VERSION, shaders, browser]);

/** A profile can always be measured again, so a store that fails is as good as none. */
export function profilesIn(openStore: () => Promise<Store>): ProfileStore {
  async function read(facts: GpuFacts): Promise<unknown> {
    const bytes = await (await openStore()).load(FOLDER, nameOf(facts));
    const { key, kernels } = JSON.parse(new TextDecoder().decode(bytes)) as Record<string, unknown>;
    return key === keyOf(facts) ? kernels : undefined;
  }
  async function write(facts: GpuFacts, kernels: unknown): Promise<void> {
    const store = await openStore();
    await store.create(FOLDER);
    await store.write(FOLDER, nameOf(facts), new TextEncoder().encode(JSON.stringify({ key: keyOf(facts), kernels })));
  }
  return {
    read: (facts) => read(facts).catch(() => undefined),
    write: (facts, kernels) => write(facts, kernels).catch(() => {}),
  };
}

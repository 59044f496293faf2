// Chooses the variants of a GPU's kernels by timing them.

import type { GpuFacts, KernelFamily } from "../shared/protocol.js";
import type { GpuKernels, KernelVariant } from "../shared/types.js";

type Features = Pick<GpuFacts, "subgroups" | "packedDot">;
type Choices = { [Setting in keyof KernelVariant]: KernelVariant[Setting][] };

/**
 * Resolves to the milliseconds that a family's kernels take for a workload, or to Infinity if the GPU refuses them. A size
 * of 0 only compiles them.
 */
export type TimeKernels = (family: KernelFamily, kernels: GpuKernels, size: number) => Promise<number>;

const [LEAST_SIZE, MOST_SIZE] = [64, 2 ** 20];
/** A workload grows until it takes this much longer than twice the smallest, which is nearly all round trip. */
const LEAST_MS = 4;
/** A variant must be this much faster to win, or noise would choose. */
const MARGIN = 0.97;

/** The values of each setting, with its default first. Families and settings come in the order of their likely gain. */
export function choicesFor({ subgroups, packedDot }: Features): Record<KernelFamily, Choices> {
  const [shuffles, bytes] = [subgroups ? [true, false] : [false], packedDot ? [false, true] : [false]];
  return {
    matMul: { packedDot: bytes, threads: [128, 256], tile: [64, 32], subgroups: [false] },
    matVec: { packedDot: bytes, threads: [128, 64, 256], tile: [16, 32], subgroups: shuffles },
    attention: { subgroups: shuffles, threads: [256, 128], tile: [64, 32], packedDot: [false] },
  };
}

const entriesOf = Object.entries as <T extends object>(object: T) => [keyof T, T[keyof T]][];

function mapValues<T extends object, U>(object: T, map: (value: T[keyof T]) => U): Record<keyof T, U> {
  return Object.fromEntries(entriesOf(object).map(([key, value]) => [key, map(value)])) as Record<keyof T, U>;
}

export function defaultKernels(features: Features): GpuKernels {
  return mapValues(choicesFor(features), (choices) => mapValues(choices, ([first]) => first) as KernelVariant);
}

/** Whether these are variants that the tuner could have chosen. */
export function areKernels(kernels: unknown, features: Features): kernels is GpuKernels {
  return entriesOf(choicesFor(features)).every(([family, choices]) =>
    entriesOf(choices).every(([setting, values]) =>
      values.some((value) => value === (kernels as Partial<GpuKernels> | undefined)?.[family]?.[setting]),
    ),
  );
}

/** The variants that differ from this one in one setting. */
function neighboursOf(variant: KernelVariant, choices: Choices): KernelVariant[] {
  return entriesOf(choices).flatMap(([setting, values]) =>
    values.filter((value) => value !== variant[setting]).map((value) => ({ ...variant, [setting]: value })),
  );
}

async function findSize(time: (size: number) => Promise<number>): Promise<number> {
  const enough = 2 * (await time(LEAST_SIZE)) + LEAST_MS;
  let size = 4 * LEAST_SIZE;
  while (size < MOST_SIZE && (await time(size)) < enough) size *= 4;
  return size;
}

/**
 * Moves each family to its fastest neighbour, until none is faster. It yields each set of variants that is better than
 * the one before, so a caller can stop at any time.
 */
export async function* tune(time: TimeKernels, features: Features): AsyncGenerator<GpuKernels> {
  const [choices, defaults] = [choicesFor(features), defaultKernels(features)];
  const sizes = new Map<KernelFamily, number>();
  const timeOne = (family: KernelFamily, variant: KernelVariant, size: number) =>
    time(family, { ...defaults, [family]: variant }, size);
  let best = defaults;
  // Noise could otherwise send it round in a circle.
  const left = new Set<string>();
  for (let open = Object.keys(choices) as KernelFamily[]; open.length > 0;) {
    const start = best;
    // All of a round's shaders compile side by side, which is most of what tuning costs.
    const rounds = open.map((family) => {
      left.add(JSON.stringify([family, start[family]]));
      const others = neighboursOf(start[family], choices[family]).filter(
        (one) => !left.has(JSON.stringify([family, one])),
      );
      const variants = [start[family], ...others];
      return { family, variants, compiled: variants.map((one) => timeOne(family, one, 0).catch(() => {})) };
    });
    for (const { family, variants, compiled } of rounds) {
      if (!sizes.has(family)) sizes.set(family, await findSize((size) => timeOne(family, start[family], size)));
      let bar = Infinity;
      for (const [index, variant] of variants.entries()) {
        await compiled[index];
        const ms = await timeOne(family, variant, sizes.get(family)!);
        if (ms >= bar) continue;
        bar = MARGIN * ms;
        if (index > 0) yield (best = { ...best, [family]: variant });
      }
    }
    open = open.filter((family) => best[family] !== start[family]);
  }
}

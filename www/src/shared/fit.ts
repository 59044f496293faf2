// What a visitor is told of a model before it loads, and whether this device has room for it.

import type { ModelInspection } from "weft-llm";
import { size } from "./format.js";
import { findGpuAdapter, gpuAdapter } from "./gpu.js";
import type { LoadAttempt } from "./load-notices.js";
import { Problem } from "./notice.js";
import { nameOf } from "./source.js";

/** On the CPU, a model lives in one wasm memory. */
const CPU_BYTES = 2 ** 32;
/** The system and the browser need the rest of a device's memory. */
const USABLE_SHARE = 0.6;

const KINDS = {
  decoder: "language model",
  encoder: "embedder",
  reranker: "reranker",
  classifier: "classifier",
  transcriber: "speech model",
};

export function describeModel({ info, bytes, totalBytes, memoryBytes }: ModelInspection): string {
  if (info.kind === "vocabulary") return "A vocabulary without weights";
  const parameters = new Intl.NumberFormat("en", { notation: "compact" }).format(info.parameterCount);
  return [
    `${info.architecture} ${KINDS[info.kind]}, ${parameters} parameters in ${info.quantization}`,
    bytes < totalBytes ? `${size(totalBytes - bytes)} to download` : "nothing to download",
    `${size(memoryBytes)} of memory`,
  ].join(" · ");
}

/** The most memory that a model can expect, and what limits it. Only Chromium tells a device's memory, and roughly. */
async function room(backend = "auto"): Promise<[bytes: number, reason: string]> {
  const { deviceMemory = Infinity } = navigator as { deviceMemory?: number };
  // Older versions report no more than 8.
  const ofDevice = deviceMemory < 8 ? USABLE_SHARE * deviceMemory * 2 ** 30 : Infinity;
  if (ofDevice < CPU_BYTES) return [ofDevice, `this device has about ${deviceMemory} GB in all`];
  if (backend !== "cpu") await findGpuAdapter();
  // No browser tells a GPU's memory.
  const mayUseGpu = backend !== "cpu" && gpuAdapter.value && !gpuAdapter.value.info?.isFallbackAdapter;
  return [mayUseGpu ? Infinity : CPU_BYTES, `a browser gives a model ${size(CPU_BYTES)} on the CPU`];
}

/** Says so if a model is too large, and offers the ways on. `anyway` loads it all the same. */
export async function fitProblem(
  { weightBytes, memoryBytes }: ModelInspection,
  { source, options, chooseAnother }: LoadAttempt,
  anyway: () => unknown,
): Promise<Problem | undefined> {
  // Most models fit any device, and then the GPU need not be asked for.
  const [available, reason] = await room(memoryBytes < CPU_BYTES ? "cpu" : options.backend);
  if (memoryBytes <= available) return undefined;
  const text =
    weightBytes > available
      ? `${nameOf(source)} is too large: its weights take ${size(weightBytes)}, and ${reason}.`
      : `${nameOf(source)} may run out of memory: with a full context it takes ${size(memoryBytes)}, and ${reason}.`;
  return new Problem(text, { steps: [chooseAnother, { label: "Load it anyway", take: anyway }] });
}

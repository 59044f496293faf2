// Acquires a GPU for the model, times its kernels, and keeps uploads from running ahead of it.

import { setProfile, takeGpu, timeKernels } from "../../bindings/weft.js";
import { messageOf } from "../shared/errors.js";
import { type GpuFacts, KERNEL_FAMILIES, type KernelFamily } from "../shared/protocol.js";
import type { GpuKernels } from "../shared/types.js";
import { type Call, drive, failCall } from "./call.js";
import { GpuDevice } from "./gpu-device.js";

/** How a platform finds its WebGPU. It throws the reason if there is none. `templates` replace the shaders' files. */
export type FindGpu = () => Promise<{ gpu: GPU; templates?: Record<string, string> }>;

/** The browser holds a copy of each upload until the GPU has taken it. */
const UPLOAD_BACKLOG_BYTES = 32 << 20;

let backlog = 0;
let device: GpuDevice | undefined;
/** In Node, WebGPU lasts only for as long as something refers to it. */
let found: Awaited<ReturnType<FindGpu>>;

export const findBuiltInGpu: FindGpu = () => {
  if (globalThis.isSecureContext === false) throw new Error("WebGPU needs HTTPS or localhost");
  if (!globalThis.navigator?.gpu) throw new Error("there is no WebGPU here");
  return Promise.resolve({ gpu: navigator.gpu });
};

let findGpu = findBuiltInGpu;

export function setGpuFinder(find: FindGpu): void {
  findGpu = find;
}

/** Waits for the GPU, if there is one, to catch up. It reports a lack of memory for weights only then. */
export const awaitGpu = async (): Promise<void> => device?.settle();

/** Now and then, holds up the answer to an upload until the GPU has caught up. */
export async function paceUpload(bytes: number): Promise<void> {
  backlog += bytes;
  if (backlog < UPLOAD_BACKLOG_BYTES) return;
  backlog = 0;
  await awaitGpu();
}

export function releaseGpu(): void {
  device?.destroy();
  device = undefined;
}

async function openDevice(anyAdapter: boolean) {
  const { gpu, templates } = (found = await findGpu());
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU offers no adapter");
  // Chrome has had `info` only since version 127, and before 136 the adapter itself said what it is.
  const { vendor = "", architecture = "", device = "", description = "", isFallbackAdapter } = adapter.info ?? {};
  const isSoftware = isFallbackAdapter ?? ("isFallbackAdapter" in adapter && adapter.isFallbackAdapter === true);
  if (isSoftware && !anyAdapter) throw new Error("WebGPU offers only a software adapter");
  return {
    opened: await GpuDevice.open(adapter, templates),
    adapter: { vendor, architecture, device, description },
    isSoftware,
    subgroups: adapter.features.has("subgroups"),
    packedDot: found.gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product") ?? false,
  };
}

const useKernels = (kernels: GpuKernels) => setProfile(KERNEL_FAMILIES.map((family) => kernels[family]));

export const gpuMethods = {
  async takeGpu(_: Call, anyAdapter: boolean): Promise<GpuFacts> {
    const { opened, ...facts } = await openDevice(anyAdapter).catch((error) =>
      failCall("unsupported", messageOf(error)),
    );
    device = opened;
    return { ...facts, browser: globalThis.navigator?.userAgent ?? "", shaders: takeGpu(device) };
  },

  /** Sets the variants that the next model starts from. */
  useKernels: (_: Call, kernels: GpuKernels) => useKernels(kernels),

  timeKernels(call: Call, family: KernelFamily, kernels: GpuKernels, size: number) {
    useKernels(kernels);
    return drive<number>(call, timeKernels(family, size));
  },

  /** Resolves when the GPU has failed in a way that ends it, but not when it is released. */
  async watchGpu() {
    const failure = await device!.failure;
    return device ? failure : new Promise<never>(() => {});
  },
  releaseGpu,
};

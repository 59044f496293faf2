// Whether this device has WebGPU. A browser may have the API and yet no adapter.

import { signal } from "@preact/signals";

/** It is undefined until an adapter has been found. */
export const gpuAdapter = signal<GPUAdapter>();

/** This starts the browser's GPU process, so it is left until the answer is needed. Never rejects. */
export async function findGpuAdapter(): Promise<void> {
  if (gpuAdapter.peek() || !("gpu" in navigator)) return;
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }).catch(() => null);
  gpuAdapter.value = adapter ?? undefined;
}

// How fast a kernel that does nothing else reads the GPU's memory.

import { randomFillSync } from "node:crypto";
import { timePasses } from "./timestamps.mjs";

const [COPY_DST, STORAGE] = [8, 128];
const THREADS = 256;
const PIECE_BYTES = 16 << 20;

/** Each thread makes so many loads of 16 bytes, next to those of its neighbours. */
const reader = (loads) => `
  @group(0) @binding(0) var<storage> data: array<vec4u>;
  @group(0) @binding(1) var<storage, read_write> out: vec4u;
  @compute @workgroup_size(${THREADS})
  fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    var sum = vec4u();
    for (var load = 0u; load < ${loads}u; load++) {
      sum ^= data[(id.x * ${loads}u + load) * ${THREADS}u + thread];
    }
    // This hardly ever holds, but the compiler cannot know that.
    if all(sum == vec4u(1u)) {
      out = sum;
    }
  }`;

/** Resolves to bytes a second: the best of a few shapes of kernel, on up to `most` bytes. */
export async function measureBandwidth(gpu, most) {
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const requiredLimits = { maxBufferSize, maxStorageBufferBindingSize };
  const device = await adapter.requestDevice({ requiredFeatures: ["timestamp-query"], requiredLimits });
  const size = 2 ** Math.floor(Math.log2(Math.min(most, ...Object.values(requiredLimits))));
  const [data, out] = [size, 16].map((size) => device.createBuffer({ size, usage: STORAGE | COPY_DST }));
  // Some GPUs compress zeros.
  const noise = randomFillSync(new Uint8Array(PIECE_BYTES));
  for (let offset = 0; offset < size; offset += PIECE_BYTES) device.queue.writeBuffer(data, offset, noise);

  const passes = [8, 32, 128].map((loads) => {
    const module = device.createShaderModule({ code: reader(loads) });
    const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
    const entries = [data, out].map((buffer, binding) => ({ binding, resource: { buffer } }));
    const buffers = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    return [{ pipeline, buffers, grid: [size / (16 * loads * THREADS)] }];
  });
  const seconds = Math.min(...(await timePasses(device, passes)).gpu);
  device.destroy();
  return size / seconds;
}

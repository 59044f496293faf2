// Times dispatches by the GPU's own clock.

const [MAP_READ, COPY_SRC, COPY_DST, QUERY_RESOLVE] = [1, 4, 8, 512];
const ROUNDS = 5;

export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/** Runs `{ pipeline, buffers, grid }` one after the other, each in its own pass. Resolves to each one's median seconds. */
export async function timeDispatches(device, dispatches) {
  const [count, size] = [2 * dispatches.length, 16 * dispatches.length];
  const querySet = device.createQuerySet({ type: "timestamp", count });
  const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const encoder = device.createCommandEncoder();
    for (const [index, { pipeline, buffers, grid }] of dispatches.entries()) {
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * index, endOfPassWriteIndex: 2 * index + 1 };
      const pass = encoder.beginComputePass({ timestampWrites });
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, buffers);
      pass.dispatchWorkgroups(...grid);
      pass.end();
    }
    encoder.resolveQuerySet(querySet, 0, count, resolved, 0);
    encoder.copyBufferToBuffer(resolved, 0, staging, 0, size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(MAP_READ);
    const times = new BigUint64Array(staging.getMappedRange());
    rounds.push(dispatches.map((_, index) => Number(times[2 * index + 1] - times[2 * index]) / 1e9));
    staging.unmap();
  }
  for (const resource of [querySet, resolved, staging]) resource.destroy();
  return dispatches.map((_, index) => median(rounds.map((round) => round[index])));
}

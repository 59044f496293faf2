// Times dispatches by the GPU's own clock.

const [MAP_READ, COPY_SRC, COPY_DST, QUERY_RESOLVE] = [1, 4, 8, 512];
const ROUNDS = 5;

export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/**
 * Runs compute passes one after the other, each a list of `{ pipeline, buffers, grid }`. Resolves to the median seconds that
 * each takes on the GPU, and that the host takes to encode and submit them all. A pass itself costs about 8 µs.
 */
export async function timePasses(device, passes) {
  const [count, size] = [2 * passes.length, 16 * passes.length];
  const querySet = device.createQuerySet({ type: "timestamp", count });
  const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const [rounds, onHost] = [[], []];
  while (rounds.length < ROUNDS) {
    const [start, encoder] = [performance.now(), device.createCommandEncoder()];
    for (const [index, dispatches] of passes.entries()) {
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * index, endOfPassWriteIndex: 2 * index + 1 };
      const pass = encoder.beginComputePass({ timestampWrites });
      for (const { pipeline, buffers, grid } of dispatches) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, buffers);
        pass.dispatchWorkgroups(...grid);
      }
      pass.end();
    }
    encoder.resolveQuerySet(querySet, 0, count, resolved, 0);
    encoder.copyBufferToBuffer(resolved, 0, staging, 0, size);
    device.queue.submit([encoder.finish()]);
    onHost.push((performance.now() - start) / 1000);
    await staging.mapAsync(MAP_READ);
    const times = new BigUint64Array(staging.getMappedRange());
    rounds.push(passes.map((_, index) => Number(times[2 * index + 1] - times[2 * index]) / 1e9));
    staging.unmap();
  }
  for (const resource of [querySet, resolved, staging]) resource.destroy();
  return { gpu: passes.map((_, index) => median(rounds.map((round) => round[index]))), host: median(onHost) };
}

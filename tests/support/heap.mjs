// Measures what the engine's wasm heap holds. `context.stats().heapBytes` cannot show a leak or a buffer of a few
// megabytes, because the wasm memory never shrinks and always has that much to spare.

import { loadFor } from "./scoped.mjs";
import { deviceFor, MIB } from "./workers.mjs";

/**
 * Runs in the engine's worker. It takes all free memory in blocks of 32 bytes, marks them, and frees them again.
 * Returns the bytes in use, which are those that it could not take. With `watch`, `engine.writtenBytes()` later tells
 * how much of the memory that is free now has been written to.
 */
function markFreeMemory(engine, { watch }) {
  const { memory, wasm } = engine;
  const [size, blocks] = [memory.buffer.byteLength, []];
  // The allocator adds a header of 4 bytes.
  while (memory.buffer.byteLength === size) blocks.push(wasm.__wbindgen_malloc(28, 4));
  const [words, MARK] = [new Uint32Array(memory.buffer), 0xa5a5a5a5];
  for (const block of blocks) words[(block >>> 2) + 3] = MARK;
  for (const block of blocks) wasm.__wbindgen_free(block, 28, 4);

  if (watch) {
    const isMarked = (block) => words[(block >>> 2) + 3] === MARK;
    // The allocator's own lists have overwritten a few of the marks.
    const [marked, grownSize] = [blocks.filter(isMarked), memory.buffer.byteLength];
    engine.writtenBytes = () =>
      32 * marked.filter((block) => !isMarked(block)).length + memory.buffer.byteLength - grownSize;
  }
  return size - 32 * blocks.length;
}

const spare = ({ wasm }, bytes) => wasm.__wbindgen_free(wasm.__wbindgen_malloc(bytes, 4), bytes, 4);

/**
 * Loads a model for the test `t`, with two ways to look into its heap. `liveBytes()` gives the bytes in use.
 * `costOf(work)` gives `written`, the free bytes that the work wrote to, even if only for a moment, and `kept`, the
 * bytes that it left allocated. `inEngine` is that of `deviceFor`.
 */
export async function loadWatched(t, source, options) {
  const device = await deviceFor(t);
  const model = await loadFor(t, source, { ...options, assetsUrl: device.assetsUrl });
  // A job may resolve before the worker has freed it. The answer to a later call shows that the worker has caught up.
  const inEngine = (...request) => model.tokenize("").then(() => device.inEngine(...request));
  const liveBytes = () => inEngine(markFreeMemory, { watch: false });
  async function costOf(work) {
    // The engine checks for spare memory by allocating it. That must not grow the memory, as growth counts as written.
    await inEngine(spare, 24 * MIB);
    const before = await inEngine(markFreeMemory, { watch: true });
    await work();
    const written = await inEngine((engine) => engine.writtenBytes());
    return { written, kept: (await liveBytes()) - before };
  }
  return { model, liveBytes, costOf, inEngine };
}

/** Runs in the engine's worker. It frees what it took before, and then takes all but `bytes` of the free memory. */
function leaveFree(engine, bytes) {
  const { wasm } = engine;
  for (const block of engine.ballast?.splice(0) ?? []) wasm.__wbindgen_free(...block);
  if (!wasm.canAllocate(bytes)) return;
  const take = (size) => [wasm.__wbindgen_malloc(size, 1), size, 1];
  const spared = take(bytes + 1);
  engine.ballast = [];
  for (let size = 1 << 24; size >= 1; size >>= 2) while (wasm.canAllocate(size)) engine.ballast.push(take(size));
  wasm.__wbindgen_free(...spared);
}

/** Loads a model in a memory that stops growing at `stopsAt`. After `leave(bytes)`, only so much of its heap is free. */
export async function loadCramped(t, source, stopsAt, options) {
  const { assetsUrl, inEngine } = await deviceFor(t, { stopsAt });
  const model = await loadFor(t, source, { ...options, assetsUrl });
  return { model, leave: (bytes) => inEngine(leaveFree, Math.min(bytes, stopsAt)) };
}

// Watching a model's workers in Node, and looking into them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { cp, readFile, writeFile } from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { basename, join } from "node:path";
import threads from "node:worker_threads";
import { transform } from "esbuild";
import { folderFor } from "./scoped.mjs";

const DIST = new URL("../../pkg/dist/", import.meta.url);
export const MIB = 2 ** 20;

/** Returns a function that counts the running workers, of those that the test `t` has started. */
export function watchWorkers(t) {
  const workers = [];
  const add = (worker) => workers.push(worker);
  process.on("worker", add);
  t.after(() => process.off("worker", add));
  return () => {
    assert.ok(workers.length > 0);
    return workers.filter(({ threadId }) => threadId !== -1).length;
  };
}

/**
 * Runs in each worker before its own script. The device refuses a memory whose maximum is over `refusesOver` bytes, and
 * stops one from growing at `stopsAt`. The first `skips` bytes go unused, so that every allocation lies above them.
 */
function prepareWorker(name, { refusesOver = Infinity, stopsAt = Infinity, skips = 0 }) {
  const PAGE_BYTES = 65_536;
  const engine = {};
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [{ initial, maximum, shared }]) {
      if (maximum * PAGE_BYTES > refusesOver) throw new RangeError("could not allocate memory");
      const limits = { initial: initial + skips / PAGE_BYTES, maximum: Math.min(maximum, stopsAt / PAGE_BYTES) };
      return (engine.memory = new Memory({ ...limits, shared }));
    },
  });
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct(Instance, args) {
      const instance = new Instance(...args);
      engine.wasm = instance.exports;
      return instance;
    },
  });
  const channel = new BroadcastChannel(name);
  channel.onmessage = async ({ data: [work, argument] }) => {
    if (!engine.memory) return;
    try {
      channel.postMessage({ result: await (0, eval)(`(${work})`)(engine, argument) });
    } catch (error) {
      channel.postMessage({ failure: error.stack });
    }
  };
  // A text worker or a picture worker has a memory too, but is not the engine. Nothing may listen before the worker's own script does.
  const { parentPort } = process.getBuiltinModule("node:worker_threads");
  return () => parentPort.on("message", ({ method }) => /^open(Prep|P)rocessor$/.test(method) && channel.close());
}

/**
 * Gives an `assetsUrl` whose workers are prepared as above. `inEngine(work, argument)` runs `work({ memory, wasm },
 * argument)` in the worker of the one model that was loaded with it.
 */
export async function deviceFor(t, limits = {}) {
  const assetsUrl = await folderFor(t, { "package.json": '{ "type": "module" }' });
  const name = basename(assetsUrl);
  for (const file of ["weft-simd128.wasm", "weft-relaxed.wasm", "weft-images.wasm", "weft-audio.wasm"])
    await cp(new URL(file, DIST), join(assetsUrl, file));
  await writeFile(
    join(assetsUrl, "node-worker.js"),
    `const listen = (${prepareWorker})("${name}", ${JSON.stringify(limits)});
    await import("${new URL("node-worker.js", DIST)}");
    listen();`,
  );
  const channel = new BroadcastChannel(name);
  t.after(() => channel.close());
  async function inEngine(work, argument) {
    channel.postMessage([String(work), argument]);
    const [{ data }] = await once(channel, "message");
    assert.ifError(data.failure);
    return data.result;
  }
  return { assetsUrl, inEngine };
}

/** Collects garbage in the calling thread. It is sent to workers too, so it stands alone. */
export async function liveJavaScriptBytes() {
  const [v8, vm] = [process.getBuiltinModule("node:v8"), process.getBuiltinModule("node:vm")];
  v8.setFlagsFromString("--expose-gc");
  const collect = vm.runInNewContext("gc");
  // Finalizers run between collections, and let go of more.
  for (let round = 0; round < 3; round++) await new Promise((resume) => setTimeout(resume, 0, collect()));
  const data = v8.getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith("code"));
  return data.reduce((total, space) => total + space.space_used_size, process.memoryUsage().arrayBuffers);
}

/**
 * For the test `t`, the package's worker script runs on this thread, behind a port as ever. Starting a thread is nearly
 * all that a tiny model's load costs.
 */
export async function inlineWorkers(t) {
  const { code } = await transform(await readFile(new URL("node-worker.js", DIST)), { format: "cjs" });
  const run = new Function("require", code);
  const { Worker } = threads;
  threads.Worker = function () {
    const { port1, port2 } = new MessageChannel();
    run(() => ({ parentPort: port2 }));
    return Object.assign(port1, { terminate: () => port1.close() });
  };
  syncBuiltinESMExports();
  t.after(() => ((threads.Worker = Worker), syncBuiltinESMExports()));
}

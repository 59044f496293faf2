// Counts and times the parallel sections of a step. It runs the engine on the page's own thread, through its bindings.

import { Context, Headers, initSync, observeSections } from "/bindings/weft.js";
import { promptOf } from "../workload.mjs";

const COLLECTOR = { reserve() {}, place() {}, progress() {}, add() {} };
const CHAIN = [
  { type: "top-k", fields: { k: 40 } },
  { type: "dist", fields: { seed: 1 } },
];

let context;
/** When each section of the latest step began and ended. */
const times = [];

export async function load() {
  initSync({ module: await WebAssembly.compileStreaming(fetch("/weft/weft-relaxed.wasm")) });
  const [bytes, headers] = [await document.querySelector("input").files[0].bytes(), new Headers()];
  headers.readGguf("model.gguf", bytes.subarray(0, 32 << 20));
  const loader = headers.loadGguf();
  loader.write(0, 0, bytes);
  context = new Context(
    loader.finish(() => {}),
    {},
  );
  context.setSampler(0, JSON.stringify(CHAIN)).advance(Infinity);
  observeSections(() => times.push(performance.now()));
}

/** Decodes so many tokens, and samples after the last. */
export function step(length) {
  const entry = (token, index) => [token, 0, -1, 1, ...(index === length - 1 ? [1, 0, 0, 0] : [0, 0])];
  const task = context.decode(length, Uint32Array.from(promptOf(length).flatMap(entry)), new Float32Array(), COLLECTOR);
  times.length = 0;
  const start = performance.now();
  task.advance(Infinity);
  const whole = performance.now() - start;
  task.free();
  const parallel = times.reduce((sum, time, index) => sum + (index % 2 ? time : -time), 0);
  return { serial: 1 - parallel / whole, barriers: times.length / 2 };
}

// Both sides of the section on pictures. The file input has a model, its projector and a photo.

import { Batch, loadModel } from "/weft/browser.js";
import { promptOf, secondsOf } from "../workload.mjs";
import * as peer from "./wllama.mjs";

const QUESTION = { type: "text", text: "Describe this image." };
const FIRST_TOKEN = { max_tokens: 1, temperature: 0 };

let model, context, wllama;
let drawn = 0;

const files = () => [...document.querySelector("input").files];

/** A JPEG of smooth shapes and grain, as a camera's has them. No two are alike, so none is found in a cache. */
function photo(width, height) {
  const grain = new ImageData(509, 503);
  grain.data.forEach((_, at) => (grain.data[at] = at % 4 === 3 ? 40 : 256 * Math.random()));
  const tile = new OffscreenCanvas(grain.width, grain.height);
  tile.getContext("2d").putImageData(grain, 0, 0);
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  const shades = pen.createConicGradient(drawn++, width / 3, height / 2);
  ["teal", "gold", "crimson", "teal"].forEach((colour, nth) => shades.addColorStop(nth / 3, colour));
  for (pen.fillStyle of [shades, pen.createPattern(tile, "repeat")]) pen.fillRect(0, 0, width, height);
  return pen.canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}

export const photoAsBase64 = async (size) => new Uint8Array(await (await photo(...size)).arrayBuffer()).toBase64();

export async function load({ library, threads }) {
  if (library === "wllama") return void (wllama = await peer.start({ threads, contextSize: 2048 }));
  model = await loadModel(files()[0], { images: files()[1], backend: "cpu", threads });
  context = await model.createContext({ contextSize: 512 });
}

/** From a photo's file to the first token of the reply. */
export async function firstToken({ size, detail }) {
  const image = await photo(...size);
  const part = wllama ? { data: await image.arrayBuffer() } : { image, detail };
  const request = { messages: [{ role: "user", content: [{ type: "image", ...part }, QUESTION] }], ...FIRST_TOKEN };
  let reply;
  const seconds = await secondsOf(async () => {
    reply = await (wllama ? wllama.createChatCompletion(request) : model.chat.completions.create(request));
  });
  return { seconds, tokens: reply.usage.prompt_tokens };
}

export async function encodeTile() {
  const image = await photo(512, 512);
  return { seconds: await secondsOf(() => model.encodeImage(image, { detail: "low" })) };
}

export async function prefill(tokens) {
  await context.memory.clear();
  return { seconds: await secondsOf(() => context.decode(Batch.from(promptOf(tokens)))) };
}

/** From an abort, `after` so many milliseconds of encoding, until the model has answered another call. */
export async function abort(after) {
  const [image, stopper] = [await photo(4000, 3000), new AbortController()];
  const encoding = model.encodeImage(image, { detail: "high", signal: stopper.signal }).catch(() => "stopped");
  await new Promise((resolve) => setTimeout(resolve, after));
  return secondsOf(async () => {
    stopper.abort();
    if ((await encoding) !== "stopped") throw new Error("the picture was encoded before the abort");
    await context.stats();
  });
}

export const encodeFile = async () => void (await model.encodeImage(files()[2], { detail: "high" }));

// Both sides of the benchmark of speech. The file input has the recordings, and then the model's files.

import { loadModel } from "/weft/browser.js";
import { secondsOf } from "../workload.mjs";

/** Resolves to a file's text. Both sides are told the language, and give segments with their times. */
let transcribe;
let model;

const chosen = () => [...document.querySelector("input").files];
const recording = (name) => chosen().find((file) => file.name === name);

export async function loadWeft(options) {
  const files = chosen().filter(({ name }) => !name.endsWith(".wav"));
  model = await loadModel(files, { backend: "cpu", ...options });
  const fields = { language: "en", response_format: "verbose_json" };
  transcribe = async (file, more, job) =>
    (await model.audio.transcriptions.create({ file, ...fields, ...more }, job)).text;
  return { threads: model.runtime.threads, type: model.info.quantization };
}

export async function loadPeer({ threads }) {
  const peer = await (await import("/bench/whisper-cpp/built/peer.mjs")).default();
  peer.load(await chosen().at(-1).arrayBuffer());
  transcribe = async (file) => {
    const sound = await new OfflineAudioContext(1, 1, 16_000).decodeAudioData(await file.arrayBuffer());
    return peer.transcribe(new Uint8Array(sound.getChannelData(0).buffer), threads);
  };
}

export async function turn(name) {
  let text;
  const seconds = await secondsOf(async () => (text = await transcribe(recording(name))));
  return { seconds, words: text.trim().split(/\s+/).length };
}

/** From the moment at which an abort is due, `after` so many milliseconds, until the model has answered another call. */
export async function abort({ name, after }) {
  const [context, stopper] = [await model.createContext(), new AbortController()];
  const due = performance.now() + after;
  setTimeout(() => stopper.abort(), after);
  const work = transcribe(recording(name), { timestamp_granularities: ["word"] }, { signal: stopper.signal });
  if (await work.then(Boolean, () => false)) throw new Error("the recording was transcribed before the abort");
  await context.stats();
  const wait = performance.now() - due;
  await context.dispose();
  return wait;
}

import { Batch, loadModel, modelCache } from "weft-llm";

/** Needs the second wasm module and a further worker. Gives the logits after a PNG file, and after a canvas that shows it. */
async function pictureRows({ source, images, picture }, options) {
  const model = await loadModel(source, { backend: "cpu", threads: 2, images, ...options });
  const file = new Blob([Uint8Array.from(picture)]);
  const [bitmap, rows] = [await createImageBitmap(file), []];
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  for (const image of [file, canvas]) {
    const batch = new Batch();
    batch.addImage(await model.encodeImage(image, { detail: "low" }));
    rows.push([...(await (await model.createContext()).decode(batch)).getLogitsIth(-1)]);
  }
  await model.dispose();
  return rows;
}

/** Needs the script and the wasm module for speech. Gives the text and the duration of each file. */
async function transcripts({ source, files }, options) {
  const [model, all] = [await loadModel(source, { backend: "cpu", threads: 2, ...options }), []];
  for (const address of files) {
    const request = { file: await fetch(address), response_format: "verbose_json" };
    const { text, duration } = await model.audio.transcriptions.create(request);
    all.push({ text, duration });
  }
  await model.dispose();
  return all;
}

/** The main job: a row of logits, and a chat reply under a schema. */
export async function runJob({ source, tokens, seer, listener, options }) {
  try {
    if (seer) return { rows: await pictureRows(seer, options) };
    if (listener) return { transcripts: await transcripts(listener, options) };
    const model = await loadModel(source, { backend: "cpu", threads: 2, ...options });
    const context = await model.createContext();
    const logits = [...(await context.decode(Batch.from(tokens))).getLogitsIth(-1)];
    const { choices } = await model.chat.completions.create({
      messages: [{ role: "user", content: "hello" }],
      response_format: { type: "json_schema", json_schema: { name: "thread", schema: { enum: ["warp", "weft"] } } },
    });
    await model.dispose();
    return { logits, reply: choices[0].message.content, runtime: model.runtime, cached: await modelCache.list() };
  } catch (error) {
    return { error: `${error.code}: ${error.message}` };
  }
}

/** Runs the job that the page's address describes. */
export function runJobOnPage() {
  globalThis.outcome ??= runJob(JSON.parse(new URLSearchParams(location.search).get("job")));
}

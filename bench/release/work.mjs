// What each build of Weft is timed at, in Node or in a page. `entry` is the address of the build's module.

let model;

export async function download({ entry, source, hubUrl }) {
  await (await import(entry)).modelCache.download(source, { hubUrl });
}

/** The model stays loaded for `reply`. */
export async function load({ entry, source, hubUrl }) {
  await model?.dispose();
  const start = performance.now();
  const { loadModel } = await import(entry);
  let downloaded = false;
  const onProgress = ({ stage }) => void (downloaded ||= stage === "download");
  model = await loadModel(source, { hubUrl, backend: "cpu", onProgress });
  if (downloaded) throw new Error("the load did not come from the cache");
  return { ms: performance.now() - start };
}

/** The time of each token after the first, and of the whole reply, which includes compiling its schema. */
export async function reply({ request }) {
  const start = performance.now();
  let first, timings;
  for await (const chunk of await model.chat.completions.create({ ...request, stream: true })) {
    if (chunk.choices[0].delta.content) first ??= performance.now();
    ({ timings } = chunk);
  }
  const [end, tokens] = [performance.now(), timings.predicted_n];
  return { tokenMs: (end - first) / (tokens - 1), replyMs: end - start, tokens };
}

// Finds passages by their meaning. Nothing here knows the page.

async function embed(model, input) {
  const { data } = await model.embeddings.create({ input });
  return data.map(({ embedding }) => embedding);
}

/** Cuts a file into passages, and gives each its vector. */
export async function passagesOf(model, file) {
  // A short passage has one subject, and the overlap keeps a sentence at a cut with its neighbours.
  const slices = await model.splitText(await file.text(), { maxTokens: 128, overlap: 16 });
  const texts = slices.map(({ text }) => text);
  const vectors = await embed(model, texts);
  return texts.map((text, i) => ({ name: file.name, text, vector: vectors[i] }));
}

/** The passages that are nearest to the question, best first. */
export async function search(model, passages, question, count = 5) {
  const [query] = await embed(model, question);
  // The vectors have length 1, so a dot product is their cosine.
  return passages
    .map((passage) => ({ ...passage, score: passage.vector.reduce((sum, x, i) => sum + x * query[i], 0) }))
    .sort((a, b) => b.score - a.score)
    .slice(0, count);
}

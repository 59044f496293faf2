// This file imports nothing, so that its function also runs in a page, and in the packed command of `bench/gpu`.

/** The flagged rows of `tokens`, decoded in batches that end at each of `ends`. */
export async function decodeRows({ Batch, model, tokens, flags, ends = [tokens.length], options }) {
  const [context, rows] = [await model.createContext(options), []];
  for (const [index, end] of ends.entries()) {
    const batch = new Batch();
    for (let at = ends[index - 1] ?? 0; at < end; at++) batch.add(tokens[at], { logits: flags?.[at] ?? true });
    const outputs = await context.decode(batch);
    rows.push(...outputs.indices.map((index) => outputs.getLogitsIth(index)));
  }
  await context.dispose();
  return rows;
}

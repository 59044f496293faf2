// Reads a model's insides in the order in which `transformers`' are recorded, and compares the two.

import assert from "node:assert/strict";

/**
 * For each position: the hidden state after each layer, and then each attention layer's heads, end to end. It also runs in
 * a page, so it is given `Batch`.
 */
export async function readInsides({ Batch, model, tokens, positions, options }) {
  const { layerCount, attentionLayers } = model.info;
  const [layers, batch] = [[...Array(layerCount).keys()], new Batch()];
  const wanted = { hiddenStates: layers, attention: attentionLayers };
  tokens.forEach((token, position) => batch.add(token, positions.includes(position) ? wanted : {}));
  const context = await model.createContext({ contextSize: tokens.length, ...options });
  const outputs = await context.decode(batch);
  await context.dispose();
  return outputs.indices.flatMap((index) => [
    ...layers.map((layer) => Array.from(outputs.getHiddenStateIth(index, layer))),
    ...attentionLayers.map((layer) => outputs.getAttentionIth(index, layer).flatMap((head) => Array.from(head))),
  ]);
}

/** The largest difference in any of the rows, over the largest magnitude in that row. `expected` has them end to end. */
export function worstError(rows, expected) {
  assert.equal(
    rows.reduce((total, { length }) => total + length, 0),
    expected.length,
  );
  const largest = (numbers) => numbers.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  let end = 0;
  return largest(
    rows.map((row) => {
      const own = expected.slice(end, (end += row.length));
      return largest(Array.from(row, (x, index) => x - own[index])) / largest(own);
    }),
  );
}

/** The logits at some positions, or an encoder's last states, under these adapters and this steering. It also runs in a page. */
export async function rowsWith({ Batch, model, tokens, positions, adapters = null, steering = null, options }) {
  const [context, batch] = [await model.createContext({ contextSize: tokens.length, ...options }), new Batch()];
  const kind = model.info.kind === "decoder" ? "logits" : "embedding";
  await Promise.all([context.setAdapters(0, adapters), context.setSteering(0, steering)]);
  tokens.forEach((token, position) => batch.add(token, { [kind]: positions.includes(position) }));
  const outputs = await context.decode(batch);
  await context.dispose();
  return outputs.indices.map((index) =>
    kind === "logits" ? outputs.getLogitsIth(index) : outputs.getEmbeddingIth(index),
  );
}

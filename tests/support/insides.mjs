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
    ...layers.map((layer) => ({ kind: "states", row: [...outputs.getHiddenStateIth(index, layer)] })),
    ...attentionLayers.map((layer) => ({
      kind: "attention",
      row: outputs.getAttentionIth(index, layer).flatMap((head) => [...head]),
    })),
  ]);
}

/**
 * Compares what `readInsides` gave with rows that lie end to end. `states` and `attention` are the norm of the difference
 * over that of the expected numbers, with all rows counting alike. `worstRow` is the largest difference in any row, over
 * the largest magnitude in that row.
 */
export function errorsOf(insides, expected) {
  assert.equal(insides.flatMap(({ row }) => row).length, expected.length);
  const largest = (numbers) => Math.max(...numbers.map(Math.abs));
  let end = 0;
  const errors = insides.map(({ kind, row }) => {
    const own = expected.slice(end, (end += row.length));
    const difference = row.map((x, index) => x - own[index]);
    return {
      kind,
      ofNorm: Math.hypot(...difference) / Math.hypot(...own),
      ofLargest: largest(difference) / largest(own),
    };
  });
  const [states, attention] = ["states", "attention"].map((kind) => {
    const own = errors.filter((error) => error.kind === kind).map(({ ofNorm }) => ofNorm);
    return Math.hypot(...own) / Math.sqrt(own.length);
  });
  return { states, attention, worstRow: largest(errors.map(({ ofLargest }) => ofLargest)) };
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

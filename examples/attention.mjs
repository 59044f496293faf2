// For each word of a text, finds the attention head that looks hardest at it from the text's last token.
//   node examples/attention.mjs [model] [text]

import { Batch, loadModel } from "weft-llm";

const [
  source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
  text = "When Mary and John went to the shop, John gave a bag to",
] = process.argv.slice(2);

const model = await loadModel(source);
const [context, tokens, { attentionLayers }] = [await model.createContext(), await model.tokenize(text), model.info];
const batch = new Batch();
tokens.forEach((token, pos) => batch.add(token, pos === tokens.length - 1 ? { attention: attentionLayers } : {}));
const outputs = await context.decode(batch);

const heads = attentionLayers.flatMap((layer) =>
  outputs.getAttentionIth(-1, layer).map((weights, head) => ({ layer, head, weights })),
);
for (const [pos, token] of tokens.entries()) {
  const { layer, head, weights } = heads.reduce((best, other) =>
    other.weights[pos] > best.weights[pos] ? other : best,
  );
  console.log(weights[pos].toFixed(2), JSON.stringify(await model.detokenize([token])), `layer ${layer}, head ${head}`);
}

await model.dispose();

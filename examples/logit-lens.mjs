// Shows what each layer would say after a text, and the probability that it gives to the model's final answer.
//   node examples/logit-lens.mjs [model] [text]

import { Batch, loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", text = "The Eiffel Tower is in the city of"] =
  process.argv.slice(2);

const model = await loadModel(source);
const [context, tokens] = [await model.createContext(), await model.tokenize(text)];
const layers = [...Array(model.info.layerCount).keys()];
const batch = new Batch();
tokens.forEach((token, pos) => batch.add(token, pos === tokens.length - 1 ? { hiddenStates: layers, top: 1 } : {}));
const outputs = await context.decode(batch);

const rows = Float32Array.from(layers.flatMap((layer) => [...outputs.getHiddenStateIth(-1, layer)]));
const lens = await context.logitLens(rows, { top: 3, targets: outputs.getTopIth(-1).tokens });
for (const layer of layers) {
  const guesses = await Promise.all(Array.from(lens.getTopIth(layer).tokens, (token) => model.detokenize([token])));
  console.log(layer, Math.exp(lens.getLogprobsIth(layer)[0]).toFixed(3), JSON.stringify(guesses));
}

await model.dispose();

// Steers a text from one theme to another, by the difference between their hidden states. All strengths run in one batch.
//   node examples/steering.mjs [model] [prompt] [one theme] [another]

import { Batch, loadModel } from "weft-llm";

const [
  source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
  prompt = "Last night I dreamed about",
  one = "The kitchen: bread, ovens, cooks, cakes and the hot soup.",
  another = "The sea: waves, ships, sailors, whales and the deep ocean.",
] = process.argv.slice(2);
const SCALES = [-2, -1, 0, 1, 2];

const model = await loadModel(source, { context: { sequences: SCALES.length } });
const layer = Math.floor(model.info.layerCount / 2);

/** The first token's state is huge, and says nothing of the theme, so it is left out. */
async function meanState(text) {
  const [context, batch] = [await model.createContext(), new Batch()];
  (await model.tokenize(`\n${text}`)).forEach((token, pos) =>
    batch.add(token, pos > 0 ? { hiddenStates: [layer] } : {}),
  );
  const outputs = await context.decode(batch);
  await context.dispose();
  const states = outputs.indices.map((index) => outputs.getHiddenStateIth(index, layer));
  return states[0].map((_, column) => states.reduce((sum, state) => sum + state[column], 0) / states.length);
}

const [from, to] = [await meanState(one), await meanState(another)];
const vector = to.map((x, column) => x - from[column]);
const request = { prompt, max_tokens: 20, temperature: 0, repeat_penalty: 1.15 };
const replies = await Promise.all(
  SCALES.map((scale) => model.completions.create({ ...request, steering: [{ layer, vector, scale }] })),
);
replies.forEach(({ choices }, index) => console.log(SCALES[index], JSON.stringify(prompt + choices[0].text)));

await model.dispose();

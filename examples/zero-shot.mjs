// Labels a text with names that the model was never trained on. An entailment model judges one claim for each.
//   node examples/zero-shot.mjs [model] [text] [label]...

import { loadModel } from "weft-llm";

const [source = "hf:cross-encoder/nli-MiniLM2-L6-H768", text = "The striker scored twice in the final.", ...given] =
  process.argv.slice(2);
const labels = given.length > 0 ? given : ["sport", "cooking", "politics"];

const model = await loadModel(source);
const nameOf = (pattern) => model.info.labels.find((label) => pattern.test(label));
const [yes, no] = [nameOf(/^entail/i), nameOf(/^(contradict|not_entail)/i)];
if (!yes || !no)
  throw new Error(`this takes a model that judges entailment, not one with the labels ${model.info.labels}`);
const verdicts = await model.classify(labels.map((label) => [text, `This text is about ${label}.`]));
await model.dispose();

/** How much likelier the claim is to follow from the text than not to. */
function oddsOf(verdict) {
  const scoreOf = (name) => verdict.find(({ label }) => label === name).score;
  return scoreOf(yes) / scoreOf(no);
}

const odds = verdicts.map(oddsOf);
const total = odds.reduce((sum, one) => sum + one);
const shares = labels.map((label, index) => ({ label, share: odds[index] / total }));
for (const { label, share } of shares.sort((a, b) => b.share - a.share)) console.log(share.toFixed(3), label);

// Several steps of generation share one read. The replies are those that the CPU gives a token at a time.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { assertAlike } from "../support/assertions.mjs";
import { openSite } from "../support/browser/gpu-site.mjs";
import { filled, row } from "../support/models/overflows.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";

const site = await openSite();

/** Runs in the page. Each request is made, and then one that goes on from its reply, and so from the cached prefix. */
async function converse({ model, requests }) {
  const complete = (request) =>
    model.completions.create({ seed: 3, max_tokens: 13, ignore_eos: true, speculate: false, logprobs: 1, ...request });
  const turns = async (request, nth) => {
    const prompt = [10 + nth, 20, 30, 40];
    const { choices, timings } = await complete({ prompt, ...request });
    const next = await complete({ prompt: [...prompt, ...(await model.tokenize(choices[0].text)), 50], max_tokens: 2 });
    const [{ text, finish_reason, logprobs }] = choices;
    return [
      text,
      finish_reason,
      logprobs.token_logprobs,
      timings.draft_n ?? 0,
      next.choices[0].logprobs.token_logprobs,
    ];
  };
  return Promise.all(requests.map(turns));
}

/** Only letters are drawn, so that a reply is tokenized as it was generated, and penalties have repeats to count. */
const logit_bias = Object.fromEntries([..."bcdf"].map((letter) => [letter.charCodeAt(0), 40]));
const PENALTIES = [
  { repeat_penalty: 1.02, frequency_penalty: 0.7, presence_penalty: 0.4 },
  // Its window is shorter than the steps that are not yet read back.
  { repeat_last_n: 2, frequency_penalty: 2 },
].map((penalties) => ({ logit_bias, ...penalties }));

const [page, models] = [await site.page(), {}];
for (const family of ["llama", "lfm2"]) {
  const source = await site.publish(FAMILIES[family]());
  models[family] = [await page.load(source, "webgpu"), await page.load(source, "cpu")];
}

for (const [family, [gpu, cpu]] of Object.entries(models)) {
  async function assertSame(requests) {
    const replies = await page.run(converse, { model: gpu, requests });
    assertAlike(replies, await page.run(converse, { model: cpu, requests }), 5e-3);
    return replies;
  }

  describe(family, () => {
    test("penalties count the tokens that are still on the device", async () => {
      for (const request of PENALTIES) await assertSame([request]);
    });

    test("a reply that stops among the steps drops the rest, also beside one that goes on", async () => {
      const [[text]] = await assertSame([PENALTIES[0]]);
      const stop = text.slice(0, 3);
      const [[, stopped], [, other]] = await assertSame([
        { ...PENALTIES[0], stop },
        { ...PENALTIES[1], max_tokens: 8 },
      ]);
      assert.deepEqual([stopped, other], ["stop", "length"]);
    });

    test("a sampler that needs the CPU takes one step at a time", () =>
      assertSame([{ logit_bias, dry_multiplier: 2 }, { grammar: "root ::= [a-e]+", ignore_eos: false }, PENALTIES[0]]));

    test("a healed reply is held to the cut word before any step runs ahead", () =>
      assertSame([{ ...PENALTIES[0], prompt: "Xhel", token_healing: true }]));
  });
}

test("an overflow among the steps fails the reply, and the model goes on", async (t) => {
  // Only the embedding of "b" overflows, and the penalty lets it be drawn once "c" has been.
  const page = await site.page(t);
  const model = await page.load(await site.publish(filled("qwen2", { token_embd: row(98) })()), "webgpu");
  const outcomes = await page.run(
    async ({ model, codeOf }) => {
      const request = { prompt: [7], max_tokens: 9, temperature: 0, frequency_penalty: 2, speculate: false };
      const complete = (logit_bias) => codeOf(model.completions.create({ ...request, logit_bias }));
      return [await complete({ 98: 90, 99: 100 }), await complete({ 99: 100 })];
    },
    { model },
  );
  assert.match(outcomes.join("; "), /^invalid-model: .*not numbers.*; no error$/);
});

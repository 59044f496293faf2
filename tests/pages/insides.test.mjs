// The explorer page's look inside the model: attention, the logit lens and steering, against the package's own calls.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import { assertNear } from "../support/assertions.mjs";
import { notice, outcome, tryFile, useSite } from "../support/browser/site.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { mean, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { lettersOnly } from "./parrot.mjs";

const open = useSite();
const TEXT = "hello <b>the</b> world";

async function explore(t, gguf) {
  const [page, upload] = [await open(t, "/explorer.html"), lettersOnly(gguf)];
  await page.fill("#text", TEXT);
  assert.deepEqual([await tryFile(page, upload), await outcome(page)], ["", ""]);
  return { page, model: await loadFor(t, new Blob([upload.buffer])) };
}

async function decode(model, tokens, optionsOf) {
  const [context, batch] = [await model.createContext(), new Batch()];
  tokens.forEach((token, pos) => batch.add(token, optionsOf(pos)));
  return { context, outputs: await context.decode(batch) };
}

for (const [name, gguf] of Object.entries({ llama: tinyModel({ tied: false, layers: 3 }), lfm2: FAMILIES.lfm2() })) {
  test(`a token of ${name} that is chosen shows its attention and each layer's guess`, async (t) => {
    const { page, model } = await explore(t, gguf);
    const [strip, pos, { layerCount, attentionLayers }] = [page.locator("#attention .token"), 9, model.info];
    assert.equal(await page.locator("#attention [aria-current=true]").count(), 1, "one is chosen from the start");
    await strip.nth(pos - 1).focus();
    for (const key of ["ArrowRight", "Enter"]) await page.keyboard.press(key);
    assert.equal(await outcome(page), "");

    const [tokens, hiddenStates, layer] = [
      (await model.tokenize(TEXT)).slice(0, pos + 1),
      times(layerCount, (one) => one),
      attentionLayers.at(-1),
    ];
    const { context, outputs } = await decode(model, tokens, () => ({ hiddenStates, attention: [layer] }));
    const heads = outputs.getAttentionIth(pos, layer);
    await page.selectOption("[name=layer]", String(layer));
    for (const [head, weights] of Object.entries({
      2: heads[2],
      All: heads[0].map((_, at) => mean(heads.map((one) => one[at]))),
    })) {
      await page.selectOption("[name=head]", { label: head });
      const levels = await strip.evaluateAll((all) =>
        all.map(({ style }) => Number(style.getPropertyValue("--level"))),
      );
      levels.forEach((level, at) =>
        assertNear(level, at > 0 && at <= pos ? weights[at] / Math.max(...weights.slice(1)) : 0, 1e-4),
      );
    }

    const shown = await page.locator("#lens .alternative").allTextContents();
    assert.equal(shown.length, layerCount);
    for (const [layer, text] of shown.entries()) {
      const { tokens, logprobs } = (
        await context.logitLens(outputs.getHiddenStateIth(pos, layer), { top: 1 })
      ).getTopIth(0);
      assert.equal(text, `${await model.detokenize(tokens)}${(100 * Math.exp(logprobs[0])).toFixed(1)}%`);
    }

    const suggestion = page.locator("#attention button").last();
    await suggestion.click();
    const [itsLayer, itsHead] = await Promise.all(["layer", "head"].map((name) => page.inputValue(`[name=${name}]`)));
    const own = (await decode(model, tokens, () => ({ attention: [+itsLayer] }))).outputs.getAttentionIth(
      pos,
      +itsLayer,
    )[itsHead];
    const share = parseInt(/\d+%$/.exec(await suggestion.textContent()));
    assert.ok(own.some((weight) => Math.round(100 * weight) === share));

    await page.fill("#text", `${TEXT}, and more`);
    assert.equal(await outcome(page), "");
    assert.equal(await strip.nth(pos).getAttribute("aria-current"), "true", "the choice outlasts a later edit");
    await page.fill("#text", "");
    await outcome(page);
    assert.equal(await page.locator("#inside").count(), 0);
  });
}

test("the slider steers by the difference between two prompts", async (t) => {
  const { page, model } = await explore(t, tinyModel({ tied: false, layers: 3 }));
  const texts = { away: "AAAA BBBB", towards: "<i>hello</i> world", prompt: "<b>the" };
  for (const [name, text] of Object.entries(texts)) await page.fill(`[name=${name}]`, text);
  async function meanState(text) {
    const tokens = [...(await model.tokenize("\n")), ...(await model.tokenize(text))];
    const { outputs } = await decode(model, tokens, (pos) => (pos > 0 ? { hiddenStates: [1] } : {}));
    return times(64, (column) =>
      mean(Array.from(outputs.indices, (index) => outputs.getHiddenStateIth(index, 1)[column])),
    );
  }
  const [from, to] = [await meanState(texts.away), await meanState(texts.towards)];
  async function expected(scale) {
    const steering = [{ layer: 1, vector: to.map((x, column) => x - from[column]), scale }];
    const request = { prompt: texts.prompt, max_tokens: 24, temperature: 0, repeat_penalty: 1.15, steering };
    return texts.prompt + (await model.completions.create(request)).choices[0].text;
  }
  const written = new Set();
  for (const strength of [-1.5, 0, 2]) {
    await page.getByRole("slider").fill(String(strength));
    assert.equal(await outcome(page, "#steering .activity"), "");
    const shown = await page.locator("#steering dd").allTextContents();
    assert.deepEqual(shown, [await expected(0), await expected(strength)]);
    written.add(shown[1]);
  }
  assert.equal(written.size, 3);

  await page.fill("[name=away]", "");
  await outcome(page, "#steering .activity");
  assert.equal((await notice(page, "#steering")).text, "Steering needs all three texts.");
  await page.fill("[name=away]", "A".repeat(2000));
  await outcome(page, "#steering .activity");
  assert.equal((await notice(page, "#steering")).text, "A text is too long for this model.");
});

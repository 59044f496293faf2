// The explorer page: the colours of tokens, the batch that it shows, and branches.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNear } from "../support/assertions.mjs";
import {
  answering,
  focused,
  hold,
  notice,
  openChooser,
  outcome,
  passUntil,
  PHONE,
  press,
  release,
  tableRows,
  tryFile,
  useSite,
} from "../support/browser/site.mjs";
import { logprobRows } from "../support/decoding.mjs";
import { FAMILIES } from "../support/models/tiny-families.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { likeliest } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";
import { readingOrder } from "./layout.mjs";
import { lettersOnly } from "./parrot.mjs";

const open = useSite();
const TEXT = "hello <b>the</b> world";

async function explore(t, options, upload = lettersOnly()) {
  const page = await open(t, "/explorer.html", options);
  await page.fill("#text", TEXT);
  assert.equal(await tryFile(page, upload), "");
  assert.equal(await outcome(page), "");
  const model = await loadFor(t, new Blob([upload.buffer]));
  return { page, model, tokens: await model.tokenize(TEXT) };
}

const tokensOf = (page, line) => page.locator(".line").nth(line).locator(".token");
const texts = (page) => page.locator(".line .tokens").allTextContents();

async function branchAt(page, token, rank = 2) {
  await token.hover();
  await page.locator(".alternatives button").nth(rank).click();
}

const decodedSoFar = async (page) => Number((await page.textContent("#cost")).match(/has decoded (\d+)/)[1]);

async function shownBatch(page) {
  const entry = ([, index, , token, pos, seq, flags, row]) => ({
    index: +index,
    token: +token,
    pos: +pos,
    seq: +seq,
    flags,
    row,
  });
  return (await tableRows(page, "#batch")).map(entry);
}

/** Each token but the first is as opaque as it is surprising, up to 16 bits, and the line's total is their sum. */
async function assertColours(page, line, model, tokens) {
  const rows = await logprobRows(model, tokens);
  const colours = await tokensOf(page, line).evaluateAll((all) =>
    all.map((one) => getComputedStyle(one).backgroundColor),
  );
  assert.equal(colours.length, tokens.length);
  colours.slice(1).forEach((colour, pos) => {
    const bits = -rows[pos][tokens[pos + 1]] / Math.LN2;
    assertNear(parseFloat(colour.split(",")[3]), 0.85 * Math.min(1, bits / 16), 0.01);
  });

  const total = tokens.slice(1).reduce((sum, token, pos) => sum - rows[pos][token] / Math.LN2, 0);
  const [count, bits] = (await page.locator(".total").nth(line).textContent()).match(/[\d.]+/g);
  assert.equal(Number(count), tokens.length);
  assertNear(Number(bits), total, 0.1);
}

test("tokens are coloured by surprise, the batch is shown, and an edit decodes only what it must", async (t) => {
  const { page, model, tokens } = await explore(t);
  assert.equal(await page.textContent(".tokens"), TEXT);
  await assertColours(page, 0, model, tokens);

  const expected = tokens.map((token, pos) => {
    const isOutput = pos < tokens.length - 1;
    const flags = isOutput ? `top: 8, targets: [${tokens[pos + 1]}]` : "none";
    return { index: pos, token, pos, seq: 0, flags, row: isOutput ? String(pos) : "none" };
  });
  assert.deepEqual(await shownBatch(page), expected);
  assert.match(await page.textContent("#cost"), / 0 bytes of logits/);

  await page.fill("#text", `${TEXT}!?`);
  assert.equal(await outcome(page), "");
  // One more token was decoded to look inside the model.
  assert.equal(await decodedSoFar(page), tokens.length + 4);
  await assertColours(page, 0, model, await model.tokenize(`${TEXT}!?`));

  await page.fill("#text", "");
  await page.locator("#text").pressSequentially("typed quickly");
  assert.equal(await outcome(page), "");
  await assertColours(page, 0, model, await model.tokenize("typed quickly"));
});

test("hovering shows the alternatives, and a click branches without decoding the prefix", async (t) => {
  const { page, model, tokens } = await explore(t);
  const pos = 5;
  const row = (await logprobRows(model, tokens))[pos - 1];
  const ranked = [...row.keys()].sort((a, b) => row[b] - row[a]);

  await tokensOf(page, 0).nth(pos).hover();
  const shares = await page.locator(".alternatives:visible button span").allTextContents();
  assert.equal(shares.length, 8);
  shares.forEach((share, rank) => assertNear(parseFloat(share), 100 * Math.exp(row[ranked[rank]]), 0.1));

  await page.locator(".alternatives:visible button").nth(2).click();
  assert.equal(await outcome(page), "");
  assert.match(await page.textContent("#calls"), /^memory\.copy\(0, 1, 0, 5\)/);
  const sent = await shownBatch(page);
  assert.deepEqual(sent[0], { index: 0, token: ranked[2], pos, seq: 1, flags: "top: 8", row: "0" });
  assert.equal(await decodedSoFar(page), tokens.length + 1 + sent.length);

  const branch = [...tokens.slice(0, pos), ...sent.map(({ token }) => token)];
  branch.push(likeliest((await logprobRows(model, branch)).at(-1)));
  await assertColours(page, 1, model, branch);

  await press(page.locator(".branch"), "Continue");
  assert.equal(await outcome(page), "");
  for (let step = 0; step < 12; step++) branch.push(likeliest((await logprobRows(model, branch)).at(-1)));
  await assertColours(page, 1, model, branch);
  await press(page, "Use as text");
  await page
    .locator(".line:not(.stale) .total", { hasNotText: `${tokens.length} tokens` })
    .nth(1)
    .waitFor();
  assert.equal(await page.inputValue("#text"), await model.detokenize(branch));
});

test("a model that cannot rewind takes edits and branches too", async (t) => {
  const { page, model } = await explore(t, {}, lettersOnly(FAMILIES.lfm2()));
  await page.fill("#text", "hello there");
  await outcome(page);
  await page.fill("#text", TEXT);
  assert.equal(await outcome(page), "");
  await assertColours(page, 0, model, await model.tokenize(TEXT));

  await branchAt(page, tokensOf(page, 0).nth(5));
  assert.equal(await outcome(page), "");
  const branch = (await shownBatch(page)).map(({ token }) => token);
  assert.deepEqual(branch.slice(0, 5), (await model.tokenize(TEXT)).slice(0, 5));
  await assertColours(page, 1, model, [...branch, likeliest((await logprobRows(model, branch)).at(-1))]);

  // Such a model can still take over a whole sequence.
  await branchAt(page, tokensOf(page, 1).last());
  assert.equal(await outcome(page), "");
  assert.match(await page.textContent("#calls"), /^memory\.copy\(1, 2, 0, 17\)/);
});

test("the keyboard alone branches from branch to branch, and neither a ninth nor an edit takes one away", async (t) => {
  const { page, model } = await explore(t);
  await page.focus("#text");
  for (let branch = 1; branch <= 9; branch++) {
    for (const key of ["Tab", "ArrowRight", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    assert.equal(await outcome(page), "");
    assert.match(await focused(page), new RegExp(`^Branch ${branch} `));
  }
  const branches = (await texts(page)).slice(1);
  await page.fill("#text", "other words");
  assert.equal(await outcome(page), "");
  assert.deepEqual(await texts(page), ["other words", ...branches]);
  assert.equal(branches.length, 9);

  // The first branch has lost its sequence to later ones, and is read again.
  const shown = await tokensOf(page, 1).allTextContents();
  await press(page.locator(".branch").first(), "Continue");
  assert.equal(await outcome(page), "");
  const tokens = (await Promise.all(shown.map((text) => model.tokenize(text)))).flatMap((ids) => [...ids]);
  for (let step = 0; step < 12; step++) tokens.push(likeliest((await logprobRows(model, tokens)).at(-1)));
  await assertColours(page, 1, model, tokens);

  await page.getByRole("button", { name: "Remove" }).nth(1).dblclick();
  assert.deepEqual((await texts(page)).slice(2), branches.slice(2), "a double click removes one branch");
  assert.notEqual(await focused(page), "nothing");
  const dialog = await openChooser(page);
  assert.match(await answering(page, false, () => press(dialog, "Unload")), /^Your 8 branches will go/);
  assert.equal((await texts(page)).length, 9);
});

test("while a paste is scored the old tokens still work, and they are marked until it has been", async (t) => {
  const { page, model } = await explore(t, {}, lettersOnly(tinyModel({ tied: false, trainedContext: 64 })));
  const staleMarks = () => page.locator(":is(.line.stale, #sent) h2 small").allTextContents();
  const [CURRENT, STALE] = [["for your text"], ["as it was before your last change", "for an earlier text"]];
  const pasted = "a text that has been pasted";

  await hold(page);
  await page.fill("#text", pasted);
  await passUntil(page, "#activity .detail");
  assert.deepEqual(await staleMarks(), STALE);
  await branchAt(page, tokensOf(page, 0).nth(5));
  await release(page);
  assert.equal(await outcome(page), "");
  await assertColours(page, 0, model, await model.tokenize(pasted));
  assert.match((await texts(page))[1], /^hello <b>[a-z]{13}$/);

  await hold(page);
  await page.fill("#text", "cancelled");
  await press(page, "Cancel");
  await release(page);
  await outcome(page);
  assert.deepEqual([(await texts(page))[0], (await staleMarks())[0]], [pasted, STALE[0]]);
  await press(page, "Score it");
  await outcome(page);
  assert.deepEqual([(await texts(page))[0], await staleMarks()], ["cancelled", CURRENT]);

  await page.fill("#text", "x".repeat(100));
  await outcome(page);
  assert.deepEqual(await staleMarks(), STALE);
  assert.deepEqual(await notice(page, "#activity"), {
    text: "The text has 100 tokens, and the model reads 64 at most.",
    steps: ["Cut it to fit"],
  });
  await press(page, "Cut it to fit");
  await page.locator(".line:not(.stale, .branch)").waitFor();
  assert.equal(await outcome(page), "", "the branch's sequence gives way to the text");
  await assertColours(page, 0, model, await model.tokenize("x".repeat(52)));
});

test("on a phone, Hebrew and Arabic read from the right, and two taps bring a long text's branch into view", async (t) => {
  const { page } = await explore(t, PHONE);
  const [hebrew, arabic] = ["שלום עולם גדול", "Weft مرحبا بكم"];
  await page.fill("#text", `${hebrew}<a_b_c_d>\n${arabic}\n${"a long text ".repeat(60)}`);
  assert.equal(await outcome(page), "");
  const strip = page.locator(".line .tokens");
  for (const text of [hebrew, arabic, "שלום"]) assert.equal(await readingOrder(strip, text), "from the right", text);
  const tokens = tokensOf(page, 0);
  assert.deepEqual((await tokens.allTextContents()).slice(0, 4), [..."שלום"], "a letter of two tokens is shown whole");
  await tokens.first().focus();
  await page.keyboard.press("ArrowLeft");
  assert.equal(await focused(page), "ל");

  await tokens.nth(300).tap();
  await page.locator(".alternatives button").nth(1).tap();
  assert.equal(await outcome(page), "");
  assert.match(await page.textContent("#calls"), /^memory\.copy\(0, 1, 0, 3\d\d\)/);
  const { y, height } = await page.locator(".branch .token:not(.shared)").first().boundingBox();
  assert.ok(y >= 0 && y + height <= PHONE.viewport.height, `the branch's own tokens are at ${y}`);
});

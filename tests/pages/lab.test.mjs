// The lab page: perplexity, the comparison of two models, and the importance matrix.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNear } from "../support/assertions.mjs";
import {
  answering,
  downloaded,
  dropFile,
  figures,
  fileOf,
  hold,
  notice,
  passUntil,
  press,
  release,
  loadTiny,
  outcome,
  tableRows,
  tinyUpload,
  tryFile,
  useSite,
} from "../support/browser/site.mjs";
import { logprobRows } from "../support/decoding.mjs";
import { readGguf } from "../support/models/gguf.mjs";
import { tinyFile } from "../support/models/tiny-model.mjs";
import { klDivergence, mean } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const open = useSite();
const TEXT = "The weft crosses the warp,\nover and <i>under</i>, in the café.\n".repeat(6);
const WINDOW = 32;

async function openLab(t, settings) {
  const page = await open(t, "/lab.html");
  await loadTiny(page);
  for (const [name, value] of Object.entries({ text: TEXT, window: WINDOW, ...settings })) {
    await page.fill(`#${name}, [name=${name}]`, String(value));
  }
  return page;
}

async function run(page, name = "Measure perplexity") {
  await page.getByRole("button", { name }).click();
  return outcome(page);
}

const download = (page, name) => downloaded(page, page.getByRole("button", { name }).first());
const results = async (page) => JSON.parse((await download(page, "Download results")).buffer);
const subjects = (page) =>
  page
    .locator(".subject")
    .evaluateAll((all) => all.map(({ children }) => Array.from(children, (line) => line.textContent)));

async function openText(page, file) {
  await page.setInputFiles("[name=text-file]", file);
  return outcome(page, "#reading");
}

/** Each scored token of the first disjoint chunks, with the distribution that predicts it. */
async function scoredTokens(model, chunks) {
  const tokens = await model.tokenize(TEXT);
  const scored = [];
  for (let start = 0; start < chunks * WINDOW; start += WINDOW) {
    const rows = await logprobRows(model, tokens.slice(start, start + WINDOW));
    for (let pos = WINDOW / 2; pos < WINDOW - 1; pos++) {
      scored.push({ index: start + pos + 1, token: tokens[start + pos + 1], row: rows[pos] });
    }
  }
  return scored;
}

test("a run plots each chunk with its band, and its results download", async (t) => {
  const page = await openLab(t, { chunks: 4 });
  assert.equal(await run(page), "");

  const scored = await scoredTokens(await loadFor(t, tinyFile()), 4);
  const expected = Math.exp(mean(scored.map(({ token, row }) => -row[token])));
  const shown = await figures(page);
  assertNear(Number(shown.Perplexity) / expected, 1, 1e-3);
  assert.equal(shown["Scored tokens"], String(scored.length));

  const heights = (shape) => page.$eval(shape, ({ points }) => Array.from(points, ({ y }) => y));
  const [line, band] = [await heights(".plot .estimate"), await heights(".plot .band")];
  assert.equal(line.length, 4);
  line.forEach((y, chunk) => assert.ok(band[chunk] < y && y < band.at(-1 - chunk)));

  const { perplexity, model, text, window, running } = await results(page);
  assert.equal(perplexity.toFixed(4), shown.Perplexity);
  assert.deepEqual([model, window, running.length], ["tiny.gguf, F32", WINDOW, 4]);
  assert.deepEqual(text, { name: "typed text", characters: TEXT.length, start: TEXT.slice(0, 60) });
});

test("a stride scores that many tokens of each window, and a refused run leaves the last result", async (t) => {
  const page = await openLab(t, { stride: 5, chunks: 3 });
  assert.equal(await run(page), "");
  const shown = await figures(page);
  assert.equal(shown["Scored tokens"], "15");

  await page.fill("[name=stride]", "40");
  assert.equal(await run(page), "“Stride” must be a whole number from 1 to 31, and is 40.");
  await page.fill("[name=stride]", "");
  await page.fill("#text", "too short");
  await run(page);
  const { text, steps } = await notice(page, "#activity");
  assert.match(text, /^The text has 9 tokens, which is less than one window of 32/);
  assert.deepEqual([await figures(page), (await results(page)).stride], [shown, 5]);

  await press(page, steps[0]);
  assert.equal(await run(page), "");
  assert.deepEqual(
    (await subjects(page)).map(([, , settings]) => settings),
    ["With a window of 9, at most 3 chunks", "With a window of 32, stride of 5, at most 3 chunks"],
  );

  await loadTiny(page, { vocabSize: 280 }, { picker: "#baseline" });
  await run(page);
  assert.deepEqual((await notice(page, "#activity")).steps, ["Choose another baseline"]);
});

test("a comparison lists the tokens where two models differ most", async (t) => {
  const page = await openLab(t, { chunks: 3 });
  await loadTiny(page, { seed: 2 }, { picker: "#baseline" });
  assert.equal(await run(page), "");

  const scored = await scoredTokens(await loadFor(t, tinyFile()), 3);
  const places = (await scoredTokens(await loadFor(t, tinyFile({ seed: 2 })), 3)).map(({ index, row }, at) => ({
    index,
    divergence: klDivergence(row, scored[at].row),
  }));
  const expected = mean(places.map(({ divergence }) => divergence));
  assertNear(Number((await figures(page))["Mean KL (nats)"]) / expected, 1, 0.01);
  const worst = places.sort((a, b) => b.divergence - a.divergence).slice(0, 3);
  const listed = (await tableRows(page, ".result")).slice(0, 3).map(([, index]) => Number(index));
  assert.deepEqual(
    listed,
    worst.map(({ index }) => index),
  );
  assert.equal(await page.locator(".result i").count(), 0);
});

test("a file that is dropped on Baseline becomes that, and results name the quantisation that was loaded", async (t) => {
  const page = await openLab(t, { chunks: 2 });
  await tryFile(page, tinyUpload({ type: "Q4_0" }, "m-Q8_0.gguf"));
  await dropFile(page, "#baseline h2", tinyUpload({ type: "Q8_0" }, "m-q8_0.gguf"));
  await page.locator(".picker:has([data-state=idle]) .current", { hasText: /m-q8_0/ }).waitFor();
  assert.equal(await page.textContent("#model .loaded strong"), "m-Q8_0.gguf, Q4_0");
  assert.equal(await run(page), "");
  assert.equal(await page.textContent(".subject p"), "m-Q8_0.gguf, Q4_0 against m-q8_0.gguf");
  const { quantization, divergence } = await results(page);
  assert.deepEqual([quantization, divergence.baselineQuantization], ["Q4_0", "Q8_0"]);
});

test("a run shows its progress, asks before anything ends it, and leaves finished work alone", async (t) => {
  const page = await openLab(t, { chunks: 2 });
  const leave = () => page.getByRole("link", { name: "Explorer" }).click();
  await run(page);
  assert.match(await answering(page, false, leave), /^1 result that you have not downloaded will be lost/);
  const finished = await results(page);

  await page.fill("[name=chunks]", "");
  await hold(page);
  await press(page, "Measure perplexity");
  await passUntil(page, ".result + .result");
  await page.waitForFunction(() => / left$/.test(document.querySelector(".detail").textContent) || window.gate.pass(1));
  assert.match(await page.textContent(".detail"), /^\d+ of \d+ tokens · \d+ \w+ left$/);
  assert.match(await answering(page, false, leave), /^A run is under way/);
  await answering(page, false, () => page.evaluate(() => void setTimeout(() => location.reload())));
  assert.match(await answering(page, false, () => dropFile(page, "#model", tinyUpload())), /change of model ends it/);
  assert.equal(await openText(page, fileOf("next.txt", TEXT.toUpperCase())), "");
  assert.equal(await page.getAttribute("#activity", "data-state"), "busy");

  await press(page, "Cancel");
  await release(page);
  assert.equal(await outcome(page), "");
  const [done, all] = (await figures(page)).Chunks.split(" of ").map(Number);
  assert.ok(done < all);
  assert.deepEqual(await page.locator(".result h2").allTextContents(), ["Perplexity unfinished", "Perplexity "]);
  assert.deepEqual(await results(page), finished);

  assert.equal(await run(page), "");
  assert.deepEqual(
    (await subjects(page)).map(([, text]) => text.split(",")[0]),
    ["next.txt", "typed text", "typed text"],
  );
  await results(page);
  await leave();
  await page.waitForURL("**/explorer.html");
});

test("a text file scores the same however it was saved or how often it is chosen, and other files are refused", async (t) => {
  const page = await openLab(t);
  assert.equal(await run(page), "");
  const pasted = await figures(page);

  const windows = TEXT.replaceAll("\n", "\r\n");
  for (const bytes of [`\ufeff${TEXT}`, windows, Buffer.from(`\ufeff${windows}`, "utf16le")]) {
    await page.fill("#text", "");
    await dropFile(page, "#text", fileOf("text.txt", bytes));
    await page.getByText("Text: text.txt").waitFor();
    assert.equal(await run(page), "");
    assert.deepEqual(await figures(page), pasted);
  }

  // A browser fires no event for a choice that equals the last, unless the field has been emptied.
  await openText(page, fileOf("again.txt", TEXT));
  assert.equal(await page.inputValue("[name=text-file]"), "");

  const png = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");
  const others = {
    "latin-1.txt": Buffer.from(TEXT, "latin1"),
    "cat.png": png,
    "unmarked.txt": Buffer.from("abc", "utf16le"),
  };
  for (const [name, bytes] of Object.entries(others)) {
    assert.ok((await openText(page, fileOf(name, bytes))).startsWith(`“${name}” is not UTF-8 text.`), name);
    assert.equal(await page.inputValue("#text"), TEXT);
  }
});

test("an importance matrix downloads as GGUF, and keeps its model's name when another is loaded", async (t) => {
  const page = await openLab(t, { chunks: 3 });
  await openText(page, fileOf("weaving.txt", TEXT));
  assert.equal(await run(page, "Make importance matrix"), "");
  await tryFile(page, tinyUpload({ seed: 2 }, "other.gguf"));
  assert.equal((await subjects(page))[0][0], "tiny.gguf, F32");
  const first = await download(page, "Download matrix");
  const { metadata, tensors } = readGguf(new Uint8Array(first.buffer));
  assert.deepEqual([metadata["imatrix.chunk_count"], metadata["imatrix.chunk_size"]], [3, WINDOW]);
  assert.ok(tensors.some(({ name }) => name === "blk.1.ffn_down.weight.in_sum2"));

  await run(page, "Make importance matrix");
  const second = await download(page, "Download matrix");
  assert.deepEqual([first.name, second.name], ["imatrix-tiny-F32-weaving.gguf", "imatrix-other-F32-weaving.gguf"]);
  assert.ok(!first.buffer.equals(second.buffer));
});

// The search page: its files, its passages, and their order with and without a reranker.

import assert from "node:assert/strict";
import { test } from "node:test";
import { embeddingsOf } from "../support/answers/measures.mjs";
import * as site from "../support/browser/site.mjs";
import { familyFile, MODELS } from "../support/models/tiny-families.mjs";
import { sum, times } from "../support/numbers.mjs";
import { loadFor } from "../support/scoped.mjs";

const { asUpload, fileOf, notice, outcome, press, tryFile, until } = site;
const open = site.useSite();

const PARAGRAPHS = [
  "The weft runs across the <b>warp</b>.",
  "A shuttle carries it through the shed.",
  "Then the reed beats each row into place.",
  "Twill needs three shafts, and satin five.",
];
const QUERY = "what is a loom";

const upload = (name) => asUpload(MODELS[name](), `${name}.gguf`);
const shown = (page, part = "p") => page.locator(`#hits ${part}`).allTextContents();

async function ask(page, query = QUERY) {
  await page.fill("#query", query);
  await page.press("#query", "Enter");
  return outcome(page);
}

async function openWith(t, files) {
  const page = await open(t, "/search.html");
  await tryFile(page, upload("bert-mean"));
  await page.setInputFiles("[name=texts]", files);
  await until(page, "#files li");
  return page;
}

test("passages come in the embedder's order, then in the reranker's, and go with their file", async (t) => {
  const windows = Buffer.from(`\ufeff\r\n${PARAGRAPHS.slice(1).join("\r\n\r\n")}`, "utf16le");
  const page = await openWith(t, [fileOf("b.txt", windows)]);
  await site.dropFile(page, "h1", fileOf("<a>.txt", PARAGRAPHS[0]));
  await until(page, "#files li + li");
  assert.equal(await ask(page), "");

  const [query, ...vectors] = await embeddingsOf(await loadFor(t, familyFile("bert-mean")), [QUERY, ...PARAGRAPHS]);
  const similarity = (index) => sum(vectors[index].map((x, at) => x * query[at]));
  const order = [0, 1, 2, 3].sort((a, b) => similarity(b) - similarity(a));
  const places = ["<a>.txt, line 1", "b.txt, line 2", "b.txt, line 4", "b.txt, line 6"];
  assert.deepEqual(
    await shown(page),
    order.map((index) => PARAGRAPHS[index]),
  );
  assert.deepEqual(
    await shown(page, "cite"),
    order.map((index) => places[index]),
  );

  await tryFile(page, upload("bert-rank"), { picker: "#reranker" });
  await outcome(page);
  const reranked = (await (await loadFor(t, familyFile("bert-rank"))).rerank(QUERY, PARAGRAPHS)).map(
    ({ index }) => index,
  );
  assert.notDeepEqual(reranked, order);
  assert.deepEqual(
    await shown(page),
    reranked.map((index) => PARAGRAPHS[index]),
  );

  await press(page, "Remove b.txt");
  await outcome(page);
  assert.deepEqual(await shown(page), [PARAGRAPHS[0]]);
});

test("a long paragraph is cut after sentences, also without spaces, and nothing is lost", async (t) => {
  const sentences = [
    ...times(8, (nth) => `It is ${nth}.5 threads wide. `),
    ...times(30, (nth) => `织工${nth}用手编织。`),
  ];
  const page = await openWith(t, [fileOf("long.txt", sentences.join(""))]);
  await ask(page);
  const [passages, whole] = [await shown(page), sentences.join("")];
  assert.ok(passages.length > 2 && passages.every((passage) => /(wide\.|。)$/.test(passage)), passages.join("\n"));
  const inOrder = passages.toSorted((a, b) => whole.indexOf(a) - whole.indexOf(b));
  assert.equal(inOrder.join("").replaceAll(" ", ""), whole.replaceAll(" ", ""));
});

test("each thing that is missing or wrong is named, and the search goes on once it is mended", async (t) => {
  const page = await open(t, "/search.html");
  assert.match(await ask(page), /nothing to search/);
  await page.setInputFiles("[name=texts]", [
    fileOf("a.png", [0x89, 0]),
    fileOf("b.txt", " "),
    fileOf("c.txt", PARAGRAPHS[0]),
  ]);
  await until(page, "#files li");
  assert.match(await outcome(page, "#reading"), /“a.png” is not UTF-8 text.*“b.txt” is empty/);

  await tryFile(page, upload("bert-rank"));
  await outcome(page);
  assert.match((await notice(page, "#searching")).text, /bert-rank.*cannot serve as an embedder/);
  await tryFile(page, upload("bert-mean"));
  await until(page, "#hits li");
  assert.match(await ask(page, "long ".repeat(1000)), /more text than the model can read/);
  assert.deepEqual([await ask(page), await shown(page)], ["", [PARAGRAPHS[0]]]);
});

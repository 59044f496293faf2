import assert from "node:assert/strict";
import { test } from "node:test";
import { clickWhen, loadTiny, outcome, submitPicker, tryFile, tinyUpload, useSite } from "./site.mjs";

const open = useSite();

/** At temperature 0 a tiny model never ends its turn, so a short context ends it instead. */
const SHORT = { trainedContext: 96 };

async function send(page, message) {
  await page.fill("#temperature", "0");
  await page.fill("#message", message);
  await page.press("#message", "Enter");
}

async function ask(page, message) {
  await send(page, message);
  return outcome(page);
}

const last = (page, selector) => page.locator(selector).last().textContent();

test("SmolLM2 from the hub answers sensibly, while the page draws frames and takes input", async (t) => {
  const page = await open(t, "/");
  assert.equal(await submitPicker(page), "");

  await page.evaluate(() => {
    const seen = (window.seen = { frames: new Set(), inputs: new Set() });
    const partialReply = () => document.querySelector("[aria-busy=true] .assistant p")?.textContent;
    const note = (set) => partialReply() && set.add(partialReply());
    document.addEventListener("input", () => note(seen.inputs));
    requestAnimationFrame(function frame() {
      note(seen.frames);
      requestAnimationFrame(frame);
    });
  });
  await send(page, "What is the capital of France? Tell me about it.");
  while (await page.isVisible("#stop")) await page.keyboard.type("x");
  assert.equal(await outcome(page), "");

  assert.match(await last(page, ".assistant p"), /Paris/);
  assert.match(await last(page, ".assistant small"), /[\d.]+ tokens\/s/);
  const [frames, inputs] = await page.evaluate(() => [window.seen.frames.size, window.seen.inputs.size]);
  assert.ok(frames > 1, "frames show the reply at several lengths");
  assert.ok(inputs > 1, "keys are taken at several points of the reply");

  const [firstPrompt] = (await last(page, ".assistant small")).match(/(?<=prompt of )\d+/);
  assert.equal(await ask(page, "Which country is Rome in? Answer in one word."), "");
  assert.match(await last(page, ".assistant p"), /Ital/);
  const [reused] = (await last(page, ".assistant small")).match(/\d+(?= reused)/);
  assert.ok(Number(reused) > Number(firstPrompt), "the first question and its answer are not decoded again");
});

test("Stop ends a reply at once, and the chat goes on from what was kept", async (t) => {
  const page = await open(t, "/");
  await loadTiny(page);
  await page.evaluate(() => {
    // Marks the transcript as soon as a reply has a rate, which is at its second token.
    const transcript = document.querySelector("#transcript");
    const mark = () => transcript.classList.toggle("flowing", /tokens\/s/.test(transcript.lastChild?.textContent));
    new MutationObserver(mark).observe(transcript, { subtree: true, childList: true });
  });
  for (const expected of [/^2 tokens .* 0 reused · stopped$/, /^2 tokens .* [1-9]\d+ reused · stopped$/]) {
    await clickWhen(page, "#transcript.flowing[aria-busy=true]", "#stop");
    assert.equal(await ask(page, "hello"), "");
    assert.match(await last(page, ".assistant small"), expected);
    assert.ok(await page.isVisible("#send"));
  }
});

test("a full context is explained, and a new chat frees it", async (t) => {
  const page = await open(t, "/");
  await loadTiny(page, SHORT);
  const long = "z".repeat(200);
  assert.match(await ask(page, long), /context is full.* 2\d\d tokens, and 96 fit/);
  assert.equal(await page.inputValue("#message"), long);
  assert.equal(await page.locator(".message").count(), 0);

  assert.match(await ask(page, "hello"), /context is full: it holds 96 tokens/);
  const reply = await last(page, ".assistant p");
  await page.click("#new-chat");
  await ask(page, "hello");
  assert.deepEqual(await page.locator(".message p").allTextContents(), ["hello", reply]);
});

test("a bad file is named as such, and spoils neither the next model nor the loaded one", async (t) => {
  const page = await open(t, "/");
  const good = tinyUpload(SHORT);
  assert.match(await tryFile(page, { ...good, buffer: Buffer.from("This is a letter, and no model.") }), /GGUF/);
  assert.ok(await page.isDisabled("#send"));

  assert.equal(await tryFile(page, good), "");
  assert.match(await tryFile(page, { ...good, buffer: good.buffer.subarray(0, -100) }), /truncated/);
  await ask(page, "hello");
  assert.match(await last(page, ".assistant small"), /tokens\/s/);
});

test("HTML in a message or a file's name stays text", async (t) => {
  const page = await open(t, "/");
  const html = "<img src=x><b>bold";
  assert.equal(await tryFile(page, tinyUpload(SHORT, html)), "");
  await ask(page, html);
  assert.equal(await last(page, ".user p"), html);
  assert.ok((await last(page, ".loaded span")).startsWith(html));
  assert.equal(await page.locator("main img, main b").count(), 0);
});

// The chat page: replies, their rendering, and the settings.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch } from "weft-llm";
import {
  ask,
  changeSettings,
  deleteChat,
  questions,
  regenerate,
  replies,
  send,
  statistics,
  versions,
} from "../support/browser/chat-page.mjs";
import {
  clickWhen,
  focused,
  hold,
  loadOutcome,
  notice,
  openChooser,
  outcome,
  PHONE,
  press,
  release,
  tryFile,
  useSite,
} from "../support/browser/site.mjs";
import { float } from "../support/models/gguf.mjs";
import { loadFor } from "../support/scoped.mjs";
import { lettersOnly, parrot } from "./parrot.mjs";
import { readingOrder } from "./layout.mjs";

const open = useSite();

async function chatWith(t, model, options) {
  const page = await open(t, "/", options);
  assert.equal(await tryFile(page, model), "");
  return page;
}

test("SmolLM2 from the hub answers sensibly, while the page draws frames and takes input", async (t) => {
  const page = await open(t, "/");
  await changeSettings(page, { temperature: 0, max_tokens: 32 });
  await page.evaluate(() => {
    const seen = (window.seen = { frames: new Set(), inputs: new Set() });
    const partialReply = () => document.querySelector(".writing .content")?.textContent;
    const note = (set) => partialReply() && set.add(partialReply());
    document.addEventListener("input", () => note(seen.inputs));
    requestAnimationFrame(function frame() {
      note(seen.frames);
      requestAnimationFrame(frame);
    });
  });
  await (await openChooser(page)).getByRole("button", { name: "SmolLM2 135M" }).click();
  // A message that is sent while the model loads waits for it.
  await send(page, "What is the capital of France? Tell me about it.");
  assert.equal(await loadOutcome(page), "");
  while (await page.isVisible("#stop")) await page.keyboard.type("x");
  assert.equal(await outcome(page), "");

  assert.match((await replies(page))[0], /Paris/);
  assert.match(await statistics(page), /^SmolLM2 135M, Q8_0\S* · \d+ tokens · [\d.]+ tokens\/s/);
  const [frames, inputs] = await page.evaluate(() => [window.seen.frames.size, window.seen.inputs.size]);
  assert.ok(frames > 1, "frames show the reply at several lengths");
  assert.ok(inputs > 1, "keys are taken at several points of the reply");

  const [firstPrompt] = (await statistics(page)).match(/(?<=prompt of )\d+/);
  assert.equal(await ask(page, "Which country is Rome in? Answer in one word."), "");
  assert.match((await replies(page))[1], /Ital/);
  const [reused] = (await statistics(page)).match(/\d+(?= reused)/);
  assert.ok(Number(reused) > Number(firstPrompt), "the first question and its answer are not decoded again");

  // With DRY at 0.8, the model changes a word in the second half.
  const quoted = "passes the shuttle through the warp from left to right and then back again.";
  await page.click("#new-chat");
  assert.equal(await ask(page, `Fix the spelling: The weever ${quoted}`), "");
  assert.ok((await replies(page))[0].includes(quoted), (await replies(page))[0]);
});

test("a reply's Markdown is rendered, its HTML stays text, and nothing in it is fetched", async (t) => {
  const html = '<img src="/leak" onerror="document.title=1"><script>document.title=2</script>';
  const code = 'const tag = "</pre><img src=/leak>";\n';
  const page = await chatWith(
    t,
    parrot([
      ...["**Bold** ", html, "\n\n![picture](", "http://127.0.0.1/leak", ") [script](javascript:alert(1))"],
      ...["\n\n| a |\n|-|\n| b |\n\n", '```js" onclick="alert(1)\n', "x\n```\n", "```js\n", code, "```"],
    ]),
    { permissions: ["clipboard-read", "clipboard-write"] },
  );
  const leaks = [];
  await page.route("**/leak", (route) => (leaks.push(route.request().url()), route.abort()));
  assert.equal(await ask(page, html), "");

  for (const visit of ["as written", "after a reload"]) {
    const reply = page.locator(".assistant .content");
    assert.equal(await reply.locator("p").first().textContent(), `Bold ${html}`, visit);
    assert.deepEqual(await reply.locator("strong, td, .hljs-keyword").allTextContents(), ["Bold", "b", "const"]);
    assert.deepEqual(await reply.locator("a").evaluateAll((links) => links.map(({ href, rel }) => [href, rel])), [
      ["http://127.0.0.1/leak", "noopener noreferrer"],
    ]);
    assert.deepEqual(await questions(page), [html]);
    assert.equal(await page.locator("main :is(img, script, [onclick], [onerror])").count(), 0);
    assert.equal(await page.title(), "Chat · Weft");
    await page.getByRole("button", { name: "Copy code" }).last().click();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), code);
    await page.reload();
  }
  assert.deepEqual(leaks, []);
});

test("reasoning is shown apart, and token probabilities on demand", async (t) => {
  const pieces = ["<think>", "Let me see.", "</think>", "It is", " four", "."];
  const page = await chatWith(t, parrot(pieces, { doubts: { 4: 0.75 } }));
  await changeSettings(page, { temperature: 0 });
  assert.equal(await ask(page, "Two and two?"), "");
  assert.deepEqual(await replies(page), ["It is four."]);
  assert.ok(await page.getByText("Let me see.").isHidden());
  await page.getByText("Reasoning", { exact: true }).click();
  assert.ok(await page.getByText("Let me see.").isVisible());
  assert.equal(await page.locator(".token").count(), 0);

  await page.getByRole("checkbox", { name: "Token probabilities" }).check();
  await page.getByRole("button", { name: "Regenerate" }).click();
  assert.equal(await outcome(page), "");
  assert.deepEqual(await page.locator(".token").allTextContents(), pieces);
  await page.locator(".token").first().focus();
  for (let step = 0; step < 4; step++) await page.keyboard.press("ArrowRight");
  const alternatives = await page.locator(".alternative").allTextContents();
  assert.deepEqual(alternatives.slice(0, 2), ["␣four75.0%", "!25.0%"]);
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Token probabilities" }).click();
  assert.ok(await page.getByText("It is four.").isVisible());
});

test("the switch for reasoning works both ways, on a template that reasons only when it is told to", async (t) => {
  const template =
    "{% for message in messages %}{{ message.content }};{% endfor %}{{ '\\n' }}" +
    "{% if enable_thinking is not true %}<think></think>{% endif %}";
  const metadata = { "tokenizer.chat_template": template };
  const page = await chatWith(t, parrot(["<think>", "Let me see.", "</think>", "Four."], { metadata }));
  const shown = () => page.locator(".assistant .markdown").allTextContents();
  assert.equal(await ask(page, "Two and two?"), "");
  assert.deepEqual(await shown(), ["Let me see.", "Four."]);

  await changeSettings(page, { reasoning: false });
  assert.equal(await regenerate(page), "");
  assert.deepEqual(await shown(), ["", "Four."]);
});

test("no penalty runs unless it is turned up, and a setting that is out of range is named", async (t) => {
  const metadata = { "general.sampling.penalty_repeat": float(1.5) };
  const page = await chatWith(t, parrot(["la"], { endless: true, doubts: { 1: 0.75 }, metadata }));
  await changeSettings(page, { temperature: 0, max_tokens: 20 });
  assert.equal(await ask(page, "Sing"), "");
  assert.deepEqual(await replies(page), ["la".repeat(20)]);
  await changeSettings(page, { dry_multiplier: 0.8 });
  assert.equal(await regenerate(page), "");
  assert.match((await replies(page))[0], /^(la)+!/);

  await press(page.locator(".ending"), "Open the settings");
  await page.getByLabel("Max tokens").fill("2.5");
  await page.keyboard.press("Escape");
  await ask(page, "Again");
  assert.deepEqual(await notice(page, "#activity"), {
    text: "“Max tokens” must be a whole number from 1 to 1,048,576, and is 2.5.",
    steps: ["Open the settings", "Try again"],
  });
  assert.deepEqual(await questions(page), ["Sing", "Again"]);
});

test("settings, edits and regeneration give the model the conversation that the page shows", async (t) => {
  const upload = lettersOnly();
  const model = await loadFor(t, new Blob([upload.buffer]));
  async function greedyReply(...contents) {
    const roles = ["system", "user", "assistant", "user"];
    const tokens = await model.tokenizeChat(contents.map((content, index) => ({ role: roles[index], content })));
    const context = await model.createContext({ samplers: { 0: [{ type: "greedy" }] } });
    const reply = [];
    for (let input = tokens; reply.length < 8; input = reply.slice(-1)) {
      reply.push((await context.decode(Batch.from(input))).getSampledTokenIth(-1));
    }
    return model.detokenize(reply);
  }

  const page = await chatWith(t, upload);
  await changeSettings(page, { system: "Be brief.", temperature: 0, max_tokens: 8 });
  await ask(page, "one");
  await ask(page, "two");
  const first = await greedyReply("Be brief.", "one");
  assert.deepEqual(await replies(page), [first, await greedyReply("Be brief.", "one", first, "two")]);
  assert.match(await page.locator(".ending").last().textContent(), /Max tokens/);

  await page.press("#message", "ArrowUp");
  await page.keyboard.type(" and three");
  await page.keyboard.press("Enter");
  await outcome(page);
  assert.deepEqual(await replies(page), [first, await greedyReply("Be brief.", "one", first, "two and three")]);

  await page.getByRole("button", { name: "Edit" }).first().click();
  await page.getByLabel("Edited message").fill("dropped");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Enter");
  await page.getByLabel("Edited message").fill("zero");
  await page.keyboard.press("Enter");
  await outcome(page);
  assert.deepEqual([await questions(page), await replies(page)], [["zero"], [await greedyReply("Be brief.", "zero")]]);

  const drawn = [];
  for (const seed of [1, 2, 1]) {
    await changeSettings(page, { temperature: 2, seed });
    await page.getByRole("button", { name: "Regenerate" }).click();
    await outcome(page);
    drawn.push(...(await replies(page)));
  }
  assert.ok(drawn.length === 3 && drawn[0] !== drawn[1] && drawn[0] === drawn[2], drawn.join());
});

test("Stop and Escape end a reply, which is kept; a second click on Send does not", async (t) => {
  const page = await open(t, "/");
  const model = parrot(["la"], { endless: true, trainedContext: 1 << 16 });
  assert.equal(await tryFile(page, model, { contextSize: 1 << 16 }), "");
  await clickWhen(page, ".writing .content p", "#stop");
  assert.equal(await ask(page, "Sing"), "");
  assert.equal(await statistics(page), "parrot.gguf, F32 · unfinished");

  await page.click("#new-chat");
  await send(page, "Sing again");
  await page.locator(".writing .content p").waitFor();
  await page.keyboard.press("Escape");
  assert.equal(await outcome(page), "");
  assert.match((await replies(page))[0], /^(la)+$/);
  assert.equal(await statistics(page), "parrot.gguf, F32 · unfinished");

  await tryFile(page, parrot(["Yes."]));
  await hold(page);
  await page.fill("#message", "Twice");
  await page.dblclick("#send");
  // On a touch screen the second tap may count as a click of its own.
  const { x, y } = await page.locator("#send").boundingBox();
  await page.mouse.click(x + 10, y + 10);
  await release(page);
  assert.equal(await outcome(page), "");
  assert.deepEqual([await questions(page), (await replies(page))[1]], [["Sing again", "Twice"], "Yes."]);
});

test("a message or a reply that outgrows the context is offered a larger one, and the chat goes on", async (t) => {
  const page = await open(t, "/");
  await tryFile(page, parrot(["la"], { endless: true, trainedContext: 512 }), { contextSize: 64 });
  await ask(page, "z".repeat(100));
  assert.deepEqual(await notice(page, "#activity"), {
    text: "This message is longer than the model has room for.",
    steps: ["Make room for 256 tokens", "Edit the message"],
  });
  const endSteps = () => page.locator(".ending button").allTextContents();
  await press(page, "Make room for 256 tokens");
  await page.locator(".ending").waitFor();
  assert.deepEqual(await endSteps(), ["Make room for 512 tokens", "Edit the message"]);
  assert.deepEqual(await versions(page), [], "the reply takes the place of the one that never began");
  const [short] = await replies(page);

  await press(page, "Make room for 512 tokens");
  await page.locator(".assistant:has(.pager) .ending").waitFor();
  assert.ok((await replies(page))[0].length > short.length);
  assert.deepEqual(await endSteps(), ["Edit the message"], "the model can have no larger context");

  assert.equal(await ask(page, "More"), "");
  assert.equal(await page.textContent("#horizon"), "The model no longer sees the 2 messages above.");
});

test("a long chat shows what the model no longer sees, also after a reload, until it is given more room", async (t) => {
  const page = await open(t, "/");
  await tryFile(page, parrot(["Yes."], { trainedContext: 1024 }), { contextSize: 256 });
  const firstSeen = () => page.locator("#horizon + .message > p").allTextContents();
  await ask(page, "Question 0");
  assert.deepEqual(await firstSeen(), []);
  for (let turn = 1; turn < 8; turn++) assert.equal(await ask(page, `Question ${turn}`), "");
  const above = await page.locator(".message:has(~ #horizon)").count();
  assert.ok(above > 0);
  assert.deepEqual([await firstSeen(), (await questions(page)).length], [[`Question ${above / 2}`], 8]);

  await press(page, "Make room for 512 tokens");
  await page.locator("#horizon").waitFor({ state: "detached" });
  await page.reload();
  assert.equal(await page.textContent("#horizon"), `The model no longer sees the ${above} messages above.`);
});

test("the last line's alternatives are in view, Arabic reads from the right, and the focus is kept", async (t) => {
  const arabic = "Python هي لغة سهلة";
  const lines = Array.from({ length: 12 }, (_, index) => `Line ${index}\n\n`);
  const page = await chatWith(t, parrot([...lines, `${arabic}\n\n`, "End"]), { viewport: { width: 900, height: 500 } });
  await page.fill("#message", `${arabic}\nIs it easy`);
  assert.equal(await page.getAttribute("#message", "dir"), "ltr");
  await page.fill("#message", arabic);
  assert.equal(await page.getAttribute("#message", "dir"), "rtl");
  assert.equal(await ask(page, `${arabic}\nIs it easy to learn`), "");
  for (const place of [".user > p", ".assistant .content", "#conversations a"]) {
    assert.equal(await readingOrder(page.locator(place), arabic), "from the right", place);
  }
  assert.equal(await readingOrder(page.locator(".user > p"), "Is it easy to learn"), "from the left");

  await page.getByRole("checkbox", { name: "Token probabilities" }).check();
  await hold(page);
  await page.getByRole("button", { name: "Regenerate" }).press("Enter");
  assert.equal(await focused(page), "Message");
  await page.focus("#stop");
  await release(page);
  await outcome(page);
  assert.equal(await focused(page), "Message");

  await page.locator(".token").last().hover();
  const covered = await page.locator(".alternative").evaluateAll((rows) =>
    rows.map((row) => {
      const { x, y, width, height } = row.getBoundingClientRect();
      return !row.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }),
  );
  assert.deepEqual(covered, Array(5).fill(false));

  await page.getByRole("button", { name: "Edit" }).press("Enter");
  await page.keyboard.press("Escape");
  assert.equal(await focused(page), "Edit");
  await deleteChat(page, arabic);
  assert.equal(await focused(page), "New chat");
});

test("on a phone, wide content scrolls by itself and the list of chats takes the conversation's place", async (t) => {
  const wide = "w".repeat(200);
  const model = parrot([`${wide}\n\n`, `| ${wide} |\n|-|\n\n`, `\`\`\`\n${wide}\n\`\`\``], { name: `${wide}.gguf` });
  const page = await chatWith(t, model, PHONE);
  await page.fill("#message", wide);
  await page.tap("#send");
  assert.equal(await outcome(page), "");
  const widths = (elements) => elements.map(({ scrollWidth }) => scrollWidth);
  assert.deepEqual(await page.locator("html, #scroller").evaluateAll(widths), [320, 320]);

  assert.ok(await page.isHidden("#new-chat"));
  await page.getByRole("button", { name: "Conversations" }).tap();
  assert.ok(await page.isHidden("#message"));
  await page.tap("#new-chat");
  await page.locator("#suggestions").waitFor();
});

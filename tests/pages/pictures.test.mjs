// Pictures on the chat page: adding them, asking about them, and keeping them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  ask,
  changeSettings,
  deleteChat,
  regenerate,
  replies,
  statistics,
  titles,
} from "../support/browser/chat-page.mjs";
import {
  downloaded,
  dropFile,
  fileOf,
  loadOutcome,
  notice,
  outcome,
  press,
  tryAddress,
  tryFile,
  until,
  useSite,
} from "../support/browser/site.mjs";
import { ggufPair, seerCheckpoint } from "../support/models/vision/index.mjs";
import { asks, painted, picturePart, png } from "../support/pictures.mjs";
import { loadFor } from "../support/scoped.mjs";
import { parrot } from "./parrot.mjs";
import { chatSample, failWrites, storedConversations } from "./stored.mjs";

const open = useSite({ args: ["--use-fake-device-for-media-stream"] });

const PAIR = Object.entries(ggufPair("lfm2")).map(([name, bytes]) => fileOf(name, bytes));
const GREEDY = { temperature: 0, max_tokens: 12 };
const upload = (name, picture) => ({ name, mimeType: "image/png", buffer: png(picture) });
const CLOTH = upload("cloth.png", painted(120, 80));
const TURNED = {
  name: "turned.jpg",
  mimeType: "image/jpeg",
  buffer: readFileSync(new URL("../samples/pictures/orientation-6.jpg", import.meta.url)),
};

/** The name and the size of each picture in a region, once there are so many. */
async function shown(page, region, count) {
  const all = (images) =>
    Promise.all(
      images.map((image) => image.decode().then(() => `${image.alt} ${image.naturalWidth}×${image.naturalHeight}`)),
    );
  await page.waitForFunction(
    ([region, count]) => document.querySelectorAll(`${region} .pictures img`).length === count,
    [region, count],
  );
  return page.locator(`${region} .pictures img`).evaluateAll(all);
}

async function attach(page, ...files) {
  await page.setInputFiles("[name=pictures]", files);
  await page
    .getByRole("img", { name: files.at(-1).name })
    .last()
    .waitFor();
}

function paste(page, { name, mimeType, buffer }, texts = {}) {
  return page
    .locator("textarea")
    .first()
    .evaluate(
      (field, [bytes, name, type, texts]) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([Uint8Array.from(bytes)], name, { type }));
        for (const entry of Object.entries(texts)) clipboardData.setData(...entry);
        field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
      },
      [[...buffer], name, mimeType, texts],
    );
}

const storedFiles = async (page) => (await storedConversations(page)).filter((record) => "bytes" in record).length;

test("pictures come by button, paste, drop and camera, are asked about, and stay with their chat", async (t) => {
  const page = await open(t, "/", { permissions: ["camera"] });
  assert.equal(await tryFile(page, PAIR), "");
  await changeSettings(page, GREEDY);
  await attach(page, CLOTH, TURNED);
  await paste(page, upload("cells.png", painted(5, 5)), { "text/plain": "1\t2", "text/html": "<table>" });
  await paste(page, upload("pasted.png", painted(30, 20)));
  await dropFile(page, "#transcript", upload("dropped.png", painted(2400, 600)));
  await shown(page, "#composer", 4);
  await page.evaluate(() => {
    const { mediaDevices } = navigator;
    const start = mediaDevices.getUserMedia.bind(mediaDevices);
    mediaDevices.getUserMedia = async (wishes) => (window.camera = await start(wishes));
  });
  await press(page, "Take a photo");
  await press(page, "Take the photo");
  const names = await shown(page, "#composer", 5);
  assert.deepEqual(names.slice(0, 4), [
    "cloth.png 120×80",
    "turned.jpg 13×19",
    "pasted.png 30×20",
    "dropped.png 2048×512",
  ]);
  assert.match(names[4], /^Photo 1920×/);
  assert.equal(await page.evaluate(() => window.camera.active), false);
  assert.equal(await ask(page, "What are these?"), "");
  assert.deepEqual([await shown(page, "#transcript", 5), await shown(page, "#composer", 0)], [names, []]);

  assert.equal(await ask(page, "Sure?"), "");
  const [prompt, reused] = /prompt of (\d+), (\d+) reused/
    .exec(await statistics(page))
    .slice(1)
    .map(Number);
  assert.ok(prompt > 400 && prompt - reused < 80, `${reused} of ${prompt}`);

  const answers = await replies(page);
  await page.reload();
  assert.deepEqual(await shown(page, "#transcript", 5), names);
  await tryFile(page, PAIR);
  assert.equal(await regenerate(page, 0), "");
  assert.deepEqual(await replies(page), answers.slice(0, 1));

  assert.equal(await storedFiles(page), 5);
  await deleteChat(page, "What are these?");
  assert.equal(await storedFiles(page), 0);
});

test("the model is given the picture itself, alone or with words, and an edit can take it out", async (t) => {
  const [page, model] = [
    await open(t, "/"),
    await loadFor(
      t,
      PAIR.map(({ name, buffer }) => new File([buffer], name)),
      { images: true },
    ),
  ];
  const direct = async (...parts) =>
    (
      await model.chat.completions.create({ messages: [asks(...parts)], ...GREEDY, logprobs: true })
    ).choices[0].logprobs.content.map(({ bytes }) => bytes);
  const lastTokens = async () => (await storedConversations(page))[0].turns.at(-1).tokens.map(({ bytes }) => bytes);
  await tryFile(page, PAIR);
  await changeSettings(page, GREEDY);
  await page.getByRole("checkbox", { name: "Token probabilities" }).check();
  await attach(page, TURNED, CLOTH);
  await press(page, "Remove “turned.jpg”");
  assert.equal(await ask(page, ""), "");
  assert.deepEqual(await titles(page), ["cloth.png"]);
  assert.deepEqual(await lastTokens(), await direct(picturePart(painted(120, 80), "auto"), ""));

  await press(page, "Edit");
  await press(page, "Remove “cloth.png”");
  await page.getByLabel("Edited message").fill("Hi");
  await press(page.locator(".editor"), "Send");
  assert.equal(await outcome(page), "");
  assert.deepEqual([await lastTokens(), await shown(page, "#transcript", 0)], [await direct("Hi"), []]);

  await press(page, "Edit");
  await paste(page, CLOTH);
  await shown(page, ".editor", 1);
  await press(page.locator(".editor"), "Send");
  assert.equal(await outcome(page), "");
  assert.deepEqual(await lastTokens(), await direct(picturePart(painted(120, 80), "auto"), "Hi"));
  assert.deepEqual(await shown(page, "#composer", 0), []);
});

test("a model that was loaded for text is offered its pictures, and has them at the next visit", async (t) => {
  const [page, files] = [await open(t, "/"), seerCheckpoint("lfm2")];
  await page.route("**/seer/**", (route) => {
    const body = files[route.request().url().split("/seer/")[1]];
    return route.fulfill(body ? { body: Buffer.from(body) } : { status: 404 });
  });
  assert.equal(await tryAddress(page, "./seer/"), "");
  await changeSettings(page, GREEDY);
  await attach(page, CLOTH);
  assert.match(await ask(page, "What is it?"), /loaded to read only text/);
  await press(page, "Load it with pictures");
  await page.getByText(/prompt of/).waitFor();
  await page.reload();
  assert.equal(await loadOutcome(page), "");
  assert.equal(await ask(page, "Sure?"), "");

  assert.equal(await tryFile(page, parrot(["No."])), "");
  assert.match(await ask(page, "And you?"), /loaded to read only text/);
  await press(page, "Load it with pictures");
  assert.match(await loadOutcome(page), /No image encoder was found/);
});

test("a file that is no picture, one that the model cannot take and a camera that is denied are each explained", async (t) => {
  const page = await open(t, "/");
  await tryFile(page, PAIR);
  await page.setInputFiles("[name=pictures]", [
    { ...CLOTH, name: "<b>notes</b>.png", buffer: Buffer.from("Notes") },
    CLOTH,
  ]);
  assert.deepEqual(await shown(page, "#composer", 1), ["cloth.png 120×80"]);
  assert.match((await notice(page, "#composer")).text, /^“<b>notes<\/b>.png” is no picture/);

  await press(page, "Take a photo");
  assert.match((await notice(page, "#camera")).text, /camera/);
  await page.keyboard.press("Escape");
  await attach(page, upload("thin.png", painted(70_000, 1)));
  assert.match(await ask(page, "Look"), /cannot take one of this chat's pictures/);
});

test("a picture that cannot be stored is still asked about and exported, and an import brings it back", async (t) => {
  const page = await open(t, "/");
  await tryFile(page, PAIR);
  await changeSettings(page, GREEDY);
  await failWrites(page, "QuotaExceededError");
  await attach(page, CLOTH);
  assert.equal(await ask(page, "What is it?"), "");
  const archive = await downloaded(page, page.getByRole("button", { name: "Export chats" }));
  const [{ files }] = JSON.parse(archive.buffer).conversations;
  assert.deepEqual(Object.values(files), [`data:image/png;base64,${CLOTH.buffer.toString("base64")}`]);
  await failWrites(page, undefined);
  await press(page, "Try again");
  await until(page, "#transcript:not(:has(.unstored))");
  assert.equal(await storedFiles(page), 1);

  const elsewhere = await open(t, "/");
  const asScript = String(archive.buffer).replace("image/png", "image/svg+xml");
  await elsewhere.setInputFiles("[name=import]", fileOf("chats.json", asScript));
  assert.match(await outcome(elsewhere, "#filing"), /in chat 1, “files” is wrong/);
  await elsewhere.setInputFiles("[name=import]", fileOf(archive.name, archive.buffer));
  await elsewhere.getByRole("link", { name: "What is it?" }).click();
  assert.deepEqual(await shown(elsewhere, "#transcript", 1), ["cloth.png 120×80"]);
});

test("the samples of stored chats, in version 4, and of exports, in version 2, open with their pictures", async (t) => {
  const { conversations, pictures } = await chatSample(4);
  const page = await open(t, "/");
  await storedConversations(page, conversations, pictures);
  await page.goto(`/?#${conversations[0].id}`);
  assert.deepEqual(await shown(page, "#transcript", 1), ["cloth.png 3×2"]);

  const elsewhere = await open(t, `/#${conversations[0].id}`);
  await elsewhere.setInputFiles("[name=import]", new URL("../samples/chat-export-v2.json", import.meta.url).pathname);
  assert.deepEqual(await shown(elsewhere, "#transcript", 1), ["cloth.png 3×2"]);
});

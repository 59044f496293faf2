// The chat's microphone, with a fake device that speaks, and the page that transcribes a file.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import { ask, questions } from "../support/browser/chat-page.mjs";
import {
  clickWhen,
  downloaded,
  dropFile,
  fileOf,
  hold,
  loadTiny,
  notice,
  outcome,
  passUntil,
  press,
  release,
  tryAddress,
  tryFile,
  until,
  useSite,
} from "../support/browser/site.mjs";
import { saying, scriptedWhisper } from "../support/models/whisper.mjs";
import { folderFor } from "../support/scoped.mjs";
import { babble, joined, silence, soundSample, wav } from "../support/sound.mjs";
import { chooseSpeechModel, recordFor, speakerUpload } from "./dictating.mjs";
import { parrot } from "./parrot.mjs";

const SPEECH = join(import.meta.dirname, "../samples/sound/speech.wav");
const open = useSite({ args: ["--use-fake-device-for-media-stream", `--use-file-for-fake-audio-capture=${SPEECH}`] });

async function openChat(t) {
  const page = await open(t, "/", { permissions: ["microphone"] });
  await page.evaluate(() => {
    const { mediaDevices } = navigator;
    const start = mediaDevices.getUserMedia.bind(mediaDevices);
    mediaDevices.getUserMedia = async (wishes) => (window.microphone = await start(wishes));
  });
  return { page, isListening: () => page.evaluate(() => window.microphone?.active ?? false) };
}

test("the real whisper-tiny writes down what the microphone hears, and is found again on the next visit", async (t) => {
  const { page, isListening } = await openChat(t);
  await press(page, "Dictate");
  assert.equal(await isListening(), false);
  await page
    .locator("#speech-model")
    .getByRole("button", { name: /Whisper tiny/ })
    .click();
  await until(page, "#speech-loading[data-state=busy]");
  assert.equal(await outcome(page, "#speech-loading"), "");

  await page.reload();
  await tryFile(page, parrot(["Yes."]));
  await page.fill("#message", "Repeat:");
  // The device says its sentence again and again, and so long a take has it whole.
  await recordFor(page, 6);
  await press(page, "Finish dictating");
  await page.waitForFunction(
    () => document.querySelector("#message").value !== "Repeat:" || document.querySelector("#composer .notice"),
  );
  const draft = await page.inputValue("#message");
  assert.match(draft, /^Repeat: .*quick,? brown fox jumps over the lazy dog/is);
  assert.deepEqual([await questions(page), await ask(page, draft), await questions(page)], [[], "", [draft]]);
});

test("the microphone is on only while it records, and Escape throws the take away", async (t) => {
  const { page, isListening } = await openChat(t);
  await chooseSpeechModel(page, speakerUpload());
  await recordFor(page, 1);
  assert.equal(await isListening(), true);
  await page.keyboard.press("Escape");
  await until(page, "#composer:not(:has(#listening))");
  assert.deepEqual([await isListening(), await outcome(page, "#dictating")], [false, ""]);

  // Enter ends the take, and sends nothing without it.
  await page.fill("#message", "Say");
  await recordFor(page, 2);
  await page.press("#message", "Enter");
  await page.waitForFunction(() => document.querySelector("#message").value !== "Say");
  assert.deepEqual([await page.inputValue("#message"), await isListening()], ["Say Hello world.", false]);
});

test("each dialog refuses the other's kind of model, and a microphone that is denied is explained", async (t) => {
  const { page } = await openChat(t);
  assert.match(await tryFile(page, speakerUpload()), /only turns speech into text/);
  assert.match(await chooseSpeechModel(page, parrot(["No."])), /is no speech model/);
  assert.equal(await chooseSpeechModel(page, speakerUpload()), "");

  await page.context().clearPermissions();
  await press(page, "Dictate");
  assert.match((await notice(page, "#dictating")).text, /microphone/);
});

const LONG = fileOf("A talk.wav", wav([joined(babble(25), silence(1), babble(25), silence(1), babble(20))]));
const cues = (page) => page.locator("#cues p").allTextContents();

test("a file is transcribed with progress, its text follows playback, and it is saved as subtitles", async (t) => {
  const page = await open(t, "/transcribe.html");
  await tryFile(page, speakerUpload(saying(" <b>Hello</b>", " world", ".")));
  await hold(page);
  await page.setInputFiles("[name=recording]", LONG);
  await passUntil(page, "#activity progress[value]:not([value='0'])");
  assert.match(await page.textContent("#activity .detail"), /^0:25 of 1:12/);
  await release(page);
  await outcome(page);
  assert.match((await notice(page, "#activity")).text, /^1:12 of English, written down in/);
  assert.deepEqual(await cues(page), Array(3).fill(" <b>Hello</b> world."));

  assert.ok(await page.isVisible("video"));
  await press(page, "Play from 0:25");
  await page.waitForFunction(() => document.querySelector("video").currentTime > 26);
  await page.evaluate(() => (document.querySelector("video").currentTime = 71));
  await until(page, "#cues li:nth-child(3)[aria-current] mark");
  assert.equal(await page.textContent("#cues mark"), "world.");

  const saved = async (label) => {
    const { name, buffer } = await downloaded(page, page.getByRole("button", { name: label }));
    return `${name}: ${buffer}`;
  };
  assert.match(
    await saved("Save SRT"),
    /^A.talk\.srt: 1\n00:00:00,000 --> 00:00:25,\d+\n.*\n3\n.* --> 00:01:12,000\n/s,
  );
  assert.match(await saved("Save VTT"), /^A.talk\.vtt: WEBVTT\n\n00:00:00\.000 --> .*\n&lt;b&gt;Hello/);
  assert.match(await saved("Save text"), /^A.talk\.txt: (<b>Hello<\/b> world\.\n){3}$/);
});

test("a stop keeps the text so far, and silence and a bad file are each explained", async (t) => {
  const page = await open(t, "/transcribe.html");
  const noticeAfter = async (file) => {
    await dropFile(page, "h1", file);
    await outcome(page);
    return (await notice(page, "#activity")).text;
  };
  await tryFile(page, speakerUpload());
  await clickWhen(page, "#cues li", "#activity button");
  assert.match(await noticeAfter(LONG), /^Stopped at 0:25/);
  assert.deepEqual(await cues(page), [" Hello world."]);
  assert.match(await noticeAfter(fileOf("quiet.wav", wav([silence(3)]))), /^No speech/);
  assert.match(await noticeAfter(fileOf("empty.mp3", "")), /^“empty.mp3” is empty/);
  assert.match(await noticeAfter(fileOf("<i>.mp3", "Notes")), /^“<i>.mp3” is not sound/);
  assert.match(await noticeAfter(fileOf("film.mp4", soundSample("video.mp4"))), /^0:0[23] of English/);
});

test("a visitor who only chats is sent nothing for speech, and one who transcribes can do so offline", async (t) => {
  const mounts = {
    "/site": join(import.meta.dirname, "../../www/dist"),
    "/whisper": await folderFor(t, scriptedWhisper()),
  };
  const host = await startServer({ mounts, isolated: false });
  const closeHost = () => (host.closed ??= host.close());
  t.after(closeHost);
  const page = await open(t, `${host.url}/site/`, { serviceWorkers: "allow" });
  const keptForSpeech = () =>
    page.evaluate(async () => {
      await navigator.serviceWorker.ready;
      const requests = await (await caches.open((await caches.keys())[0])).keys();
      return requests.filter(({ url }) => /speech\.js|weft-audio/.test(url)).length;
    });
  await loadTiny(page);
  assert.equal(await keptForSpeech(), 0);

  await page.getByRole("link", { name: "Transcribe" }).click();
  assert.equal(await tryAddress(page, "/whisper/"), "");
  while ((await keptForSpeech()) < 2);
  await closeHost();
  await page.context().setOffline(true);
  await page.reload();
  assert.equal(await tryAddress(page, "/whisper/"), "");
  await page.setInputFiles("[name=recording]", SPEECH);
  await outcome(page);
  assert.deepEqual(await cues(page), [" Hello world."]);
});

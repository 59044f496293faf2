// The pictures that only a browser has: canvases, bitmaps, video frames, addresses and further formats.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { test } from "node:test";
import { openSite } from "../support/browser/gpu-site.mjs";
import { serveFor } from "../support/downloads/mock-hub.mjs";
import { projector, textModel } from "../support/models/vision/index.mjs";

const SAMPLES = new URL("../samples/pictures/", import.meta.url);
const site = await openSite({ "/samples": fileURLToPath(SAMPLES) });
const page = await site.page();
const model = await page.load(await site.publish(textModel("smolvlm")), "cpu", {
  images: await site.publish(projector("smolvlm")),
});

/** Runs in the page: a digest of what the model makes of a part, or the error. */
await page.run(
  ({ model, codeOf }) => {
    window.seen = async (part) => {
      const reply = model.chat.completions.create({
        messages: [{ role: "user", content: [part] }],
        max_tokens: 1,
        temperature: 0,
        logprobs: true,
      });
      return reply.then(
        ({ choices }) => choices[0].logprobs.content[0].logprob,
        () => codeOf(reply),
      );
    };
    window.seenIn = (image) => window.seen({ type: "image", image });
    window.seenAt = (url) => window.seen({ type: "image_url", image_url: { url } });
    window.sample = async (name) => (await fetch(`/samples/${name}`)).blob();
  },
  { model },
);

test("whatever a browser can draw gives the same as its file, as it is at the call", async () => {
  const { expected, other, ...all } = await page.run(async () => {
    const [{ seenIn, sample }, name] = [window, "photo.jpg.pillow.png"];
    const [file, element] = [await sample(name), Object.assign(new Image(), { src: `/samples/${name}` })];
    const [bitmap] = await Promise.all([createImageBitmap(file), element.decode()]);
    const drawn = (canvas) => (canvas.getContext("2d").drawImage(bitmap, 0, 0), canvas);
    const canvas = drawn(Object.assign(document.createElement("canvas"), { width: 19, height: 13 }));
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    const pending = {
      expected: seenIn(file),
      other: seenIn(await sample("grey.png")),
      ...{ bitmap: seenIn(bitmap), element: seenIn(element), canvas: seenIn(canvas), frame: seenIn(frame) },
      offscreen: seenIn(drawn(new OffscreenCanvas(19, 13))),
      pixels: seenIn(canvas.getContext("2d").getImageData(0, 0, 19, 13)),
    };
    canvas.getContext("2d").fillRect(0, 0, 9, 9);
    [frame, bitmap].forEach((one) => one.close());
    return Object.fromEntries(await Promise.all(Object.entries(pending).map(async ([key, one]) => [key, await one])));
  });
  assert.ok(typeof expected === "number" && expected !== other);
  for (const [kind, seen] of Object.entries(all)) assert.equal(seen, expected, kind);
});

test("an element is upright and on white, and a format that only the browser knows is read by it", async () => {
  const pairs = await page.run(async () => {
    const { seenIn, sample } = window;
    const element = Object.assign(new Image(), { src: "/samples/turned.png" });
    await element.decode();
    const white = { data: new Uint8Array(6).fill(255), width: 3, height: 2 };
    const clear = new OffscreenCanvas(3, 2).getContext("2d").canvas;
    const icon = new Blob([
      Uint8Array.of(0, 0, 1, 0, 1, 0, 19, 13, 0, 0, 1, 0, 32, 0, 0, 0, 0, 0, 22, 0, 0, 0),
      await sample("photo.jpg.pillow.png"),
    ]);
    const pairs = [
      [element, await sample("turned.png")],
      [clear, white],
      [icon, await sample("photo.jpg")],
    ];
    return Promise.all(pairs.map((pair) => Promise.all(pair.map(seenIn))));
  });
  for (const [actual, expected] of pairs) assert.ok(typeof expected === "number" && actual === expected, `${actual}`);
});

test("a blob: or http: URL is fetched, without a referrer", async (t) => {
  const referrers = [];
  const address = await serveFor(t, ({ url, headers }, response) => {
    referrers.push(headers.referer);
    if (url !== "/closed") response.setHeader("access-control-allow-origin", "*");
    response.writeHead(url === "/missing" ? 404 : 200).end(readFileSync(new URL("photo.jpg", SAMPLES)));
  });
  const [expected, ofBlob, ofServer, ...refusals] = await page.run(
    async ({ address }) => {
      const file = await window.sample("photo.jpg");
      const urls = [
        URL.createObjectURL(file),
        `${address}/photo`,
        `${address}/missing`,
        `${address}/closed`,
        "photo.jpg",
      ];
      return Promise.all([window.seenIn(file), ...urls.map(window.seenAt)]);
    },
    { address },
  );
  assert.deepEqual([ofBlob, ofServer, referrers], [expected, expected, [undefined, undefined, undefined]]);
  assert.match(
    refusals.join("\n"),
    /^download-failed: .*404\ndownload-failed: .*cannot fetch.*\ninvalid-argument: .*must start with/,
  );
});

test("a URL that never answers holds up neither an abort nor the model's disposal", async (t) => {
  const url = await serveFor(t, () => {});
  const own = await page.load(await site.publish(textModel("smolvlm")), "cpu", {
    images: await site.publish(projector("smolvlm")),
  });
  const outcomes = await page.run(
    async ({ model, url, codeOf }) => {
      const request = { messages: [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }] };
      const waiting = codeOf(model.chat.completions.create(request));
      const init = { method: "POST", body: JSON.stringify(request), signal: AbortSignal.timeout(50) };
      const aborted = await model.fetch("/apply-template", init).catch(({ name }) => name);
      await model.dispose();
      return [aborted, await waiting];
    },
    { model: own, url },
  );
  assert.match(outcomes.join(), /^TimeoutError,disposed: /);
});

test("what has no pixels to give is a typed error", async () => {
  const refusals = await page.run(async () => {
    const closed = await createImageBitmap(await window.sample("photo.jpg"));
    closed.close();
    const all = [closed, new Image(), document.createElement("video"), new OffscreenCanvas(0, 0), document.body];
    return Promise.all([...all, new Blob(["Notes"])].map(window.seenIn));
  });
  assert.match(refusals.pop(), /^unsupported: .*no JPEG/);
  for (const refusal of refusals) assert.match(refusal, /^invalid-argument: messages\[0\]\.content\[0\]/);
});

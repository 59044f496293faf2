// Files and pixels as people have them, against what Pillow makes of them, and those that must be refused.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { weftError } from "../support/assertions.mjs";
import { user } from "../support/chat.mjs";
import { serveFor } from "../support/downloads/mock-hub.mjs";
import { seerFiles } from "../support/models/vision/index.mjs";
import { asks, dataUrl, painted, picturePart, png, replyTo, rowAfter, urlPart } from "../support/pictures.mjs";
import { seeded } from "../support/random.mjs";
import { loadFor } from "../support/scoped.mjs";

const model = await loadModel(seerFiles("smolvlm"), { images: true, threads: 1 });
after(() => model.dispose());

/** `tests/reference/record/picture-files.py` has made them. Each has Pillow's pixels beside it, upright and on white. */
const SAMPLES = new URL("../samples/pictures/", import.meta.url);
const sample = (name) => readFileSync(new URL(name, SAMPLES));
const FILES = readdirSync(SAMPLES).filter((name) => !name.endsWith(".pillow.png"));
const rowOf = (...bytes) => rowAfter(model, new Blob(bytes));

test("each kind of file gives Pillow's pixels", async () => {
  assert.ok(FILES.length > 20);
  for (const name of FILES)
    assert.deepEqual(await rowOf(sample(name)), await rowOf(sample(`${name}.pillow.png`)), name);
});

test("raw pixels give the same as their file, and are taken as they are at the call", async () => {
  const { data, ...size } = painted(50, 40);
  const channels = (count) => new Uint8ClampedArray(count * 50 * 40).map((_, at) => data[at % data.length]);
  for (const count of [1, 3, 4]) {
    const pixels = { data: channels(count), ...size };
    const [file, row] = [png(pixels), rowAfter(model, pixels)];
    pixels.data.fill(0);
    assert.deepEqual(await row, await rowOf(file));
  }
  assert.notDeepEqual(await rowAfter(model, { data, width: 40, height: 50 }), await rowAfter(model, { data, ...size }));
});

test("a data: URL may have any type, white space and no padding", async () => {
  const file = png(painted(20, 21));
  const [expected, base64] = [await replyTo(model, [asks(picturePart(new Blob([file])))]), file.toString("base64")];
  const escaped = Array.from(file, (byte) => `%${byte.toString(16).padStart(2, "0")}`).join("");
  for (const url of [
    dataUrl(file),
    `data:image/jpeg;base64,${base64.replace(/=+$/, "")}`,
    ` DATA:;charset=utf-8;base64,${base64.replace(/.{76}/g, "$&\r\n")}\n`,
    `data:image/png,${escaped}`,
  ]) {
    assert.deepEqual((await replyTo(model, [asks(urlPart(url))])).tokens, expected.tokens);
  }
});

test("in Node, no path or address in a message is opened", async (t) => {
  let requests = 0;
  const address = await serveFor(t, (_, response) => (requests++, response.end(sample("photo.jpg"))));
  const file = new URL("photo.jpg", SAMPLES);
  for (const url of [
    `${address}/photo.jpg`,
    file.href,
    file.pathname,
    URL.createObjectURL(new Blob([sample("photo.jpg")])),
  ]) {
    await assert.rejects(replyTo(model, [asks(urlPart(url))]), weftError("unsupported", /content\[0\].*data: URL/));
    await assert.rejects(model.encodeImage(url), weftError("invalid-argument", /must be a Blob/));
  }
  assert.equal(requests, 0);
});

test("what is no whole picture is refused with its cause, and the model goes on", async () => {
  const expected = await rowOf(sample("photo.jpg"));
  const cut = (name) => [new Blob([sample(name).subarray(0, -60)]), "invalid-argument", /damaged or cut short/];
  const claiming = (width, height) => new Blob([png({ data: new Uint8Array(0), width, height })]);
  for (const [image, code, cause] of [
    ...["photo.jpg", "progressive.jpg", "thumbnail.jpg", "rgba.png", "lossy.webp"].map(cut),
    [new Blob([]), "invalid-argument", /empty/],
    [new Blob(["<!doctype html><title>Not found"]), "unsupported", /no JPEG, PNG.*<!doctype html>/],
    [new Blob(["\0\0\0\x18ftypheic\0\0\0\0mif1heic"]), "unsupported", /heic/],
    [claiming(20_000, 20_000), "invalid-argument", /20000 × 20000 pixels; the limits/],
    [claiming(70_000, 1), "invalid-argument", /70000 × 1 pixels; the limits/],
    [new Blob(Array(257).fill(new Blob([new Uint8Array(1 << 20)]))), "invalid-argument", /256 MiB/],
    [{ data: new Uint8Array(8), width: 2, height: 2 }, "invalid-argument", /8 bytes/],
    [{ data: new Float32Array(4), width: 2, height: 2 }, "invalid-argument", /Uint8Array/],
    [{ data: new Uint8Array(0), width: 0, height: 2 }, "invalid-argument", /width/],
    [sample("photo.jpg"), "invalid-argument", /must be a Blob/],
    [{ [Symbol.toStringTag]: "Canvas" }, "invalid-argument", /must be a Blob/],
    [null, "invalid-argument", /must be a Blob/],
  ]) {
    await assert.rejects(model.encodeImage(image), weftError(code, cause));
    await assert.rejects(
      replyTo(model, [user("Hi"), asks(picturePart(image))]),
      weftError(code, /messages\[1\]\.content\[0\]/, cause),
    );
  }
  await assert.rejects(
    replyTo(model, [asks(urlPart("data:image/png;base64,?"))]),
    weftError("invalid-argument", /base64/),
  );
  await assert.rejects(model.encodeImage(painted(2, 2), { detail: "max" }), weftError("invalid-argument", /detail/));
  assert.deepEqual(await rowOf(sample("photo.jpg")), expected);
});

test("a file with seeded damage is a picture or a typed error", async () => {
  const random = seeded(1);
  for (let run = 0; run < 300; run++) {
    const file = sample(random.pick(FILES));
    for (let count = 1 + random.int(3); count > 0; count--)
      file[random.int(random.pick([64, file.length]))] = random.int(256);
    const outcome = await model.encodeImage(new Blob([file]), { detail: "low" }).then(
      () => "picture",
      ({ code }) => code,
    );
    assert.match(outcome, /^(picture|invalid-argument|unsupported)$/, `run ${run}`);
  }
});

test("each family takes the thinnest and the smallest pictures, or names its limit", async (t) => {
  for (const name of ["smolvlm", "gemma3", "gemma4", "lfm2", "qwen35"]) {
    const model = await loadFor(t, seerFiles(name), { images: true });
    for (const [width, height] of [
      [1, 1],
      [190, 1],
      [3, 500],
      [1, 4000],
    ]) {
      const row = rowAfter(model, painted(width, height), "auto");
      if (name === "qwen35" && height === 4000) await assert.rejects(row, weftError("invalid-argument", /200 times/));
      // Its tiny table of positions ends far earlier than a real one.
      else if (name === "gemma4" && width !== height)
        await assert.rejects(row, weftError("invalid-argument", /256 patches/));
      else assert.ok((await row).every(Number.isFinite));
    }
  }
});

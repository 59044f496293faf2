// What only a browser gives the Prompt API: its own exceptions and events, and pictures that it draws.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { startServer } from "../../scripts/server.mjs";
import { launchChromium } from "../support/browser/chromium.mjs";
import { ROOT } from "../support/commands.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { painted, png } from "../support/pictures.mjs";
import { folderFor } from "../support/scoped.mjs";

test("in Chromium, every form of a picture gives one answer, and another origin's is refused", async (t) => {
  const models = ggufPair("gemma3");
  const site = await folderFor(t, { ...models, "index.html": "", "cloth.png": png(painted(60, 40)) });
  const server = await startServer({ mounts: { "/": site, "/weft": join(ROOT, "pkg/dist") }, isolated: false });
  const browser = await launchChromium();
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await browser.newPage();
  await page.goto(server.url);

  const { answers, ...rest } = await page.evaluate(async (names) => {
    const { createLanguageModel } = await import("/weft/prompt-api.js");
    const read = async (name) => new File([await (await fetch(name)).blob()], name);
    const LanguageModel = createLanguageModel(await Promise.all(names.map(read)), { images: true });
    let event;
    const monitor = (target) => (target.ondownloadprogress = (last) => (event = last));
    const session = await LanguageModel.create({ topK: 1, expectedInputs: [{ type: "image" }], monitor });
    const options = { responseConstraint: /[A-Z]{20}/ };
    async function ask(make) {
      const clone = await session.clone();
      return clone.prompt([{ role: "user", content: [{ type: "image", value: make() }] }], options);
    }
    const loading = (src) => () => Object.assign(new Image(), { src });
    const [file, canvas] = [await read("cloth.png"), new OffscreenCanvas(60, 40).getContext("2d")];
    const blank = await ask(() => canvas.canvas);
    canvas.drawImage(await createImageBitmap(file), 0, 0);
    const forms = [() => file, loading("cloth.png?1"), () => canvas.canvas, () => canvas.getImageData(0, 0, 60, 40)];
    const tooLong = await session.prompt("X".repeat(session.contextWindow)).catch((error) => error);
    return {
      answers: [blank, ...(await Promise.all(forms.map(ask)))],
      foreign: await ask(loading(`//localhost:${location.port}/cloth.png`)).catch(({ name }) => name),
      isQuota: tooLong instanceof QuotaExceededError && tooLong.requested > tooLong.quota,
      isProgress: event instanceof ProgressEvent && event.loaded === 1,
    };
  }, Object.keys(models));
  assert.deepEqual(rest, { foreign: "SecurityError", isQuota: true, isProgress: true });
  assert.deepEqual([new Set(answers.slice(1)).size, answers[0] === answers[1]], [1, false]);
});

// Choosing, loading, storing and deleting models, and the site without a network.

import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { startServer } from "../../scripts/server.mjs";
import { ask, replies } from "../support/browser/chat-page.mjs";
import {
  answering,
  dropFile,
  focused,
  loadOutcome,
  notice,
  openChooser,
  press,
  startAddress,
  tinyUpload,
  tryAddress,
  tryFile,
  until,
  useSite,
} from "../support/browser/site.mjs";
import { fileServer, largeGguf } from "../support/downloads/cache.mjs";
import { inFolder } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor } from "../support/scoped.mjs";
import { parrot, serve } from "./parrot.mjs";

const open = useSite();
const current = (page) => page.textContent(".current strong");

const ACTIVITY = "#model > .activity";

/** Stands in for the hub, with the same GGUF files in every repo. Returns the repos that were listed. */
async function routeHub(page, { buffer }) {
  const repos = [];
  await page.route("**/hub/**", (route) => {
    const [, repo] = /api\/models\/(.*)\/tree/.exec(route.request().url()) ?? [];
    if (!repo) return route.fulfill({ body: buffer });
    repos.push(repo);
    const paths = ["m-Q4_K_M.gguf", "m-Q8_0.gguf"];
    return route.fulfill({ json: paths.map((path) => ({ type: "file", path, size: buffer.length })) });
  });
  return repos;
}

test("a model can be checked before it downloads, and its facts stand beside its progress", async (t) => {
  const [page, server] = [await open(t, "/"), await fileServer(t, largeGguf(), { holdAt: 9 << 20 })];
  const dialog = await openChooser(page);
  await dialog.locator("[name=address]").fill(server.url);
  await press(dialog, "Check");
  await loadOutcome(page);
  const facts = "llama language model, 28M parameters in Q8_0 · 29 MB to download · 37 MB of memory";
  assert.deepEqual(await notice(page, ACTIVITY), {
    text: `model.gguf: ${facts}.`,
    steps: ["Load it", "Choose another model"],
  });
  assert.equal(await current(page), "Choose a model");
  await press(page, "Load it");
  assert.equal(await page.textContent(`${ACTIVITY} .facts`), facts);
  server.release();
  assert.equal(await loadOutcome(page), "");
});

test("a model that will not fit is loaded only on request", async (t) => {
  const page = await open(t, "/");
  const file = tinyUpload({ width: 256, layers: 5, keyHeads: 4 });
  assert.match(
    await tryFile(page, file, { backend: "cpu", contextSize: 1 << 20 }),
    /may run out of memory: .* 5\.5\d GB, and a browser gives a model 4\.29 GB/,
  );
  await page.evaluate(() => Object.defineProperty(navigator, "deviceMemory", { value: 0.01 }));
  assert.match(
    await tryFile(page, file, { contextSize: 64 }),
    /is too large: its weights take 13 MB, and this device has about 0\.01 GB/,
  );
  assert.equal(await current(page), "Choose a model");
  await press(page, "Load it anyway");
  await until(page, ".current.on");
});

test("hub models load by a card or by what people paste, are listed as stored, and are deleted on a yes", async (t) => {
  const page = await open(t, "/");
  const repos = await routeHub(page, tinyUpload());
  const card = page.locator("#recommended .model-card").first();
  assert.match(await card.textContent(), /^LFM2\.5 350M229 MB/);
  await card.click();
  assert.equal(await loadOutcome(page), "");
  assert.equal(await current(page), "LFM2.5 350M, F32");

  for (const pasted of [" a/one:Q4_K_M ", "https://huggingface.co/a/two/tree/main", "hf.co/a/three/blob/main/m.gguf"]) {
    assert.equal(await tryAddress(page, pasted), "");
  }
  assert.deepEqual([...new Set(repos)], ["LiquidAI/LFM2.5-350M-GGUF", "a/one", "a/two", "a/three"]);

  const dialog = await openChooser(page);
  const names = async () => (await dialog.locator(".stored .row span").allTextContents()).sort();
  assert.deepEqual(await names(), ["LFM2.5 350M", "m.gguf", "one:Q4_K_M", "two"]);
  assert.equal(await dialog.locator(".badge").first().textContent(), "Stored");
  assert.match(await answering(page, false, () => press(dialog, "Delete two")), /^Delete “two”.* download 3\d\d kB/);
  await answering(page, true, () => press(dialog, "Delete LFM2.5 350M"));
  await dialog.locator(".stored li").nth(3).waitFor({ state: "detached" });
  assert.deepEqual(await names(), ["m.gguf", "one:Q4_K_M", "two"]);
  assert.equal(await dialog.locator(".badge").first().textContent(), "229 MB");
  assert.notEqual(await focused(page), "nothing");
  await dialog.locator("[name=file]").dispatchEvent("cancel");
  assert.ok(await dialog.isVisible(), "leaving the browser's file chooser does not close the dialog");
  await page.keyboard.press("Escape");

  for (const pasted of ["a/four:Q5_K_S", "hf.co/a/four:Q5_K_S"]) {
    await tryAddress(page, pasted);
    assert.deepEqual(await notice(page, ACTIVITY), {
      text: "This model does not come as “Q5_K_S”. Choose one of its files.",
      steps: ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "Choose another model"],
    });
  }
  await press(page, "m-Q8_0.gguf");
  assert.equal(await loadOutcome(page), "");
  assert.equal(await current(page), "m-Q8_0.gguf, F32");
});

test("a cancelled download says what was kept and resumes; failures get advice, and spare the model", async (t) => {
  const page = await open(t, "/");
  const good = tinyUpload();
  assert.equal(await tryFile(page, good), "");
  const [worker] = page.workers();

  await page.route("**/hub/**", (route) => route.fulfill({ status: 401 }));
  assert.match(await tryAddress(page, "missing.gguf"), /^There is no such model\. .*404/);
  assert.match(await tryAddress(page, "owner/gated"), /needs a sign-in.*401/);
  assert.match(await tryAddress(page, "hf:nonsense"), /^That is not a model's name/);
  assert.match(await tryFile(page, { ...good, buffer: Buffer.from("A letter, and no model.") }), /not a GGUF file/);
  assert.match(await tryFile(page, { ...good, buffer: good.buffer.subarray(0, -100) }), /not a whole.*truncated/);
  assert.match(await tryFile(page, good, { threads: 0 }), /^“Threads” must be a whole number from 1 to 64, and is 0/);
  assert.equal(await current(page), "tiny.gguf, F32");
  assert.ok(page.workers().includes(worker));

  const server = await fileServer(t, largeGguf(), { holdAt: 10 << 20 });
  await startAddress(page, server.url);
  await page.getByText(/^10 MB of 2\d MB · \d+ s left$/).waitFor();
  await press(page, "Cancel");
  assert.equal(await loadOutcome(page), "");
  const { text, steps } = await notice(page, ACTIVITY);
  assert.match(text, /^model\.gguf was not loaded\. (8|9|10) MB of its 2\d MB are kept on this device/);
  assert.deepEqual(steps, ["Resume", "Delete what was kept"]);
  assert.match(await page.textContent(".stored li"), /MB of 2\d MB, unfinished/);
  assert.notEqual(await focused(page), "nothing");
  server.release();
  const ended = once(worker, "close");
  await press(page, "Resume");
  assert.equal(await loadOutcome(page), "");
  assert.ok(server.starts.some((start) => start >= 8 << 20));
  await ended;

  const name = "<img src=x><b>bold.gguf";
  await dropFile(page, "#message", { ...good, name });
  await page.locator(".current", { hasText: `${name}, F32` }).waitFor();
});

test("WebGPU is not offered without an adapter, and a load that fails on it does not spoil the next", async (t) => {
  const page = await open(t, "/");
  await page.evaluate(() => void (navigator.gpu.requestAdapter = async () => window.adapter ?? null));
  const good = tinyUpload();
  await tryFile(page, good);
  assert.doesNotMatch(
    await (await openChooser(page)).locator(":is(button, option)").allTextContents().then(String),
    /WebGPU/,
  );
  await page.keyboard.press("Escape");

  // The page now finds an adapter, and the model's worker still finds none.
  await page.evaluate(() => (window.adapter = {}));
  await press(await openChooser(page), "Use WebGPU");
  assert.match(await loadOutcome(page), /^That model cannot be run on this device's GPU/);
  assert.equal(await tryFile(page, good), "");

  assert.match(await tryFile(page, good, { backend: "webgpu" }), /GPU/);
  assert.equal(await page.inputValue("[name=backend]"), "auto");
  await press(page, "Load with the default options");
  assert.equal(await loadOutcome(page), "");
});

/** Serves a chat page whose package cannot list the stored models for as long as `sessionStorage.unreadable` is set. */
async function routeFaultyList(page) {
  const real = JSON.stringify(join(import.meta.dirname, "../../pkg/dist/browser.js"));
  const contents = `
    import { modelCache as cache, WeftError } from ${real};
    export * from ${real};
    const refuse = () => Promise.reject(new WeftError("invalid-state", "cannot read the store"));
    export const modelCache = { ...cache, list: () => (sessionStorage.unreadable ? refuse() : cache.list()) };`;
  function setup(plugin) {
    plugin.onResolve({ filter: /^weft-llm$/ }, ({ path }) => ({ path, namespace: "faulty" }));
    plugin.onLoad({ filter: /./, namespace: "faulty" }, () => ({ contents, resolveDir: import.meta.dirname }));
  }
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, "../../www/src/chat/main.tsx")],
    plugins: [{ name: "faulty", setup }],
    bundle: true,
    format: "esm",
    write: false,
  });
  await page.route("**/chat.js", (route) =>
    route.fulfill({ contentType: "text/javascript", body: outputFiles[0].text }),
  );
}

test("the last model is not forgotten after a failed load, a crash or an unreadable list", async (t) => {
  const page = await open(t, "/");
  await serve(page, parrot(["Yes."]));
  await tryAddress(page, "parrot.gguf");
  async function assertComesBack() {
    await page.reload();
    await until(page, ".current.on");
  }

  await page.route("**/*.wasm", (route) => route.abort());
  await page.reload();
  assert.deepEqual((await notice(page, ACTIVITY)).steps, ["Try again", "Choose another model"]);
  await page.unroute("**/*.wasm");
  await assertComesBack();

  // A tab that crashes gets no further in its load, and is not told that it ends.
  await page.addInitScript(() => {
    if (!sessionStorage.crashes) return;
    delete sessionStorage.crashes;
    window.gate.isShut = () => true;
    addEventListener("pagehide", (event) => event.stopImmediatePropagation());
  });
  await page.evaluate(() => (sessionStorage.crashes = "yes"));
  await page.reload();
  await page.getByText("Loading parrot.gguf").waitFor();
  await page.reload();
  assert.match((await notice(page, ACTIVITY)).text, /parrot\.gguf, may have made this tab crash/);
  await assertComesBack();

  await routeFaultyList(page);
  await page.evaluate(() => (sessionStorage.unreadable = "yes"));
  await page.reload();
  assert.match(
    (await notice(page, ACTIVITY)).text,
    /parrot\.gguf, was not loaded, as the stored models cannot be read/,
  );
  const dialog = await openChooser(page);
  assert.match(await dialog.locator(".stored [role=alert]").textContent(), /^The stored models cannot be read/);
  assert.doesNotMatch(await dialog.textContent(), /Nothing yet/);
  await page.evaluate(() => delete sessionStorage.unreadable);
  await press(dialog, "Try again");
  await dialog.locator(".stored li").waitFor();
  await assertComesBack();
});

async function drop(page, ...paths) {
  const devtools = await page.context().newCDPSession(page);
  const data = { items: [], files: paths, dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await devtools.send("Input.dispatchDragEvent", { type, x: 600, y: 200, data });
  }
}

test("a folder's own checkpoint loads when it is opened or dropped, and of two models neither does", async (t) => {
  const page = await open(t, "/");
  // The leftover checkpoint's shards are cut short, so a load that touches them fails.
  const leftover = checkpointOf(tinyModel(), { shards: 2 });
  for (const name in leftover) if (name.endsWith(".safetensors")) leftover[name] = "cut";
  const run = { ...checkpointOf(tinyModel()), ...inFolder("checkpoint-500", leftover) };
  const root = await folderFor(t, { ...inFolder("opened", run), ...inFolder("dropped", run) });
  const [opened, dropped] = ["opened", "dropped"].map((name) => join(root, name));

  await (await openChooser(page, { quantize: "q4_0" })).locator("[name=folder]").setInputFiles(opened);
  assert.equal(await loadOutcome(page), "");
  assert.equal(await current(page), "opened, Q4_0");
  await drop(page, dropped);
  await page.locator(".current", { hasText: "dropped" }).waitFor();

  for (const paths of [[root], [opened, dropped]]) {
    await drop(page, ...paths);
    assert.match(
      await page.textContent("#model .activity [role=alert]:not(:empty)"),
      /dropped.*opened|opened.*dropped/,
    );
    await page.getByRole("button", { name: "Dismiss" }).click();
  }
});

test("after one visit to a plain host, the site works without it, with its model, its chats and threads", async (t) => {
  const folder = await folderFor(t, { "parrot.gguf": parrot(["Still", " here."]).buffer });
  const mounts = { "/site": join(import.meta.dirname, "../../www/dist"), "/models": folder };
  const host = await startServer({ mounts, isolated: false });
  const closeHost = () => (host.closed ??= host.close());
  t.after(closeHost);
  const page = await open(t, `${host.url}/site/`, { serviceWorkers: "allow" });
  assert.equal(await tryAddress(page, "/models/parrot.gguf", { threads: 2 }), "");
  assert.match(await page.textContent(".current small"), /\b1 thread/);
  assert.equal(await ask(page, "Hello?"), "");
  await page.evaluate(() => navigator.serviceWorker.ready);

  await closeHost();
  await page.context().setOffline(true);
  await page.reload();
  assert.equal(await loadOutcome(page), "");
  assert.match(await page.textContent(".current small"), /\b2 threads/);
  assert.equal(await ask(page, "And now?"), "");
  assert.deepEqual(await replies(page), ["Still here.", "Still here."]);
  assert.match(await tryAddress(page, "/models/other.gguf"), /^You are offline|^The download failed/);

  await page.getByRole("link", { name: "Explorer" }).click();
  await (await openChooser(page)).locator(".stored .row").click();
  await page.locator(".token").first().waitFor();
});

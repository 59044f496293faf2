// The apps in examples/, each built from the tarball and used in Chromium with its real model.
/* global chrome */

import assert from "node:assert/strict";
import { cp, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { chromiumPath } from "../support/browser/chromium.mjs";
import { hold, passUntil, press, release, until, useSite } from "../support/browser/site.mjs";
import { pack, ROOT, run, start } from "../support/commands.mjs";
import { folderFor } from "../support/scoped.mjs";
import { startHub } from "./hub.mjs";

const APPS = ["react-chat", "document-search", "extension"];

const hub = await startHub();
after(hub.close);
const open = useSite({ args: hub.args });

// The apps come out of the tarball, and lie beside one node_modules.
const project = await folderFor({ after });
await cp(join(import.meta.dirname, "apps"), project, { recursive: true });
const tarball = await pack(project);
await run(project, "npm", "install", "--no-save", "--ignore-scripts", tarball);
await cp(join(project, "node_modules/weft-llm/examples"), project, { recursive: true });
const VITE = join(project, "node_modules/.bin/vite");

const build = (app) => run(join(project, app), "npm", "run", "build");

/** With two cores, a model has its worker and, on an isolated page, one more for the second thread. */
const WORKERS_OF_A_MODEL = 2;
const twoCores = () => Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 });

/** `command` is Vite's. The hub is down at first. */
async function openApp(t, app, command) {
  const vite = start(VITE, [command, "--host", "127.0.0.1"], { cwd: join(project, app) });
  const page = await open(t, "about:blank");
  t.after(vite.stop);
  await page.addInitScript(twoCores);
  Object.assign(hub, { requests: [], isDown: true });
  await page.goto(await vite.until(() => vite.printed.stdout.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/)?.[0]));
  return page;
}

const downloadsOfWeights = () => hub.requests.filter((path) => path.endsWith(".safetensors")).length;

test("the apps depend on the tarball by its name, and otherwise on what is pinned here", async () => {
  const read = async (folder) => JSON.parse(await readFile(join(project, folder, "package.json")));
  const apps = await Promise.all(APPS.map(read));
  const pinned = { ...(await read(".")).dependencies, "weft-llm": `file:../../${basename(tarball)}` };
  const wanted = apps.flatMap((app) => Object.entries({ ...app.dependencies, ...app.devDependencies }));
  assert.deepEqual(new Set(wanted.map(String)), new Set(Object.entries(pinned).map(String)));
});

test("what installing and building an app leaves behind stays out of the tarball", async (t) => {
  const litter = ["node_modules/a/index.js", "dist/index.html", "package-lock.json"];
  const files = ["main.js", ...litter].map((name) => [`examples/app/${name}`, ""]);
  const folder = await folderFor(t, Object.fromEntries(files));
  for (const name of ["package.json", "examples/.gitignore"]) await cp(join(ROOT, name), join(folder, name));
  const { stdout } = await run(folder, "npm", "pack", "--dry-run", "--json", "--ignore-scripts", "--script-shell=true");
  const packed = JSON.parse(stdout)[0].files.map(({ path }) => path);
  assert.deepEqual(packed, ["examples/app/main.js", "package.json"]);
});

test("the React chat", async (t) => {
  await build("react-chat");
  // StrictMode runs effects twice only in development.
  const page = await openApp(t, "react-chat", "dev");
  const replies = page.locator(".assistant");
  const button = (name) => page.getByRole("button", { name });
  const alerts = () => page.getByRole("alert").allTextContents();
  const filler = (tokens) => `${"The grass is green. ".repeat(tokens / 5)}\n\n`;

  async function send(text) {
    await page.getByLabel("Message").fill(text);
    await press(page, "Send");
  }

  async function ask(text) {
    await send(text);
    await button("Send").waitFor();
    assert.deepEqual(await alerts(), []);
    return replies.last().textContent();
  }

  await t.test("shows why the load failed, and its progress when it tries again", async () => {
    assert.match(await page.getByRole("alert").textContent(), /503/);
    let resume;
    Object.assign(hub, { isDown: false, stall: new Promise((resolve) => (resume = resolve)) });
    await press(page, "Try again");
    await page.waitForFunction(() => document.querySelector("progress")?.value > 0.01);
    assert.ok((await page.locator("progress").evaluate(({ value }) => value)) < 0.1);
    resume();
    await page.locator("progress").waitFor({ state: "detached" });
  });

  await t.test("answers, with one model from one download", async () => {
    // So far, the loads that mounting starts have only failed.
    const started = [];
    page.on("worker", (worker) => started.push(worker));
    await page.reload();
    assert.match(await ask("What is the capital of France?"), /Paris/);
    assert.equal(started.length, WORKERS_OF_A_MODEL);
    assert.equal(downloadsOfWeights(), 1);
  });

  await t.test("streams, stops and goes on", async () => {
    // While the worker's messages are held, only Stop can end the reply.
    await hold(page);
    await send("Tell me a long story.");
    await passUntil(page, ".assistant:nth-child(4):not(:empty)");
    await press(page, "Stop");
    await button("Send").waitFor();
    const beginning = await replies.last().textContent();
    await release(page);
    assert.match(await ask("What is the capital of Italy?"), /Rome/);
    assert.equal(await replies.nth(1).textContent(), beginning);
  });

  await t.test("stops before a reply has begun, and goes on", async () => {
    await hold(page);
    await send("Hello.");
    await press(page, "Stop");
    await button("Send").waitFor();
    await release(page);
    assert.match(await ask("What is the capital of Germany?"), /Berlin/);
  });

  await t.test("refuses a message that is longer than the context, and goes on", async () => {
    await send(filler(2500));
    assert.match(await page.getByRole("alert").textContent(), /the context holds 2048/);
    assert.match(await ask("What is the capital of Spain?"), /Madrid/);
  });

  await t.test("goes on when the chat has outgrown the context", async () => {
    await ask(`${filler(1050)}What is the capital of Egypt?`);
    assert.match(await ask(`${filler(1050)}What is the capital of Japan?`), /Tokyo/);
  });
});

test("the document search", async (t) => {
  await build("document-search");
  const page = await openApp(t, "document-search", "preview");
  const MARKUP = "<b>Bold</b> text and <img src=x> pictures are written with tags.";
  const FILES = {
    "garden.md": `# Garden\n\n${"Roses want sun and a rich soil. Prune them in early spring.\n\n".repeat(40)}Slugs eat lettuce at night, and a copper ring keeps them away.`,
    "money.txt": "The central bank raised interest rates again, so mortgages cost more.",
    "html.md": MARKUP,
    "empty.txt": "",
  };

  async function settled() {
    await until(page, "fieldset:enabled");
    return page.getByRole("status").textContent();
  }

  async function choose(files) {
    const chosen = Object.entries(files).map(([name, text]) => ({
      name,
      mimeType: "text/plain",
      buffer: Buffer.from(text),
    }));
    await page.getByLabel("files").setInputFiles(chosen);
    return settled();
  }

  async function best(question) {
    await page.getByLabel("Question").fill(question);
    await press(page, "Search");
    await settled();
    return page.locator("li:first-child > *").allTextContents();
  }

  await t.test("shows why the load failed, and tries again", async () => {
    assert.match(await choose(FILES), /503/);
    // A browser sends no event for the files that are chosen already.
    assert.equal(await page.getByLabel("files").inputValue(), "");
    hub.isDown = false;
    assert.match(await choose(FILES), /^Ready to search garden.md, money.txt/);
    assert.equal(page.workers().length, WORKERS_OF_A_MODEL);
  });

  await t.test("finds passages by their meaning, also at the end of a long file", async () => {
    assert.deepEqual(await best("Why is my home loan so expensive?"), ["money.txt", FILES["money.txt"]]);
    const [name, passage] = await best("How do I protect vegetables from snails?");
    assert.equal(name, "garden.md");
    assert.match(passage, /copper ring/);
    assert.doesNotMatch(passage, /# Garden/);
  });

  await t.test("shows markup as text", async () => {
    assert.deepEqual(await best("How is a web page formatted?"), ["html.md", MARKUP]);
  });

  await t.test("forgets the files when others are chosen, and keeps the model", async () => {
    await choose({ "cat.txt": "A cat sleeps." });
    assert.deepEqual(await best("Why is my home loan so expensive?"), ["cat.txt", "A cat sleeps."]);
    assert.equal(page.workers().length, WORKERS_OF_A_MODEL);
  });
});

test("the extension", async (t) => {
  await build("extension");
  const context = await chromium.launchPersistentContext("", {
    executablePath: chromiumPath(),
    ignoreDefaultArgs: ["--disable-extensions"],
    args: [...hub.args, `--load-extension=${join(project, "extension/dist")}`],
  });
  t.after(() => context.close());
  context.setDefaultTimeout(120_000);
  await context.addInitScript(twoCores);
  const background = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
  Object.assign(hub, { requests: [], isDown: true });

  // No driver can reach the context menu. So a message, which carries the user's gesture, stands in for a click on it.
  await background.evaluate(() =>
    chrome.runtime.onMessage.addListener((selectionText, { tab }) => {
      chrome.contextMenus.onClicked.dispatch({ menuItemId: "ask", selectionText }, tab);
    }),
  );
  const select = (page, text) => page.evaluate((text) => void chrome.runtime.sendMessage(text), text);

  /** Playwright does not see side panels, so it drives the same page in a tab. */
  async function openPanel() {
    const { path } = await background.evaluate(() => chrome.sidePanel.getOptions({}));
    const page = await context.newPage();
    await page.goto(new URL(path, background.url()).href);
    return page;
  }

  async function ask(panel, question) {
    await panel.getByLabel("Question").fill(question);
    await press(panel, "Ask");
    await until(panel, "button:enabled");
    return panel.getByRole("status").textContent();
  }

  const panel = await openPanel();

  await t.test("has a menu item, which opens an isolated side panel with the selection", async () => {
    const text = "The lighthouse of Skarn was built in 1874. Its first keeper was Ingrid Holm.";
    await select(panel, text);
    const isolation = await panel.waitForFunction((text) => {
      const side = chrome.extension.getViews().find((view) => view !== window);
      return side?.document.querySelector("textarea")?.value === text && String(side.crossOriginIsolated);
    }, text);
    assert.equal(await isolation.jsonValue(), "true");
    // This rejects if there is no such item.
    await background.evaluate(() => chrome.contextMenus.update("ask", {}));
  });

  await t.test("shows why the load failed, and then answers about the selection", async () => {
    assert.match(await ask(panel, "When was the lighthouse built?"), /503/);
    hub.isDown = false;
    assert.match(await ask(panel, "When was the lighthouse built?"), /1874/);
    assert.equal(panel.workers().length, WORKERS_OF_A_MODEL);
  });

  await t.test("takes a new selection, and shares the model with another panel", async () => {
    const other = await openPanel();
    await select(other, "The ferry to Skarn is painted yellow.");
    await other.waitForFunction(() => document.querySelector("textarea").value.includes("ferry"));
    assert.match(await ask(other, "What colour is the ferry?"), /yellow/);
    assert.equal(other.workers().length, 0);
    assert.equal(downloadsOfWeights(), 1);
  });
});

// The cache in Chromium, with each of its operations failing in turn, and with its tab closed at each.

import { after, test } from "node:test";
import { launchChromium } from "../support/browser/chromium.mjs";
import { SCENES, sweep } from "../support/storage/sweep.mjs";
import { startHost, STORES } from "../support/storage/tabs.mjs";
import { STRIDE } from "../support/whole.mjs";

const [host, browser] = await Promise.all([startHost(), launchChromium()]);
after(() => Promise.all([host.close(), browser.close()]));

/** Runs in a page. */
async function prepare() {
  const modules = ["/weft/browser.js", ...["calls", "page-faults", "page-store"].map((name) => `/storage/${name}.mjs`)];
  const [weft, { outcomeOf }, { saboteur }, store] = await Promise.all(modules.map((url) => import(url)));
  // Starting workers and compiling would take nearly all of the time. Neither touches the store.
  delete window.Worker;
  window.compiled = window.opener?.compiled ?? WebAssembly.compileStreaming(fetch("/weft/weft-relaxed.wasm"));
  const { fetch: original } = window;
  const emptyModule = () => new Response("", { headers: { "content-type": "application/wasm" } });
  window.fetch = async (url, init) => (String(url).endsWith(".wasm") ? emptyModule() : original(url, init));
  WebAssembly.compileStreaming = () => window.compiled;

  window.call = (name, url, plan) =>
    new Promise((resolve) => {
      const kill = plan.kill && (() => resolve({ killed: true }));
      void saboteur.during({ ...plan, kill }, () => outcomeOf(weft, name, url)).then(resolve);
    });
  // A tab that this page opens shares its process, and so starts many times as fast as another.
  window.callInNewTab = async (...call) => {
    const tab = window.open("/index.html");
    await new Promise((loaded) => tab.addEventListener("load", loaded));
    await tab.eval(`(${prepare})()`);
    const outcome = await tab.call(...call);
    await new Promise((gone) => (tab.addEventListener("pagehide", gone), tab.close()));
    return outcome;
  };
  window.read = async () =>
    Object.fromEntries(Object.entries(await store.readStore()).map(([path, bytes]) => [path, bytes.toBase64()]));
  window.write = async (files) => {
    await store.clearStore();
    for (const [path, content] of Object.entries(files)) await store.writeStore(path, Uint8Array.fromBase64(content));
  };
}

async function tabStore(context) {
  const page = await context.newPage();
  await page.goto(host.url);
  await page.evaluate(prepare);
  return {
    read: () => page.evaluate(() => window.read()),
    write: (files) => page.evaluate((files) => window.write(files), files),
    call: (...call) => page.evaluate((call) => (call[2].kill ? window.callInNewTab : window.call)(...call), call),
  };
}

// A new version's download has all the operations of a first one, which is left to Node's quicker sweep.
const scenes = Object.fromEntries(Object.entries(SCENES).filter(([name]) => name !== "a download"));

const PLANS = {
  "one operation fails": {},
  "the tab is closed at an operation": { kill: true },
};

for (const [store, choose] of Object.entries(STORES)) {
  for (const [name, plan] of Object.entries(PLANS)) {
    test(`in ${store}, nothing is lost if ${name} of`, async (t) => {
      const context = await browser.newContext();
      t.after(() => context.close());
      await context.addInitScript(choose);
      await sweep(t, await tabStore(context), plan, scenes, plan.kill ? STRIDE : 1);
    });
  }
}

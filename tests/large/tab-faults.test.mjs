// The cache in Chromium, with each of its operations failing in turn, and with its tab closed at each.

import { after, test } from "node:test";
import { launchChromium } from "../support/browser/chromium.mjs";
import { sweep } from "../support/storage/sweep.mjs";
import { startHost, STORES } from "../support/storage/tabs.mjs";

const [host, browser] = await Promise.all([startHost(), launchChromium()]);
after(() => Promise.all([host.close(), browser.close()]));

/** Runs in a page. */
async function prepare() {
  const modules = ["/weft/browser.js", ...["calls", "page-faults", "page-store"].map((name) => `/storage/${name}.mjs`)];
  const [weft, { outcomeOf }, { saboteur }, store] = await Promise.all(modules.map((url) => import(url)));
  // Starting workers and compiling would take nearly all of the time. Neither touches the store.
  delete window.Worker;
  const { compileStreaming } = WebAssembly;
  let module;
  WebAssembly.compileStreaming = (response) =>
    module ? (response.body.cancel(), module) : (module = compileStreaming(response));

  window.call = (name, url, plan) =>
    new Promise((resolve) => {
      const kill = plan.kill && (() => resolve({ killed: true }));
      void saboteur.during({ ...plan, kill }, () => outcomeOf(weft, name, url)).then(resolve);
    });
  window.read = async () =>
    Object.fromEntries(Object.entries(await store.readStore()).map(([path, bytes]) => [path, bytes.toBase64()]));
  window.write = async (files) => {
    await store.clearStore();
    for (const [path, content] of Object.entries(files)) await store.writeStore(path, Uint8Array.fromBase64(content));
  };
}

async function tabStore(context) {
  async function openTab() {
    const tab = await context.newPage();
    await tab.goto(host.url);
    await tab.evaluate(prepare);
    return tab;
  }
  const survivor = await openTab();
  return {
    read: () => survivor.evaluate(() => window.read()),
    write: (files) => survivor.evaluate((files) => window.write(files), files),
    async call(name, url, plan) {
      const tab = plan.kill ? await openTab() : survivor;
      const outcome = await tab.evaluate((args) => window.call(...args), [name, url, plan]);
      if (plan.kill) await tab.close();
      return outcome;
    },
  };
}

const PLANS = {
  "one operation fails": {},
  "all operations from one on fail": { lasts: true },
  "the tab is closed at an operation": { kill: true },
};

for (const [store, choose] of Object.entries(STORES)) {
  for (const [name, plan] of Object.entries(PLANS)) {
    test(`in ${store}, nothing is lost if ${name} of`, async (t) => {
      const context = await browser.newContext();
      t.after(() => context.close());
      await context.addInitScript(choose);
      await sweep(t, await tabStore(context), plan);
    });
  }
}

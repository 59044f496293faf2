// A build of Weft with a cache of its own. `start()` gives a fresh process or page: { call, close }.

import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { startServer } from "../../scripts/server.mjs";

/** `dist` has the built package, and `folder` is for what it stores. */
export async function inNode(dist, folder) {
  const entry = pathToFileURL(join(dist, "node.js")).href;
  async function start() {
    const env = { ...process.env, WEFT_MODEL_CACHE: folder };
    const child = fork(new URL("process.mjs", import.meta.url), { env });
    const exited = once(child, "exit");
    return {
      async call(method, argument) {
        child.send([method, { ...argument, entry }]);
        const [answer] = await Promise.race([once(child, "message"), exited]);
        if (!(answer instanceof Object)) throw new Error(`the process for ${dist} ended`);
        return answer.result;
      },
      close: () => (child.kill(), exited),
    };
  }
  return { start, close() {} };
}

export async function inChromium(dist, folder) {
  const page = join(import.meta.dirname, "../page/index.html");
  const server = await startServer({ mounts: { "/weft": dist, "/bench": import.meta.dirname, "/index.html": page } });
  // Only a profile on the disk has a real file system.
  const context = await chromium.launchPersistentContext(folder, { executablePath: process.env.CHROMIUM });
  async function start() {
    const tab = await context.newPage();
    await tab.goto(server.url);
    const call = (method, argument) =>
      tab.evaluate(
        async ([method, argument]) => (await import("/bench/work.mjs"))[method](argument),
        [method, { ...argument, entry: "/weft/browser.js" }],
      );
    return { call, close: () => tab.close() };
  }
  return { start, close: () => Promise.all([context.close(), server.close()]) };
}

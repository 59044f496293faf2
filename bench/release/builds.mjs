// Runs this tree's build of Weft and another one side by side, each in its own processes or pages and with its own
// model cache. A build's `start()` gives a fresh process or page, whose `call(method, argument)` runs work.mjs.

import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { startServer } from "../../scripts/server.mjs";
import { chromiumPath } from "../../tests/support/browser/chromium.mjs";

const BENCH = join(import.meta.dirname, "..");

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

/** `mounts` are further files and folders for the page's server. */
export async function inChromium(dist, folder, mounts = {}) {
  const server = await startServer({ mounts: { "/weft": dist, "/bench": BENCH, ...mounts } });
  // Only a profile on the disk has a real file system.
  const context = await chromium.launchPersistentContext(folder, { executablePath: chromiumPath() });
  async function start() {
    const tab = await context.newPage();
    await tab.goto(`${server.url}/bench/page/`);
    const call = (method, argument) =>
      tab.evaluate(
        async ([method, argument]) => (await import("/bench/release/work.mjs"))[method](argument),
        [method, { ...argument, entry: "/weft/browser.js" }],
      );
    return { call, close: () => tab.close() };
  }
  return { start, close: () => Promise.all([context.close(), server.close()]) };
}

/** Finds the built package in a checkout, or unpacks it from an npm tarball into `folder`. */
export async function distOf(release, folder) {
  if (!(await stat(release)).isFile()) return resolve(release, "pkg/dist");
  execFileSync("tar", ["-xzf", release, "-C", folder]);
  return join(folder, "package/pkg/dist");
}

/**
 * Calls `use({ ours, release })` with the two builds, and cleans up after it. `release` is an npm tarball, or a checkout
 * that has been built. `host` is `inNode` or `inChromium`.
 */
export async function withBuilds(release, host, use) {
  const folder = await mkdtemp(join(tmpdir(), "weft-bench-"));
  const builds = {};
  try {
    const dists = { ours: join(BENCH, "../pkg/dist"), release: await distOf(release, folder) };
    for (const [name, dist] of Object.entries(dists)) builds[name] = await host(dist, join(folder, name));
    return await use(builds);
  } finally {
    await Promise.all(Object.values(builds).map((build) => build.close()));
    await rm(folder, { recursive: true });
  }
}

/** Calls `use({ ours, release })` with a fresh process or page of each build, and closes them after it. */
export async function withFreshStarts(builds, use) {
  const started = {};
  try {
    for (const [name, build] of Object.entries(builds)) started[name] = await build.start();
    return await use(started);
  } finally {
    await Promise.all(Object.values(started).map(({ close }) => close()));
  }
}

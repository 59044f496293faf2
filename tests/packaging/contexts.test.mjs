// The package outside an ordinary page: in a file, a sandboxed frame, shared and service workers, and an extension.

import assert from "node:assert/strict";
import { cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { chromiumPath } from "../support/browser/chromium.mjs";
import { ROOT } from "../support/commands.mjs";
import { folderFor } from "../support/scoped.mjs";
import { BROWSERS } from "./browsers.mjs";
import { assertJobDone, JOB, JOB_SCRIPT, MODEL } from "./job.mjs";
import { CORS, serveFor, siteFor } from "./sites.mjs";

const DIST = join(ROOT, "pkg/dist");
const manual = await readFile(join(ROOT, "docs/deployment.md"), "utf8");

/** A module with the function `work`, which runs the job. `from` has the package, and `source` is the model. */
const jobModule = (from, source, { downloads = false } = {}) => `
  ${JOB_SCRIPT.replace("weft-llm", `${from}/browser.js`)}
  async function work() {
    ${downloads ? `await modelCache.download("${source}");` : ""}
    return runJob(${JSON.stringify({ ...JOB, source })});
  }`;
const pageWith = (script) => `<!doctype html><body><script type="module">${script}</script>`;
const REPORT = "work().catch(({ message }) => ({ error: message }))";
const heardFrom = (target) =>
  `globalThis.outcome = new Promise((end) => (${target}.onmessage = ({ data }) => end(data)));`;

/** The package and the model on another origin. */
const cdnFor = (t) => siteFor(t, {}, { mounts: { "/weft": DIST }, isolated: false, headers: CORS });

for (const [name, launch] of Object.entries(BROWSERS)) {
  describe(`in ${name}, a model runs`, () => {
    let browser;
    before(async () => (browser = await launch()));
    after(() => browser?.close());

    test("on a file:// page", async (t) => {
      const cdn = await cdnFor(t);
      const page = pageWith(`${jobModule(`${cdn}/weft`, `${cdn}/tiny.gguf`)} globalThis.outcome = work();`);
      const folder = await folderFor(t, { "index.html": page });
      assertJobDone(await browser.visit(pathToFileURL(join(folder, "index.html")).href), 1);
    });

    test("in a sandboxed frame, which has no storage", async (t) => {
      const cdn = await cdnFor(t);
      const files = {
        "index.html": `<script>${heardFrom("window")}</script><iframe sandbox="allow-scripts" src="frame.html"></iframe>`,
        "frame.html": pageWith(
          `${jobModule(`${cdn}/weft`, `${cdn}/tiny.gguf`)} parent.postMessage(await work(), "*");`,
        ),
      };
      const outcome = await browser.visit(await siteFor(t, files, { isolated: false }));
      assertJobDone(outcome, 1);
      assert.deepEqual(outcome.cached, []);
    });

    async function assertRunsInWorker(t, page, listener) {
      const worker = `${jobModule("/weft", "/tiny.gguf", { downloads: true })} ${listener}`;
      const files = { "index.html": pageWith(page), "job.js": worker };
      const newSite = () => siteFor(t, files, { mounts: { "/weft": DIST }, isolated: false });
      let site = await newSite();
      let outcome = await browser.visit(site, 30_000);
      // Under WebDriver, and only there, Firefox 153 freezes a worker in about one of thirty starts of another worker.
      if (name === "Firefox" && outcome.error === "the job did not end")
        outcome = await browser.visit((site = await newSite()));
      assertJobDone(outcome, 1);
      // A relative address is listed as an absolute one.
      assert.deepEqual(outcome.cached, [
        { source: `${site}/tiny.gguf`, bytes: MODEL.length, totalBytes: MODEL.length },
      ]);
    }

    test("in a shared worker, which downloads it too", (t) =>
      assertRunsInWorker(
        t,
        heardFrom('new SharedWorker("job.js", { type: "module" }).port'),
        `onconnect = async ({ ports }) => ports[0].postMessage(await ${REPORT});`,
      ));

    test("in a service worker, which downloads it too", (t) =>
      assertRunsInWorker(
        t,
        `${heardFrom("navigator.serviceWorker")}
        await navigator.serviceWorker.register("job.js", { type: "module" });
        (await navigator.serviceWorker.ready).active.postMessage("work");`,
        `onmessage = (event) => event.waitUntil(${REPORT}.then((outcome) => event.source.postMessage(outcome)));`,
      ));

    test("under Trusted Types, as the manual allows them", async (t) => {
      const [policy] = manual.match(/(?<=^Content-Security-Policy: )require-trusted-types-for.+/m);
      for (const from of ["/weft", `${await cdnFor(t)}/weft`]) {
        const files = { "index.html": pageWith(`${jobModule(from, "tiny.gguf")} globalThis.outcome = work();`) };
        const siteUnder = (policy) =>
          siteFor(t, files, { mounts: { "/weft": DIST }, headers: { "content-security-policy": policy } });
        assertJobDone(await browser.visit(await siteUnder(policy)), 2);
        if (name !== "Chromium") continue;
        const { error } = await browser.visit(await siteUnder(policy.replace("weft-llm", "other")));
        assert.match(error, /add weft-llm to the page's trusted-types/);
      }
    });
  });
}

test("in Chromium, a model runs in the service worker of an extension with the manual's manifest", async (t) => {
  const site = await serveFor(t, { mounts: { "/": await folderFor(t, { "tiny.gguf": MODEL }) }, headers: CORS });
  const extension = await folderFor(t, {
    "manifest.json": /```json\n(\{\n {2}"manifest_version".*?)```/s.exec(manual)[1],
    "background.js": `${jobModule("./weft", `${site}/tiny.gguf`, { downloads: true })} globalThis.outcome = ${REPORT};`,
  });
  await cp(DIST, join(extension, "weft"), { recursive: true });
  const context = await chromium.launchPersistentContext("", {
    executablePath: chromiumPath(),
    ignoreDefaultArgs: ["--disable-extensions"],
    args: [`--load-extension=${extension}`],
  });
  t.after(() => context.close());
  const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
  assert.match(worker.url(), /^chrome-extension:.*background\.js$/);
  let outcome;
  while (!outcome) outcome = await worker.evaluate(() => globalThis.outcome);
  assertJobDone(outcome, 1);
  assert.equal(outcome.cached.length, 1);
});

// The package without a bundler, in each browser.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT } from "../support/commands.mjs";
import { BROWSERS } from "./browsers.mjs";
import { assertHears, assertJobDone, assertSees, JOB_SCRIPT, jobAt } from "./job.mjs";
import { cdnFor, CORS, serveFor, siteFor } from "./sites.mjs";

const DIST = join(ROOT, "pkg/dist");
const MAX_DOWNLOAD_BYTES = 1.45e6;

const manual = await readFile(join(ROOT, "docs/deployment.md"), "utf8");
const [OWN_POLICY, CDN_POLICY] = manual.match(/(?<=^Content-Security-Policy: ).+/gm);

/** A site whose script imports the package from the folder `from`. */
function plainSiteFor(t, { from = "/weft", isolated, policy } = {}) {
  const files = {
    "index.html": '<!doctype html><script type="module" src="index.js"></script>',
    "index.js": `${JOB_SCRIPT.replace("weft-llm", `${from}/browser.js`)}\nrunJobOnPage();`,
  };
  const headers = policy ? { "content-security-policy": policy } : {};
  return siteFor(t, files, { mounts: { "/weft": DIST }, isolated, headers });
}

for (const [name, launch] of Object.entries(BROWSERS)) {
  describe(`in ${name}`, () => {
    let browser;
    before(async () => (browser = await launch()));
    after(() => browser?.close());

    const visit = async (t, site, options) => browser.visit(jobAt(await plainSiteFor(t, site), options));

    test("an isolated page runs on two threads and keeps the model, under the manual's policy", async (t) => {
      const outcome = await visit(t, { policy: OWN_POLICY });
      assertJobDone(outcome, 2);
      assert.equal(outcome.cached.length, 1);
    });

    test("a page without isolation runs on one thread, with the package from another origin", async (t) => {
      const outcome = await visit(t, { from: await cdnFor(t, DIST), isolated: false });
      assertJobDone(outcome, 1);
      assert.match(outcome.runtime.notes.join(), /not cross-origin isolated/);
    });

    test("an isolated page runs with the package from another origin, under the manual's policy for that", async (t) => {
      const from = await cdnFor(t, DIST);
      assertJobDone(await visit(t, { from, policy: CDN_POLICY.replaceAll("https://cdn.example.com", from) }), 2);
    });

    test("a page takes pictures, with and without isolation", async (t) => {
      await assertSees(t, browser, await plainSiteFor(t, { policy: OWN_POLICY }));
      await assertSees(t, browser, await plainSiteFor(t, { from: await cdnFor(t, DIST), isolated: false }));
    });

    test("a page transcribes, with and without isolation", async (t) => {
      await assertHears(browser, await plainSiteFor(t, { policy: OWN_POLICY }));
      await assertHears(browser, await plainSiteFor(t, { from: await cdnFor(t, DIST), isolated: false }));
    });

    test("a page takes over a frame's model, routes requests, splits text and has the Prompt API", async (t) => {
      const files = {
        "index.html": '<!doctype html><body><script type="module" src="index.js"></script>',
        "index.js": await readFile(new URL("chores.js", import.meta.url), "utf8"),
      };
      const site = await siteFor(t, files, { mounts: { "/weft": DIST } });
      const { error, asGuest, asHolder, slices, word } = await browser.visit(site);
      assert.ifError(error);
      assert.deepEqual([asGuest.workers, asHolder], [0, { text: asGuest.text, workers: 1 }]);
      assert.deepEqual(slices, ["Warp runs up.", "Weft runs across.", "布が織れた。", "次も織る。"]);
      assert.match(word, /^(warp|weft)$/);
    });

    if (name !== "Chromium") return;

    test("a policy that forbids wasm or workers gives an error that says so", async (t) => {
      const errorUnder = async (policy) => (await visit(t, { policy })).error;
      assert.match(await errorUnder(OWN_POLICY.replace("'wasm-unsafe-eval'", "")), /^unsupported: .*security policy/i);
      assert.match(await errorUnder(OWN_POLICY.replace("worker-src 'self'", "worker-src 'none'")), /security policy/i);
    });

    test("assetsUrl replaces the package's own worker and wasm, also from another origin", async (t) => {
      const assetsUrl = await cdnFor(t, DIST);
      const outcome = await visit(t, {}, { assetsUrl });
      assertJobDone(outcome, 2);
      assert.deepEqual(
        outcome.requests.filter((url) => url.includes("/weft/")).map((url) => basename(url)),
        ["browser.js"],
      );
    });

    test("a worker that another origin lacks is named in the error", async (t) => {
      const mounts = { "/": DIST, "/worker.js": join(DIST, "missing") };
      const assetsUrl = await serveFor(t, { mounts, headers: CORS });
      assert.match((await visit(t, {}, { assetsUrl })).error, /^internal: .*worker\.js answered 404.*assetsUrl/);
    });

    test("an HTML page in place of the wasm is named in the error", async (t) => {
      const mounts = { "/": DIST, "/weft-simd128.wasm": join(import.meta.dirname, "project/index.html") };
      const assetsUrl = await serveFor(t, { mounts, headers: CORS });
      assert.match((await visit(t, {}, { assetsUrl, simd: "simd128" })).error, /^download-failed: .*an HTML page/);
    });

    test("a page downloads at most 1.45 MB of runtime, gzipped", async (t) => {
      const outcome = await visit(t, {}, { backend: "auto", threads: 1 });
      assertJobDone(outcome, 1);
      const files = outcome.requests.flatMap((url) => url.split("/weft/").slice(1));
      assert.ok(files.includes("worker.js") && files.some((file) => file.endsWith(".wasm")), files.join());
      assert.doesNotMatch(files.join(), /weft-images|weft-audio|speech/);
      let total = 0;
      for (const file of files) {
        const { length } = gzipSync(await readFile(join(DIST, file)));
        t.diagnostic(`${file}: ${length} bytes`);
        total += length;
      }
      assert.ok(total <= MAX_DOWNLOAD_BYTES, `${total} bytes`);
    });
  });
}

test("WebKit as it comes, which on Linux has no SharedArrayBuffer, runs with and without isolation", async (t) => {
  const browser = await BROWSERS.WebKit({});
  t.after(browser.close);
  for (const isolated of [true, false]) {
    const outcome = await browser.visit(jobAt(await plainSiteFor(t, { isolated })));
    assertJobDone(outcome, outcome.hasSharedArrayBuffer ? 2 : 1);
  }
  await assertHears(browser, await plainSiteFor(t, { isolated: false }));
});

// The tarball in a project that configures nothing.

import assert from "node:assert/strict";
import { cp, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { build } from "esbuild";
import { pack, run, start } from "../support/commands.mjs";
import { inFolder } from "../support/files.mjs";
import { folderFor } from "../support/scoped.mjs";
import { BROWSERS } from "./browsers.mjs";
import { assertHears, assertJobDone, assertSees, JOB, jobAt, LISTENER_FILES, MODEL } from "./job.mjs";
import { cdnFor, siteFor } from "./sites.mjs";

/**
 * Bundlers also remark on slow machines and cold caches. A warning that concerns the package mentions its name, its
 * URLs or its size.
 */
function assertNoWarning({ stdout, stderr }) {
  assert.doesNotMatch(stdout + stderr, /weft-llm|import\.meta|chunks are larger/);
}

test("the tarball, beside the bundlers,", async (t) => {
  const project = await realpath(await folderFor(t, inFolder("public", { "tiny.gguf": MODEL, ...LISTENER_FILES })));
  await cp(join(import.meta.dirname, "project"), project, { recursive: true });
  const tarball = await pack(project);
  await run(project, "npm", "install", "--include=dev", "--ignore-scripts", tarball);
  const browser = await BROWSERS.Chromium();
  t.after(browser.close);

  // Both versions of Vite claim the same command.
  const tool = (name) =>
    join(project, "node_modules", name.startsWith("vite") ? `${name}/bin/vite.js` : `.bin/${name}`);

  async function serveWith(t, name, ...args) {
    const { printed, until, stop } = start(tool(name), args, { cwd: project });
    t.after(stop);
    return { printed, url: await until(() => printed.stdout.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/)?.[0]) };
  }

  async function assertRuns(site, threads) {
    const outcome = await browser.visit(jobAt(site));
    assert.deepEqual(outcome.complaints, []);
    assertJobDone(outcome, threads);
  }

  /** `page` makes the HTML from the address of `folder`. */
  async function assertBundleRuns(t, folder, page) {
    const mounts = { "/assets": folder };
    const site = await siteFor(t, { "index.html": page("/assets") }, { mounts });
    await assertRuns(site, 2);
    await assertSees(t, browser, site);
    await assertHears(browser, site);
    await assertRuns(await siteFor(t, { "index.html": page(`${await cdnFor(t, dirname(folder))}/assets`) }), 2);
    for (const file of await readdir(folder)) {
      assert.ok(
        !(await readFile(join(folder, file))).includes(project),
        `${file} names the folder that it was built in`,
      );
    }
  }

  await t.test("satisfies publint and are-the-types-wrong", async () => {
    assert.match((await run(project, tool("publint"), "--strict", tarball)).stdout, /All good/);
    // The package is an ES module, which every version of Node that it supports can also require.
    await run(project, tool("attw"), tarball, "--ignore-rules", "cjs-resolves-to-esm");
  });

  await t.test("runs on Vite's development server", async (t) => {
    const { url, printed } = await serveWith(t, "vite", "--host", "127.0.0.1");
    await assertRuns(url, 1);
    await assertHears(browser, url);
    assertNoWarning(printed);
  });

  await t.test("names the setting that Vite 6's development server needs, and runs with it", async (t) => {
    const serve = (...args) => serveWith(t, "vite6", "--host", "127.0.0.1", "--force", ...args);
    const { error } = await browser.visit(jobAt((await serve()).url));
    const [setting] = /optimizeDeps: \{.*?\}/.exec(error);
    await writeFile(join(project, "six.mjs"), `export default { cacheDir: "six", ${setting} };`);
    await assertRuns((await serve("--config", "six.mjs")).url, 1);
  });

  await t.test("names assetsUrl after esbuild, which copies no assets, and runs with it", async (t) => {
    const { outputFiles } = await build({
      entryPoints: [join(project, "src/index.js")],
      bundle: true,
      format: "esm",
      write: false,
    });
    const files = { "index.html": '<script type="module" src="main.js"></script>', "main.js": outputFiles[0].text };
    const site = await siteFor(t, files, { mounts: { "/weft": join(project, "node_modules/weft-llm/pkg/dist") } });
    assert.match((await browser.visit(jobAt(site))).error, /serve a copy of weft-llm\/pkg\/dist.*assetsUrl/);
    assertJobDone(await browser.visit(jobAt(site, { assetsUrl: "/weft" })), 2);
  });

  await t.test("runs as Vite builds it, from the page's origin and from another", async (t) => {
    assertNoWarning(await run(project, tool("vite"), "build", "--outDir", "vite"));
    const html = await readFile(join(project, "vite/index.html"), "utf8");
    await assertBundleRuns(t, join(project, "vite/assets"), (assets) => html.replaceAll("/assets", assets));
  });

  await t.test("runs as webpack builds it, from the page's origin and from another", async (t) => {
    const webpack = promisify(createRequire(join(project, "package.json"))("webpack"));
    const path = join(project, "webpack/assets");
    const { errors, warnings } = (await webpack({ context: project, mode: "production", output: { path } }))
      .compilation;
    // Any file of over 244 KiB draws these two hints.
    const hints = ["AssetsOverSizeLimitWarning", "NoAsyncChunksWarning"];
    assert.deepEqual([...errors, ...warnings.filter(({ name }) => !hints.includes(name))], []);
    await assertBundleRuns(t, path, (assets) => `<!doctype html><script crossorigin src="${assets}/main.js"></script>`);
  });

  await t.test("builds in Next.js,", async (t) => {
    assertNoWarning(await run(project, tool("next"), "build"));
    const { url, printed } = await serveWith(t, "next", "start", "--hostname", "127.0.0.1", "--port", "0");

    await t.test("renders on the server", async () => assert.match(await (await fetch(url)).text(), /A batch of 3/));
    await t.test("runs in the browser", () => assertRuns(url, 1));
    await t.test("transcribes in the browser", () => assertHears(browser, url));
    await t.test("runs in a route handler", async () => {
      const body = JSON.stringify({ ...JOB, source: "public/tiny.gguf" });
      assertJobDone(await (await fetch(`${url}/job`, { method: "POST", body })).json(), 2);
    });
    assertNoWarning(printed);
  });
});

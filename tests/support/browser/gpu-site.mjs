// Chromium with its software WebGPU adapter, and pages in which to use the package.

import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer } from "../../../scripts/server.mjs";
import { writeGguf } from "../models/gguf.mjs";
import { launchChromium } from "./chromium.mjs";
import { spyOnGpu } from "./gpu-spy.mjs";

export const SOFTWARE_GPU = [
  "--enable-unsafe-webgpu",
  "--use-webgpu-adapter=swiftshader",
  // A slow adapter on a busy machine must not be taken for a hung one.
  "--disable-gpu-watchdog",
  // SwiftShader unrolls its own zeroing of workgroup memory, which makes shaders six times as slow to compile.
  "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension",
];

/** Runs in the page. Each function that is run there gets all this with its arguments. */
async function makeKit() {
  const channel = new BroadcastChannel("gpu-spy");
  return {
    ...(await import("/weft/browser.js")),
    times: (length, make) => Array.from({ length }, (_, index) => make(index)),
    codeOf: (promise) => promise.then(() => "no error").catch((error) => `${error.code}: ${error.message}`),
    /** The spy's counts, of which `peakMemory` and `kernels` then start anew. The page must have just one model. */
    spy: (pose = {}) =>
      new Promise((resolve) => {
        channel.onmessage = ({ data }) => resolve(data);
        channel.postMessage(pose);
      }),
  };
}

/** Starts a browser and a server that last as long as the test file. */
export async function openSite(mounts = {}) {
  const folder = await mkdtemp(join(tmpdir(), "weft-"));
  await writeFile(join(folder, "index.html"), "<!doctype html>");
  const library = fileURLToPath(new URL("../../../pkg/dist", import.meta.url));
  const [browser, server] = await Promise.all([
    launchChromium({ args: SOFTWARE_GPU }),
    startServer({ mounts: { "/": folder, "/weft": library, ...mounts } }),
  ]);
  after(() => Promise.all([browser.close(), server.close(), rm(folder, { recursive: true })]));
  let files = 0;

  return {
    browser,

    /** Returns the address of a model's file, which may be that of an earlier one. */
    async publish(model, address = `/${files++}.gguf`) {
      await writeFile(join(folder, address), writeGguf(model));
      return address;
    },

    /** Returns the address of a checkpoint, which is given as its files' contents by name. */
    async publishFolder(contents) {
      const address = `/${files++}/`;
      await mkdir(join(folder, address));
      for (const [name, content] of Object.entries(contents)) await writeFile(join(folder, address, name), content);
      return address;
    },

    /** A page for the test `t`, or for the whole file. `pose` is for the spy in each worker that it starts. */
    async page(t, pose = {}) {
      const page = await browser.newPage();
      // A worker may still be on its way when the test ends.
      t?.after(() => page.unrouteAll({ behavior: "ignoreErrors" }).then(() => page.close()));
      await page.route("**/worker.js", async (route) => {
        const response = await route.fetch();
        await route.fulfill({ response, body: `(${spyOnGpu})(${JSON.stringify(pose)});${await response.text()}` });
      });
      await page.goto(server.url);
      const kit = Object.fromEntries(await (await page.evaluateHandle(makeKit)).getProperties());
      return {
        run: (work, args) => page.evaluate(work, { ...kit, ...args }),
        /** Fails the requests that match, until the function that it returns is called. */
        async block(pattern) {
          await page.route(pattern, (route) => route.abort());
          return () => page.unroute(pattern);
        },
        async untilWorkers(count) {
          while (page.workers().length > count)
            await Promise.race(page.workers().map((one) => one.waitForEvent("close")));
        },
        /** Returns a handle, which becomes the model when it is an argument of `run`. */
        load: (source, backend, options) =>
          page.evaluateHandle(({ loadModel, source, options }) => loadModel(source, options), {
            ...kit,
            source,
            options: { backend, cache: false, ...(backend === "cpu" && { threads: 1 }), ...options },
          }),
      };
    },
  };
}

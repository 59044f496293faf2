// Each operation on Chromium's software adapter against the scalar reference. The cases are in cases.rs.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer } from "../../scripts/server.mjs";
import { launchChromium } from "../support/browser.mjs";

let server, browser;

before(async () => {
  const built = fileURLToPath(new URL("../../target/gpu-conformance", import.meta.url));
  server = await startServer({ mounts: { "/": built } });
  browser = await launchChromium({
    args: ["--enable-unsafe-webgpu", "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension"],
  });
});

after(() => Promise.all([browser?.close(), server?.close()]));

/** Runs in the page. A panic would leave the promise unsettled, but is logged. */
async function checkInPage({ optional, only }) {
  const { default: start, checkOperations } = await import(`${globalThis.origin}/weft.js`);
  await start({ module_or_path: "/weft_bg.wasm" });
  const outcomes = [];
  const features = await new Promise((resolve, reject) => {
    console.error = reject;
    checkOperations(optional, only, (outcome) => {
      outcomes.push(outcome);
      console.log(performance.now() | 0, JSON.stringify(outcome));
    }).then(resolve, reject);
  });
  return { features: [...features], outcomes };
}

for (const optional of [false, true]) {
  test(`under default limits, ${optional ? "with" : "without"} subgroups and packed dot products`, async (t) => {
    const page = await browser.newPage();
    page.on("console", (m) => console.log(m.text()));
    await page.goto(`${server.url}/weft.js`);
    const { features, outcomes } = await page.evaluate(checkInPage, { optional, only: process.env.CASES ?? "" });
    assert.deepEqual(features, [Number(optional), Number(optional)]);
    for (const { name, error, tolerance } of outcomes) {
      await t.test(name, () => assert.ok(error <= tolerance, `off by ${error}, above ${tolerance}`));
    }
    await t.test("a llama layer of mixed types generates in seven dispatches, after the embedding's", () => {
      assert.equal(outcomes.find(({ name }) => name === "a llama layer").dispatches, 1 + 7);
    });
  });
}

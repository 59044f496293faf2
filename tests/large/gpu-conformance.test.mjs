// Each operation and each variant of a kernel against the scalar reference, on Chromium's SwiftShader. The cases are in
// crates/webgpu/examples/conformance. $CASES picks some by name, and $RANDOM_PLANS says how many of those to make.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { openSite } from "../support/browser/gpu-site.mjs";
import { ROOT, run } from "../support/commands.mjs";
import { STRIDE } from "../support/whole.mjs";

const BUILT = fileURLToPath(new URL("../../target/gpu-conformance", import.meta.url));
const { CASES = "", RANDOM_PLANS = 3 } = process.env;
const site = await openSite({ "/conformance": BUILT });

/** Runs in the page. */
async function checkInPage({ options }) {
  const { checkConformance } = await import("/conformance/check.js");
  const [wasm, outcomes] = [await WebAssembly.compileStreaming(fetch("/conformance/conformance_bg.wasm")), []];
  await new Promise((resolve, reject) => {
    // A panic traps outside of the promise, and would leave that unsettled.
    for (const type of ["error", "unhandledrejection"])
      addEventListener(type, (event) => reject(event.error ?? event.reason));
    Array.fromAsync(checkConformance(navigator.gpu, wasm, options), (one) => outcomes.push(one)).then(resolve, reject);
  });
  return outcomes;
}

test("under default limits, the variants match the reference", async (t) => {
  const options = { only: CASES, randomPlans: Number(RANDOM_PLANS), stride: STRIDE };
  const outcomes = await (await site.page(t)).run(checkInPage, { options });
  const failed = outcomes.filter(({ failure }) => failure);
  assert.deepEqual(failed, []);
  // Without features and with them, and 24, 8 and 8 variants of the three families.
  const runs = 2 + 24 / STRIDE + 2 * Math.ceil(8 / STRIDE);
  assert.ok(CASES ? outcomes.length > 0 : new Set(outcomes.map(({ run }) => run)).size === runs);
});

test("the package does not ship the reference", async () => {
  async function hasReference(edges) {
    const { stdout } = await run(
      ROOT,
      "cargo",
      "tree",
      "--locked",
      "--package=weft",
      "--target=all",
      `--edges=${edges}`,
    );
    return stdout.includes("weft-reference");
  }
  assert.deepEqual([await hasReference("dev"), await hasReference("normal")], [true, false]);
});

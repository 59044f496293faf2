// Both wasm builds, in Node and in Chromium, on every tensor type and on several numbers of threads.

import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer } from "../../scripts/server.mjs";
import { launchChromium } from "../support/browser.mjs";
import { TYPES, writeGguf } from "../support/gguf.mjs";
import { tinyModel } from "../support/tiny-model.mjs";
import { isRecorded, recordedLogits, TOKENS } from "./recorded.mjs";

const VOCAB_SIZE = 301;
const RECORDED = TOKENS.map((_, position) => isRecorded(position));

/** Runs in Node or in a page. Decodes the tokens in batches of `piece`, and returns the flagged rows. */
async function decode({ library, source, options, tokens, flags, piece }) {
  const { Batch, loadModel } = await import(library);
  const model = await loadModel(source, options);
  const context = await model.createContext();
  const logits = [];
  for (let first = 0; first < tokens.length; first += piece) {
    const batch = new Batch();
    tokens.slice(first, first + piece).forEach((token, i) => batch.add(token, { logits: flags[first + i] }));
    const outputs = await context.decode(batch);
    if (outputs.indices.length > 0) logits.push(...outputs.getLogits());
  }
  await model.dispose();
  return { runtime: model.runtime, logits };
}

function meanDivergence(expected, actual) {
  const logSoftmax = (logits, first) => {
    const row = Array.from(logits.slice(first, first + VOCAB_SIZE));
    const norm = Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0));
    return row.map((logit) => logit - norm);
  };
  assert.equal(actual.length, expected.length);
  let total = 0;
  for (let first = 0; first < expected.length; first += VOCAB_SIZE) {
    const q = logSoftmax(actual, first);
    total += logSoftmax(expected, first).reduce((sum, p, token) => sum + Math.exp(p) * (p - q[token]), 0);
  }
  return total / (expected.length / VOCAB_SIZE);
}

let folder, browser, isolated, plain;

before(async () => {
  folder = await mkdtemp(join(tmpdir(), "weft-"));
  await writeFile(join(folder, "index.html"), "<!doctype html>");
  for (const type in TYPES) await writeFile(join(folder, `${type}.gguf`), writeGguf(tinyModel({ type })));
  const mounts = { "/": folder, "/weft": fileURLToPath(new URL("../../pkg/dist", import.meta.url)) };
  [browser, isolated, plain] = await Promise.all([
    launchChromium(),
    startServer({ mounts }),
    startServer({ mounts, isolated: false }),
  ]);
});

after(() => Promise.all([browser.close(), isolated.close(), plain.close(), rm(folder, { recursive: true })]));

const job = (options, piece = TOKENS.length) => ({ options, piece, tokens: TOKENS, flags: RECORDED });

async function inPage(server, type, job, prepare) {
  const page = await browser.newPage();
  await prepare?.(page);
  await page.goto(server.url);
  const result = await page.evaluate(decode, { ...job, library: "/weft/browser.js", source: `${type}.gguf` });
  await page.close();
  return result;
}

const BUILDS = {
  simd128: (type, job) => decode({ ...job, library: "weft-llm", source: join(folder, `${type}.gguf`) }),
  relaxed: (type, job) => inPage(isolated, type, job),
};

for (const [build, run] of Object.entries(BUILDS)) {
  describe(`the ${build} build`, () => {
    const simd = build === "relaxed" ? "auto" : build;

    for (const [type, [, blockWeights]] of Object.entries(TYPES)) {
      test(`${type} matches llama.cpp, and has the same bits token by token`, async (t) => {
        const { runtime, logits } = await run(type, job({ simd, threads: 1 }));
        assert.deepEqual(runtime, { backend: "cpu", simd: build, threads: 1, notes: [] });
        const divergence = meanDivergence(recordedLogits(type), logits);
        t.diagnostic(`mean KL ${divergence.toExponential(1)}`);
        assert.ok(divergence < (blockWeights === 1 ? 1e-6 : 1e-2), `mean KL ${divergence}`);
        assert.deepEqual((await run(type, job({ simd, threads: 2 }, 1))).logits, logits);
      });
    }

    test("1, 2, 3 and 8 threads give the same bits", async () => {
      const { logits } = await run("Q4_K", job({ simd, threads: 1 }));
      for (const threads of [2, 3, 8]) {
        for (const piece of [1, 13, TOKENS.length]) {
          const result = await run("Q4_K", job({ simd, threads }, piece));
          assert.equal(result.runtime.threads, threads);
          assert.deepEqual(result.logits, logits);
        }
      }
    });
  });
}

test("a page without isolation runs on one thread, and is told how to get more", async () => {
  const { runtime, logits } = await inPage(plain, "Q4_0", job({ threads: 4 }));
  assert.equal(runtime.threads, 1);
  assert.match(runtime.notes.join(), /Cross-Origin-Opener-Policy: same-origin.*Cross-Origin-Embedder-Policy/);
  assert.deepEqual(logits, (await BUILDS.relaxed("Q4_0", job({ threads: 4 }))).logits);
});

test("when a helper thread cannot start, the model runs on one thread and says why", async () => {
  const breakThirdWorker = (page) =>
    page.addInitScript(() => {
      let started = 0;
      window.Worker = class extends Worker {
        constructor(url, options) {
          super(++started === 3 ? "/missing.js" : url, options);
        }
      };
    });
  const { runtime, logits } = await inPage(isolated, "Q4_0", job({ threads: 4 }), breakThirdWorker);
  assert.equal(runtime.threads, 1);
  assert.match(runtime.notes.join(), /a helper thread did not start/);
  assert.deepEqual(logits, (await BUILDS.relaxed("Q4_0", job({ threads: 1 }))).logits);
});

test("a browser that refuses large shared memories gets a smaller one", async () => {
  const capMemory = `WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits) { if (limits.maximum > 16384) throw new RangeError("too large"); super(limits); }
  };`;
  let patched = 0;
  const patchWorker = (page) =>
    page.route("**/worker.js", async (route) => {
      const response = await route.fetch();
      patched++;
      await route.fulfill({ response, body: capMemory + (await response.text()) });
    });
  const { logits } = await inPage(isolated, "F16", job({ threads: 2 }), patchWorker);
  assert.equal(patched, 2);
  assert.ok(meanDivergence(recordedLogits("F16"), logits) < 1e-6);
});

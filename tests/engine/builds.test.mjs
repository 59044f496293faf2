// Both wasm builds, in Node and in Chromium, on every tensor type and on several numbers of threads.

import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer } from "../../scripts/server.mjs";
import { assertMeanDivergence } from "../support/answers/measures.mjs";
import { rowsOf } from "../support/answers/recorded.mjs";
import { isRecorded, MAX_DIVERGENCE, recordedLogits, TOKENS } from "../support/answers/tensor-types.mjs";
import { launchChromium } from "../support/browser/chromium.mjs";
import { TYPES, writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";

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

    for (const type in TYPES) {
      test(`${type} matches llama.cpp, and has the same bits token by token`, async (t) => {
        const { runtime, logits } = await run(type, job({ backend: "cpu", simd, threads: 1 }));
        assert.deepEqual(runtime, { backend: "cpu", simd: build, threads: 1, contextSize: 1024, notes: [] });
        const asRows = (values) => rowsOf(Float32Array.from(values), RECORDED.filter(Boolean).length);
        assertMeanDivergence(t, asRows(recordedLogits(type)), asRows(logits), MAX_DIVERGENCE[type] ?? 1e-2);
        assert.deepEqual((await run(type, job({ simd, threads: 2 }, 1))).logits, logits);
      });
    }

    test("1, 2, 3 and 8 threads give the same bits", async () => {
      const { logits } = await run("Q4_K", job({ backend: "cpu", simd, threads: 1 }));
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

test("on four threads the output matrix is split and screened, and replies stay as they are", async () => {
  await writeFile(join(folder, "wide.gguf"), writeGguf(tinyModel({ type: "Q8_0", vocabSize: 9001, tied: false })));
  const page = await browser.newPage();
  await page.goto(isolated.url);
  const [screened, ...others] = await page.evaluate(async () => {
    const { loadModel } = await import("/weft/browser.js");
    const replies = [];
    // Log-probabilities take the whole row.
    for (const [threads, logprobs] of [[4], [4, 0], [1, 0]]) {
      const model = await loadModel("wide.gguf", { backend: "cpu", threads });
      const requests = [
        { temperature: 0 },
        { temperature: 2, repeat_penalty: 1.5 },
        { grammar: "root ::= [a-z]{200}" },
      ];
      const complete = (more) => model.completions.create({ prompt: "A", seed: 1, max_tokens: 40, logprobs, ...more });
      const texts = [];
      for (const request of requests) texts.push((await complete(request)).choices[0].text);
      replies.push(texts);
      await model.dispose();
    }
    return replies;
  });
  assert.ok(screened.every((text) => text.length > 0));
  assert.deepEqual(others, [screened, screened]);
});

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

test("where threads do not see their memory grow, as in Safari 26.2, the model runs on one and says why", async () => {
  /** Such a thread traps at a `memory.fill` beyond the size that the memory had when its instance was made. */
  function keepSizeStale() {
    WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
      construct(Instance, [module, imports]) {
        const [instance, size] = [new Instance(module, imports), imports.e?.m.buffer.byteLength];
        const trap = new WebAssembly.RuntimeError("Out of bounds memory access");
        const f = (address) => {
          if (address >= size) throw trap;
        };
        return size ? { exports: { f } } : instance;
      },
    });
  }
  const asSafari = (page) =>
    page.route("**/worker.js", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: `(${keepSizeStale})();${await response.text()}` });
    });
  const { runtime, logits } = await inPage(isolated, "Q4_0", job({ threads: 4 }), asSafari);
  assert.equal(runtime.threads, 1);
  assert.match(runtime.notes.join(), /threads do not see their memory grow/);
  assert.deepEqual(logits, (await BUILDS.relaxed("Q4_0", job({ threads: 1 }))).logits);
});

test("a browser that caps shared memories gets a smaller one, and running out of it loses nothing", async () => {
  const capMemory = `WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits) { if (limits.maximum > 4096) throw new RangeError("over 256 MiB"); super(limits); }
  };`;
  await writeFile(join(folder, "deep.gguf"), writeGguf(tinyModel({ layers: 32, keyHeads: 4 })));
  const page = await browser.newPage();
  await page.route("**/worker.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: capMemory + (await response.text()) });
  });
  await page.goto(isolated.url);
  const outcomes = await page.evaluate(async () => {
    const { Batch, loadModel } = await import("/weft/browser.js");
    const model = await loadModel("deep.gguf", { threads: 2 });
    const context = await model.createContext({ contextSize: 100_000 });
    const code = (error) => error.code;
    return [
      await context.decode(Batch.from(Array(50_000).fill(1))).catch(code),
      await model.tokenize("x".repeat(30_000_000)).catch(code),
      (await model.tokenize(" the".repeat(50_000))).length,
      (await context.decode(Batch.from([1, 2]))).indices,
    ];
  });
  assert.deepEqual(outcomes, ["out-of-memory", "out-of-memory", 50_000, [1]]);
});

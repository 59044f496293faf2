// Runs each program in examples/, and checks what it prints.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { loadModel } from "weft-llm";
import { startServer } from "../../scripts/server.mjs";
import { assertClose } from "../support/assertions.mjs";
import { freshRow, generate } from "../support/decoding.mjs";
import { exampleServerFor } from "../support/example-server.mjs";
import { loraFor } from "../support/models/adapters.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel, untiedFile } from "../support/models/tiny-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { logSoftmax, ranked, times } from "../support/numbers.mjs";
import { painted, png } from "../support/pictures.mjs";
import { folderFor } from "../support/scoped.mjs";

const folder = await mkdtemp(join(tmpdir(), "weft-examples-"));
async function writeModel(name, options) {
  await writeFile(join(folder, name), untiedFile(options).stream());
  return join(folder, name);
}

const TINY = await writeModel("tiny.gguf");
/** The same weights with another RoPE base, so that it guesses right only some of the time. */
const DRAFT = await writeModel("draft.gguf", { metadata: { "llama.rope.freq_base": 3000.5 } });
const server = await startServer();
const REAL = `${server.url}/hub/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/config.json`;
const model = await loadModel(TINY, { threads: 1 });
after(() => Promise.all([model.dispose(), server.close(), rm(folder, { recursive: true })]));

const PROMPT = "hello and the";
const prompt = await model.tokenize(PROMPT);
const linesOf = (text) => text.trimEnd().split("\n");

function run(example, args, input = "") {
  const script = fileURLToPath(new URL(`../../examples/${example}.mjs`, import.meta.url));
  const running = promisify(execFile)(process.execPath, [script, ...args]);
  running.child.stdin.end(input);
  return running;
}

test("simple answers a question", async () => {
  const { stdout } = await run("simple", [REAL, "What is the capital of Italy?"]);
  assert.match(stdout, /Rome/);
});

test("chat answers two turns, and evaluates only the new tokens of the second", async () => {
  const { stdout } = await run("chat", [REAL], "What is the capital of Italy?\nWhat is the capital of Spain?\n");
  const [, first, reused, second] = /Rome.*\[0 tokens reused, (\d+) .*Madrid.*\[(\d+) tokens reused, (\d+) /s.exec(
    stdout,
  );
  assert.ok(Number(reused) > first && second < 20, stdout);
});

test("server answers on loopback, and goes on after a client has hung up", async (t) => {
  const url = await exampleServerFor(t, TINY);
  assert.match(url, /^http:\/\/127\.0\.0\.1:/);
  const request = { prompt: PROMPT, seed: 1 };
  const post = (fields) =>
    fetch(`${url}/v1/completions`, { method: "POST", body: JSON.stringify({ ...request, ...fields }) });
  await (await post({ stream: true, max_tokens: -1, ignore_eos: true })).body.cancel();
  assert.deepEqual((await (await post()).json()).choices, (await model.completions.create(request)).choices);
  assert.equal((await fetch(`${url}/nothing`)).status, 404);
  assert.equal((await fetch(`${url}/health`, { headers: { origin: "https://example.com" } })).status, 403);
});

test("parallel gives each sequence the continuation that it would have had alone", async () => {
  const { stdout } = await run("parallel", [TINY, PROMPT]);
  async function alone(seed) {
    const chain = [
      { type: "top-k", k: 40 },
      { type: "dist", seed },
    ];
    return JSON.stringify(PROMPT + (await model.detokenize(await generate(model, prompt, chain, 24))));
  }
  assert.deepEqual(linesOf(stdout), await Promise.all(times(4, alone)));
  assert.equal(new Set(linesOf(stdout)).size, 4);
});

test("beam-search finds what a search that decodes every beam afresh does", async () => {
  async function extend(beam) {
    if (model.info.endTokens.includes(beam.tokens.at(-1))) return [beam];
    const logprobs = logSoftmax(await freshRow(model, beam.tokens));
    return ranked(logprobs).map((token) => ({ tokens: [...beam.tokens, token], score: beam.score + logprobs[token] }));
  }
  let beams = [{ tokens: prompt, score: 0 }];
  for (let step = 0; step < 12; step++) {
    const extended = (await Promise.all(beams.map(extend))).flat();
    beams = extended.sort((a, b) => b.score - a.score).slice(0, 4);
  }
  const lines = linesOf((await run("beam-search", [TINY, PROMPT])).stdout);
  const texts = lines.map((line) => JSON.parse(line.slice(line.indexOf(" "))));
  assert.deepEqual(texts, await Promise.all(beams.map(({ tokens }) => model.detokenize(tokens))));
  const scores = beams.map(({ score }) => score);
  assertClose(lines.map(parseFloat), scores, 1e-3);
});

for (const seed of [undefined, 1, 2]) {
  test(`speculative writes what plain decoding does, ${seed ? `with seed ${seed}` : "greedily"}`, async () => {
    const { stdout, stderr } = await run("speculative", [TINY, DRAFT, PROMPT, ...(seed ? [String(seed)] : [])]);
    const plain = await generate(model, prompt, [seed ? { type: "dist", seed } : { type: "greedy" }], 48);
    assert.equal(stdout, `${PROMPT}${await model.detokenize(plain)}\n`);
    const [accepted, guessed] = stderr.match(/\d+/g).map(Number);
    assert.ok(accepted > 0 && accepted < guessed - 4, `guesses should be both right and wrong: ${stderr}`);
  });
}

test("logits-processor writes words without an e", async () => {
  const { stdout } = await run("logits-processor", [REAL]);
  assert.match(stdout, /([a-z]+\W+){5}/);
  assert.doesNotMatch(stdout, /e/i);
});

test("endless-chat still answers after it has outgrown its context", async () => {
  const questions = ["France", "Italy", "Spain", "Japan"].map((land) => `What is the capital of ${land}?\n`);
  const { stdout, stderr } = await run("endless-chat", [REAL, "64"], questions.join(""));
  assert.match(stdout, /Paris.*Rome.*Madrid.*Tokyo/s);
  assert.match(stderr, /forgot.*forgot/s);
});

test("endless-chat takes a message that is longer than its context", async () => {
  const { stderr } = await run("endless-chat", [TINY, "64"], "x".repeat(500));
  const forgotten = stderr.match(/\d+/g).reduce((total, count) => total + Number(count), 0);
  assert.ok(forgotten >= 500 - 64);
});

test("zero-shot ranks labels that the model has never seen", async () => {
  const source = `${server.url}/hub/cross-encoder/nli-MiniLM2-L6-H768/resolve/main/config.json`;
  const { stdout } = await run("zero-shot", [source, "Simmer the onions in butter.", "sport", "cooking", "politics"]);
  assert.match(stdout, /^(1\.000|0\.9\d+) cooking\n/);
});

test("pictures asks about a file, and reuses it for its second question", async (t) => {
  const seer = await folderFor(t, { ...ggufPair("gemma3"), "cloth.png": png(painted(60, 40)) });
  const { stdout } = await run("pictures", [join(seer, "cloth.png"), seer]);
  const [, first, reused] = /\[0 of (\d+) tokens.*\[(\d+) of \d+ tokens/s.exec(stdout);
  assert.ok(first > 81 && Number(reused) >= first, stdout);
});

test("attention finds a head that looks at the person who is meant", async () => {
  assert.match((await run("attention", [REAL])).stdout, /^0\.[5-9]\d " Mary" layer \d+, head \d$/m);
});

test("logit-lens shows an answer that the first layer does not have", async () => {
  assert.match((await run("logit-lens", [REAL])).stdout, /^0 0\.000 .*\n29 0\.[3-9]\d+ \[" Paris"/s);
});

test("steering leads from the kitchen to the sea", async () => {
  const lines = linesOf((await run("steering", [REAL])).stdout);
  assert.deepEqual(
    [0, 2, 4].map((index) => /ocean|sea|wave/.test(lines[index])),
    [false, false, true],
  );
});

test("adapters answers once for each", async () => {
  const lora = join(folder, "lora.gguf");
  await writeFile(lora, writeGguf(loraFor(tinyModel(), { size: 1 })));
  const request = { messages: [{ role: "user", content: PROMPT }], max_tokens: 60, temperature: 0 };
  const reply = async (lora) =>
    JSON.stringify((await model.chat.completions.create({ ...request, lora })).choices[0].message.content);
  const [plain, adapted] = [await reply(), await reply([await model.loadAdapter(lora)])];
  assert.notEqual(plain, adapted);
  assert.deepEqual(linesOf((await run("adapters", [TINY, PROMPT, lora])).stdout), [
    `plain ${plain}`,
    `${lora} ${adapted}`,
  ]);
});

// The package as npm delivers it, in a project that has nothing else.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { startServer } from "../../scripts/server.mjs";
import { folderFor } from "../support/scoped.mjs";

const ROOT = join(import.meta.dirname, "../..");
const CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct";

const CONSUMER = `
import { Batch, loadModel, type Model, type Progress, WeftError } from "weft-llm";

export async function next(source: string | File, onProgress: (progress: Progress) => void): Promise<Blob> {
  await using model: Model = await loadModel(source, { quantize: "q4_0", onProgress });
  await using context = await model.createContext({ samplers: { 0: [{ type: "top-k", k: 4 }, { type: "dist" }] } });
  const outputs = await context.decode(Batch.from(await model.tokenize("Hello")));
  // @ts-expect-error: there is no such sampler.
  await context.setSampler(0, [{ type: "best" }]);
  return new Blob([model.tokenBytes(outputs.getSampledTokenIth(-1)), outputs.getLogits()]);
}

export async function chat({ chat, completions }: Model): Promise<string> {
  const reply = await chat.completions.create({ messages: [{ role: "user", content: "Hello" }], min_p: 0.1 });
  let text = (await completions.create({ prompt: [1, 2], stream: false })).choices[0].text;
  const stream = await chat.completions.create({ messages: [reply.choices[0].message], stream: true });
  for await (const chunk of stream) text += chunk.choices[0].delta.content ?? "";
  // @ts-expect-error: there is no such field.
  await completions.create({ prompt: text, maxTokens: 1 });
  return text;
}

export const isFull = (error: unknown): boolean => error instanceof WeftError && error.code === "context-full";
`;

async function run(cwd, command, ...args) {
  const failed = (error) => assert.fail(error.message + error.stdout);
  return (await promisify(execFile)(command, args, { cwd }).catch(failed)).stdout;
}

test("the packed package, installed into an empty project,", async (t) => {
  const project = await folderFor(t, { "package.json": '{ "type": "module" }', "consumer.ts": CONSUMER });
  // Older versions of npm run "prepare" even with --ignore-scripts, so scripts get a shell that does nothing.
  const pack = ["pack", "--ignore-scripts", "--script-shell=true", "--json", "--pack-destination", project];
  const [{ filename }] = JSON.parse(await run(ROOT, "npm", ...pack));
  await run(project, "npm", "install", "--offline", "--no-audit", `./${filename}`);

  await t.test("runs examples/simple.mjs", async (t) => {
    const server = await startServer();
    t.after(() => server.close());
    const source = `${server.url}/hub/${CHECKPOINT}/resolve/main/`;
    const example = "node_modules/weft-llm/examples/simple.mjs";
    assert.match(await run(project, process.execPath, example, source, "What is the capital of France?"), /Paris/);
  });

  for (const [module, resolution] of [
    ["nodenext", "nodenext"],
    ["esnext", "bundler"],
  ]) {
    await t.test(`has types that a strict consumer compiles against, with ${resolution} resolution`, async () => {
      const flags = [
        "--strict",
        "--noEmit",
        "--target",
        "es2022",
        "--module",
        module,
        "--moduleResolution",
        resolution,
      ];
      assert.equal(await run(project, join(ROOT, "node_modules/.bin/tsc"), ...flags, "consumer.ts"), "");
    });
  }
});

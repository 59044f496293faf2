// The package as npm delivers it, in a project that has nothing else.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { pack, ROOT, run } from "../support/commands.mjs";
import { folderFor } from "../support/scoped.mjs";
import { assertJobDone, JOB, JOB_SCRIPT, MODEL } from "./job.mjs";
import { serveFor } from "./sites.mjs";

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

const EMPTY_PROJECT = {
  "package.json": '{ "type": "module" }',
  "main.js": `${JOB_SCRIPT}\nconsole.log(JSON.stringify(await runJob(${JSON.stringify(JOB)})));`,
  "tiny.gguf": MODEL,
};

async function assertRunsJob(project) {
  const { stdout, stderr } = await run(project, process.execPath, "main.js");
  assertJobDone(JSON.parse(stdout), 2);
  assert.equal(stderr, "");
}

test("the tarball, installed into an empty project,", async (t) => {
  const project = await folderFor(t, { ...EMPTY_PROJECT, "consumer.ts": CONSUMER });
  await run(project, "npm", "install", "--offline", await pack(project));

  await t.test("runs the main job", () => assertRunsJob(project));

  await t.test("can be required", async () => {
    const { stdout } = await run(project, process.execPath, "--print", 'require("weft-llm").Batch.from([1, 2]).length');
    assert.equal(stdout, "2\n");
  });

  await t.test("runs examples/simple.mjs", async (t) => {
    const source = `${await serveFor(t)}/hub/${CHECKPOINT}/resolve/main/`;
    const example = "node_modules/weft-llm/examples/simple.mjs";
    const { stdout } = await run(project, process.execPath, example, source, "What is the capital of France?");
    assert.match(stdout, /Paris/);
  });

  for (const [module, resolution] of [
    ["nodenext", "nodenext"],
    ["esnext", "bundler"],
  ]) {
    await t.test(`has types that a strict consumer compiles against, with ${resolution} resolution`, async () => {
      const flags = `--strict --noEmit --skipDefaultLibCheck --target es2022 --module ${module} --moduleResolution ${resolution}`;
      await run(project, join(ROOT, "node_modules/.bin/tsc"), ...flags.split(" "), "consumer.ts");
    });
  }
});

test("the package, installed from Git into an empty project, runs the main job", async (t) => {
  // A repository of the files as they are now, committed or not.
  const repository = await folderFor(t);
  const git = (...args) => run(ROOT, "git", `--git-dir=${repository}/.git`, `--work-tree=${ROOT}`, ...args);
  await run(repository, "git", "init");
  await git("add", "--all");
  await git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "--message=All");

  const project = await folderFor(t, EMPTY_PROJECT);
  await run(project, "npm", "install", `git+file://${repository}`);
  await assertRunsJob(project);
});

// Native llama.cpp and its GGUF files of SmolLM2-135M, as ../shared/tools/make-models leaves them.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { deserialize, serialize } from "node:v8";
import { REF, replay as replayNow } from "../../../../shared/tools/oracle.mjs";
import { folderFor } from "../../support/scoped.mjs";

/** This build of llama.cpp has no vector kernels and takes minutes, so its answers are kept beside its models. */
export function replay(model, steps) {
  const question = [join(REF, "oracle"), model].map((file) => hash("sha1", readFileSync(file)));
  const file = join(REF, "answers", hash("sha1", JSON.stringify([question, steps])));
  if (!existsSync(file)) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.${process.pid}`, serialize(replayNow(model, steps)));
    renameSync(`${file}.${process.pid}`, file);
  }
  return deserialize(readFileSync(file));
}

export const wikitext = await readFile(
  new URL("../../../../shared/data/text/wikitext-2-test.txt", import.meta.url),
  "utf8",
);

export const modelPath = (type) => join(REF, "models", `smollm2-135m-${type}.gguf`);

/** Returns `run(tool, ...args)`, which resolves to the tool's output, and the folder that it runs in. */
export async function workshop(t, text) {
  const folder = await folderFor(t, { "text.txt": text });
  async function run(tool, ...args) {
    const { stdout, stderr } = await promisify(execFile)(join(REF, "llama/bin", tool), args.map(String), {
      cwd: folder,
    });
    return stdout + stderr;
  }
  return { folder, run };
}

/** `llama-embedding`'s vectors, not normalised. With a reranker, each text is a query, a tab and a document. */
export function embed(model, texts) {
  const args = ["-m", model, "-p", texts.join("\n"), "--embd-normalize", "-1", "--embd-output-format", "raw"];
  for (let attempt = 0; attempt < 20; attempt++) {
    const output = execFileSync(join(REF, "llama/bin/llama-embedding"), args, { encoding: "utf8", stdio: "pipe" });
    // The tool prints through a thread that it does not wait for.
    const lines = output.split("\n").slice(0, -1).filter(Boolean);
    if (lines.length === texts.length) return lines.map((line) => line.trim().split(/ +/).map(Number));
  }
  throw new Error("llama-embedding keeps cutting its output short");
}

/** Runs `llama-server` as long as the test `t`. Returns a function that asks one of its routes, with a POST if it has a body. */
export async function llamaServer(t, ...args) {
  const exact = ["--no-warmup", "--flash-attn", "off", "--parallel", "1", "--threads", "1", "--ctx-size", "2048"];
  const child = spawn(join(REF, "llama/bin/llama-server"), [...args, ...exact, "--host", "127.0.0.1", "--port", "0"]);
  // Its handler of SIGTERM takes a lock that it may hold already, and then it never ends.
  t.after(() => child.kill("SIGKILL"));
  let log = "";
  const url = await new Promise((resolve, reject) => {
    child.on("error", reject).on("exit", () => reject(new Error(`llama-server has ended: ${log.slice(-2000)}`)));
    child.stdout.resume();
    child.stderr.on("data", (text) =>
      /is listening on (\S+)\n/
        .exec((log += text))
        ?.slice(1)
        .forEach(resolve),
    );
  });
  return async (route, body) => {
    const response = await fetch(`${url}/${route}`, body && { method: "POST", body: JSON.stringify(body) });
    assert.ok(response.ok, response.ok || (await response.text()));
    return response.json();
  };
}

export function assertWithin(t, name, actual, expected, share) {
  const off = Math.abs(actual / expected - 1);
  const report = `${name}: ${actual.toPrecision(6)} against llama.cpp's ${expected}, ${(100 * off).toFixed(3)}% off`;
  t.diagnostic(report);
  assert.ok(off <= share, report);
}

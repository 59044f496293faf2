// What the real SmolVLM is asked about three of scikit-image's photos, and what `transformers` answered.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logSoftmax } from "../../support/numbers.mjs";
import { asks, asRuns, picturePart } from "../../support/pictures.mjs";
import { keptFolder, pip } from "./python.mjs";

export const SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct";
export const REPLY_TOKENS = 24;
/** The likeliest tokens of each row are recorded. They have all but a thousandth of its probability, or less. */
const RECORDED_TOKENS = 200;

/** A picture is given by its file's name. */
export const PHOTO_CHATS = ["chelsea.png", "coffee.png", "rocket.jpg"].flatMap((photo) =>
  ["low", "high"].map((detail) => [asks(picturePart(photo, detail), "Describe this image.")]),
);

export function photoPath(name) {
  const folder = keptFolder("scikit-image-photos", (folder) => {
    pip("download", "--no-deps", "--only-binary=:all:", "--dest", folder, "scikit-image==0.25.2");
    execFileSync("python3", ["-m", "zipfile", "--extract", join(folder, readdirSync(folder)[0]), folder]);
  });
  return join(folder, "skimage/data", name);
}

const [PROMPTS, ROWS] = ["json", "bin"].map(
  (type) => new URL(`../answers/SmolVLM-256M-Instruct.${type}`, import.meta.url),
);

export function recordSmolVlm(answers) {
  const likeliest = (row) =>
    Array.from(logSoftmax(row), (logprob, token) => [token, logprob]).sort((a, b) => b[1] - a[1]);
  const rows = answers.flatMap(({ rows }) => rows.map((row) => likeliest(row).slice(0, RECORDED_TOKENS)));
  writeFileSync(ROWS, Float32Array.from(rows.flat(2)));
  const texts = answers.map(({ ids, tokens }) => ({ prompt: asRuns(ids), reply: tokens.join(" ") }));
  writeFileSync(PROMPTS, JSON.stringify(texts, null, 2) + "\n");
}

/** For each chat, its prompt as `idsOf` writes it, the tokens of its reply, and for each of those [token, logprob] pairs. */
export function smolVlmAnswers() {
  const numbers = new Float32Array(new Uint8Array(readFileSync(ROWS)).buffer);
  let at = 0;
  const row = () => Array.from({ length: RECORDED_TOKENS }, () => [numbers[at++], numbers[at++]]);
  return JSON.parse(readFileSync(PROMPTS)).map(({ prompt, reply }) => {
    const tokens = reply.split(" ").map(Number);
    return { prompt, tokens, rows: tokens.map(row) };
  });
}

// What project/src/job.js is given, and what it must give back.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { isRecorded, recordedLogits, TOKENS } from "../support/answers/tensor-types.mjs";
import { assertAlike, assertClose } from "../support/assertions.mjs";
import { asFiles, inFolder } from "../support/files.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { ggufPair } from "../support/models/vision/index.mjs";
import { scriptedWhisper } from "../support/models/whisper.mjs";
import { painted, png, rowAfter } from "../support/pictures.mjs";
import { loadFor } from "../support/scoped.mjs";
import { soundSample } from "../support/sound.mjs";

const VOCAB_SIZE = 301;
const lastRecorded = TOKENS.findLastIndex((_, position) => isRecorded(position));

export const MODEL = writeGguf(tinyModel());
export const JOB = { source: "tiny.gguf", tokens: TOKENS.slice(0, lastRecorded + 1) };
export const JOB_SCRIPT = await readFile(new URL("project/src/job.js", import.meta.url), "utf8");

/** The address at which a site runs the job. `options` are for `loadModel`. */
export const jobAt = (site, options) => `${site}/?${new URLSearchParams({ job: JSON.stringify({ ...JOB, options }) })}`;

const PICTURE = painted(4, 3);
export const SEER_FILES = ggufPair("smolvlm");

/** Has a site's page look at a picture. Its logits must be those that Node has. */
export async function assertSees(t, browser, site) {
  const [source, images] = Object.keys(SEER_FILES);
  const job = JSON.stringify({ seer: { source, images, picture: [...png(PICTURE)] } });
  const { error, rows } = await browser.visit(`${site}/?${new URLSearchParams({ job })}`);
  assert.ifError(error);
  assert.deepEqual(rows[1], rows[0]);
  assertClose(rows[0], await rowAfter(await loadFor(t, asFiles(SEER_FILES), { images: true }), PICTURE), 0.05);
}

const RECORDINGS = ["speech.wav", "speech.mp3", "speech.webm", "vorbis.ogg", "opus.ogg", "speech.flac"];
export const LISTENER_FILES = {
  ...inFolder("whisper", scriptedWhisper()),
  ...Object.fromEntries(RECORDINGS.map((name) => [name, soundSample(name)])),
};

/** Has a site's page transcribe the same sentence in several formats. */
export async function assertHears(browser, site) {
  const job = JSON.stringify({ listener: { source: "whisper/", files: RECORDINGS } });
  const { error, transcripts } = await browser.visit(`${site}/?${new URLSearchParams({ job })}`);
  assert.ifError(error);
  assertAlike(transcripts, Array(RECORDINGS.length).fill({ text: "Hello world.", duration: 2.79 }), 0.03);
}

/** The logits must be native llama.cpp's. */
export function assertJobDone({ error, logits, reply, runtime }, threads) {
  assert.ifError(error);
  assertClose(logits, recordedLogits("F32").slice(-VOCAB_SIZE), 5e-3);
  assert.match(reply, /^"(warp|weft)"$/);
  assert.equal(runtime.threads, threads, runtime.notes.join());
}

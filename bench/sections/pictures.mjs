// Pictures: the time to the first token against wllama, the encoder's rate, the wait after an abort, and a large photo's memory.

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { launchChromium } from "../../tests/support/browser/chromium.mjs";
import { describeProjector } from "../model-file.mjs";
import { megabytes, pairColumns, printTable } from "../report.mjs";
import { renderersOf, residentBytes } from "../resident.mjs";
import { alternate } from "../rounds.mjs";
import { rowsByThreads } from "./compare.mjs";

const PHOTO = [1600, 1200];
const LARGE_PHOTO = [8000, 6000];
const PROMPT_TOKENS = 256;
/** The first of these fall into decoding and resampling, and the others into the encoder. */
const ABORTS_MS = [20, 70, 150, 300, 500, 700, 900, 1100, 1300, 1700, 2100, 2500];
/** The two libraries write a few markers differently. A tile more or less would be far more than this. */
const MARKER_TOKENS = 8;

async function enter({ arena, file, mmproj }, options, { photo = [], browser } = {}) {
  const { call } = await arena.page("pictures", { path: [file.path, mmproj, photo].flat() }, { browser });
  await call("load", options);
  return call;
}

async function againstWllama(run, threads) {
  const [weft, peer] = [await enter(run, { threads }), await enter(run, { library: "wllama", threads })];
  const { tokens } = await peer("firstToken", { size: PHOTO });
  for (const detail of ["low", "high"]) {
    const turn = (call) => () => call("firstToken", { size: PHOTO, detail });
    const own = await turn(weft)();
    if (Math.abs(own.tokens - tokens) > MARKER_TOKENS) continue;
    const series = await alternate(run.rounds ?? 1, { weft: turn(weft), peer: turn(peer) });
    const seconds = ["peer", "weft"].map((name) => series(name, "seconds"));
    return { "Prompt tokens": `${tokens} / ${own.tokens}`, ...pairColumns("Time", "seconds", seconds) };
  }
  throw new Error(`no detail gives the tiles of wllama, whose prompt has ${tokens} tokens`);
}

async function alone(run, threads) {
  const [{ file, rounds = 5 }, call] = [run, await enter(run, { threads })];
  const turns = { encoder: () => call("encodeTile"), text: () => call("prefill", PROMPT_TOKENS) };
  await alternate(1, turns);
  const [series, tile] = [await alternate(rounds, turns), await describeProjector(run.mmproj)];
  const prompt = PROMPT_TOKENS * (file.multiplyAddsPerToken + (file.multiplyAddsPerKey * PROMPT_TOKENS) / 2);
  const rates = (name, multiplyAdds) => series(name, "seconds").map((seconds) => multiplyAdds / seconds / 1e9);
  const waits = [];
  for (const after of ABORTS_MS) waits.push(await call("abort", after));
  return {
    ...pairColumns("Rate", "billion/s", [rates("encoder", tile.multiplyAdds), rates("text", prompt)]),
    "Longest wait after an abort": `${Math.round(1000 * Math.max(...waits))} ms`,
  };
}

/** A browser of its own, so that no other page counts. */
async function largePhoto(run, threads) {
  const [folder, browser] = [await mkdtemp(join(tmpdir(), "weft-bench-")), await launchChromium()];
  try {
    const bytes = Buffer.from(await (await run.arena.page("pictures")).call("photoAsBase64", LARGE_PHOTO), "base64");
    await writeFile(join(folder, "photo.jpg"), bytes);
    const call = await enter(run, { threads }, { photo: join(folder, "photo.jpg"), browser });
    const renderers = await renderersOf(browser);
    await setTimeout(3000);
    const [before, encoding] = [residentBytes(renderers), call("encodeFile").then(() => true)];
    let peak = 0;
    while (!(await Promise.race([encoding, setTimeout(10)]))) peak = Math.max(peak, residentBytes(renderers));
    return {
      File: megabytes(bytes.length),
      "With the model": megabytes(before),
      "Most beyond that": megabytes(peak - before),
    };
  } finally {
    await Promise.all([browser.close(), rm(folder, { recursive: true })]);
  }
}

export async function pictures(run) {
  const rows = (play) => rowsByThreads(run, (threads) => play(run, threads));
  printTable(
    "The image encoder",
    "One tile / a prompt of the text model, in multiply-adds with attention's.",
    await rows(alone),
  );
  printTable(
    "A photo of 48 million pixels",
    "Resident MB of Chromium's renderers, at high detail.",
    await rows(largePhoto),
  );
}

export async function picturesInWllama(run) {
  const rows = await rowsByThreads(run, (threads) => againstWllama(run, threads));
  printTable("From a picture to the first token", `A JPEG of ${PHOTO.join(" × ")}. wllama / Weft.`, rows);
}

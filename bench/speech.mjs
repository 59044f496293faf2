// Speech to text in Chromium on the CPU: the speed beside whisper.cpp in wasm, the wait after an abort, and the memory.

import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { launchChromium } from "../tests/support/browser/chromium.mjs";
import { joined, RATE, samplesOf, silence, wav } from "../tests/support/sound.mjs";
import { Arena } from "./contestants/arena.mjs";
import { figure, megabytes, pairColumns, printTable } from "./report.mjs";
import { renderersOf, residentBytes } from "./resident.mjs";
import { alternate, median } from "./rounds.mjs";

const USAGE = `usage: node bench/speech.mjs [options] CLIPS CHECKPOINT [GGML.bin...]
CLIPS is a folder of WAV files with English speech, in one channel of 16 bits at 16 kHz. CHECKPOINT is a Whisper's folder,
and the other files hold the same model for whisper.cpp, which bench/whisper-cpp/build.sh must have compiled.
  --only a,b      of speed, abort, memory; default all
  --threads 1,2   default 2
  --rounds N      default 3
  --quantize X    as for loadModel; default auto`;

const string = (value) => ({ type: "string", default: value });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: string("speed,abort,memory"), threads: string("2"), rounds: string("3"), quantize: string("auto") },
});
const [clipFolder, checkpoint, ...peerFiles] = positionals;
if (!checkpoint) {
  console.error(USAGE);
  process.exit(2);
}

const pathsIn = async (folder) => (await readdir(folder)).sort().map((name) => join(folder, name));
const clipPaths = (await pathsIn(clipFolder)).filter((path) => path.endsWith(".wav"));
const clips = await Promise.all(clipPaths.map(async (path) => samplesOf(await readFile(path))));
const [scratch, arena] = [await mkdtemp(join(tmpdir(), "weft-bench-")), await Arena.open({})];

/** Writes the clips in turn, with a second between them, until they last so long. */
async function recordingOf(seconds) {
  const parts = [];
  for (let nth = 0, length = 0; length < seconds * RATE; length += clips[nth++ % clips.length].length + RATE) {
    parts.push(clips[nth % clips.length], silence(1));
  }
  const [path, samples] = [join(scratch, `${seconds}.wav`), joined(...parts.slice(0, -1))];
  await writeFile(path, wav([samples]));
  return { path, name: basename(path), seconds: samples.length / RATE };
}

async function enterWeft(recordings, threads, browser) {
  const path = [...recordings.map(({ path }) => path), ...(await pathsIn(checkpoint))];
  const { call } = await arena.page("speech", { path }, { browser });
  const runtime = await call("loadWeft", { threads, quantize: values.quantize });
  if (runtime.threads !== threads) throw new Error(`Weft runs on ${runtime.threads} threads, not on ${threads}`);
  await call("turn", recordings[0].name);
  return call;
}

async function speed(threads) {
  const recordings = [await recordingOf(1), await recordingOf(80)];
  const calls = { weft: await enterWeft(recordings, threads) };
  for (const file of peerFiles) {
    calls[file] = (await arena.page("speech", { path: [...recordings.map(({ path }) => path), file] })).call;
    await calls[file]("loadPeer", { threads });
    await calls[file]("turn", recordings[0].name);
  }
  const rows = [];
  for (const { name, seconds } of recordings) {
    const turns = Object.entries(calls).map(([side, call]) => [side, () => call("turn", name)]);
    const series = await alternate(Number(values.rounds), Object.fromEntries(turns));
    for (const file of peerFiles.length > 0 ? peerFiles : ["weft"]) {
      const pair = (what) => [file, "weft"].map((side) => series(side, what));
      const times = pairColumns("Time", "seconds", pair("seconds"));
      rows.push({
        Sound: `${figure(seconds)} s`,
        Against: basename(file),
        ...times,
        Words: pair("words").map(median).join(" / "),
      });
    }
  }
  printTable(`Speed, with threads: ${threads}`, "From a WAV file to its text. whisper.cpp / Weft.", rows);
}

async function abort(threads) {
  const recordings = [await recordingOf(1), await recordingOf(20), await recordingOf(600)];
  const call = await enterWeft(recordings, threads);
  // The aborts are spread over one window, and so fall into each kind of work.
  const [{ seconds }, waits] = [await call("turn", recordings[1].name), []];
  for (let step = 0; step < 30; step++) {
    waits.push(await call("abort", { name: recordings[2].name, after: 1500 * seconds * (step / 30) }));
  }
  const row = { "Median, ms": figure(median(waits)), "Longest, ms": figure(Math.max(...waits)) };
  printTable(`The wait after an abort, with threads: ${threads}`, "Until the model has answered another call.", [row]);
}

/** A browser of its own, so that no other page counts. */
async function memory(threads) {
  const [recordings, browser] = [await Promise.all([60, 600, 3600].map(recordingOf)), await launchChromium()];
  try {
    const [call, row] = [await enterWeft(recordings, threads, browser), {}];
    const renderers = await renderersOf(browser);
    for (const { name, seconds } of recordings) {
      const work = call("turn", name).then(() => true);
      let peak = 0;
      while (!(await Promise.race([work, setTimeout(200)]))) peak = Math.max(peak, residentBytes(renderers));
      row[`${Math.round(seconds / 60)} min`] = megabytes(peak);
    }
    printTable("Memory by the recording's length", "The most resident MB of Chromium's renderers.", [row]);
  } finally {
    await browser.close();
  }
}

try {
  console.log(`${basename(checkpoint)} in Chromium ${arena.chromium.version()}`);
  for (const section of [speed, abort, memory].filter(({ name }) => values.only.split(",").includes(name))) {
    for (const threads of values.threads.split(",")) await arena.match(() => section(Number(threads)));
  }
} finally {
  await Promise.all([arena.close(), rm(scratch, { recursive: true })]);
}

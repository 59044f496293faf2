// Measures Weft beside its peers, and prints Markdown.

import { readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Arena } from "./contestants/arena.mjs";
import { describeFile } from "./model-file.mjs";
import { distOf } from "./release/builds.mjs";
import { firefox, load, wllama } from "./sections/browsers.mjs";
import { chat } from "./sections/chat.mjs";
import { drafts } from "./sections/drafts.mjs";
import { embeddings } from "./sections/embeddings.mjs";
import { parallel, sampling, strided } from "./sections/features.mjs";
import { insides } from "./sections/insides.mjs";
import { limits } from "./sections/limits.mjs";
import { memory } from "./sections/memory.mjs";
import { depth, speed } from "./sections/native.mjs";
import { pictures, picturesInWllama } from "./sections/pictures.mjs";
import { release, RELEASE_WORKS } from "./sections/release.mjs";
import { threads } from "./sections/threads.mjs";
import { tokenize } from "./sections/tokenize.mjs";
import { readText } from "./text.mjs";

const SECTIONS = {
  limits,
  speed,
  depth,
  release,
  parallel,
  threads,
  wllama,
  load,
  firefox,
  sampling,
  strided,
  insides,
  chat,
  drafts,
  embeddings,
  pictures,
  "pictures-wllama": picturesInWllama,
  tokenize,
  memory,
};
/** The sections that run only with an option. */
const NEEDS = { release: "release", drafts: "draft", pictures: "mmproj", "pictures-wllama": "mmproj" };
const FLASH_ATTENTION = { best: ["on", "off"], on: ["on"], off: ["off"] };

const USAGE = `usage: node bench/run.mjs [options] FILE.gguf...
  --only a,b            of ${Object.keys(SECTIONS).join(", ")}; default all
  --threads 1,2         thread counts; default 1,2
  --rounds N            default 1 to 5, by what a section's round costs
  --flash-attention X   for native llama.cpp: on, off, or best (default), which runs both
  --text FILE           what "tokenize" reads; default this project's README, 200 times over
  --draft FILE          for "drafts": the first file's draft model
  --mmproj FILE         for the sections on pictures: the first file's projector, of a kind with square tiles
  --release PATH        for "release": an npm tarball, or a checkout that has been built
  --works a,b           what "release" times, of ${RELEASE_WORKS.join(", ")}; default all
  --simd128, --firefox  has "release" compare the SIMD128 builds, or run in Firefox
"speed", "release", "threads" and "tokenize" take every file, and the other sections the first.
$CHROMIUM and $FIREFOX name the browsers.`;

function count(option, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes whole numbers from 1, not "${text}"`);
  return Number(text);
}

function lookUp(option, table, name) {
  if (!Object.hasOwn(table, name)) throw new Error(`--${option} does not know "${name}"`);
  return table[name];
}

async function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      only: { type: "string" },
      draft: { type: "string" },
      mmproj: { type: "string" },
      release: { type: "string" },
      works: { type: "string", default: RELEASE_WORKS.join() },
      simd128: { type: "boolean" },
      firefox: { type: "boolean" },
      threads: { type: "string", default: "1,2" },
      rounds: { type: "string" },
      text: { type: "string" },
      "flash-attention": { type: "string", default: "best" },
    },
  });
  if (positionals.length === 0) throw new Error("name at least one GGUF file");
  const canRun = (name) => !(name in NEEDS) || NEEDS[name] in values;
  const [names, works] = [values.only?.split(",") ?? Object.keys(SECTIONS).filter(canRun), values.works.split(",")];
  for (const name of names) if (!canRun(name)) throw new Error(`"${name}" needs --${NEEDS[name]}`);
  for (const work of works) if (!RELEASE_WORKS.includes(work)) throw new Error(`--works does not know "${work}"`);
  return {
    sections: names.map((name) => lookUp("only", SECTIONS, name)),
    draft: values.draft && resolve(values.draft),
    mmproj: values.mmproj && resolve(values.mmproj),
    release: values.release,
    works,
    simd: values.simd128 ? "simd128" : "auto",
    inFirefox: values.firefox,
    threadCounts: values.threads.split(",").map((text) => count("threads", text)),
    rounds: values.rounds === undefined ? undefined : count("rounds", values.rounds),
    flashAttention: lookUp("flash-attention", FLASH_ATTENTION, values["flash-attention"]),
    text: readText(values.text),
    files: await Promise.all(positionals.map(describeFile)),
  };
}

async function printHeader({ arena, cores, flashAttention }) {
  const version = (folder) => JSON.parse(readFileSync(new URL(`${folder}/package.json`, import.meta.url))).version;
  const native = await arena.match(async () => (await arena.nativeProcess()).call("describe"));
  console.log(`- Processor: ${cpus()[0].model.trim()}, ${cores} logical cores
- Weft ${version("..")} and wllama ${version("node_modules/@wllama/wllama")} in Chromium ${arena.chromium.version()}
- Native: llama.cpp ${native.release} from node-llama-cpp ${version("node_modules/node-llama-cpp")}, \
with ${native.features.join(", ")}; flash attention: ${flashAttention.join(" or ")}
- A ratio is the median of the ratios within each round, with their range. Rates and times are medians.`);
}

const { sections, ...options } = await readArguments().catch((error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exit(2);
});
const unpacked = await mkdtemp(join(tmpdir(), "weft-bench-"));
const arena = await Arena.open({ ...options, release: options.release && (await distOf(options.release, unpacked)) });
try {
  const run = { ...options, arena, file: options.files[0], cores: availableParallelism() };
  await printHeader(run);
  for (const section of sections) {
    // One peer's failure should not cost the other sections their figures.
    await section(run).catch((error) => {
      console.error(`\nThe section "${section.name}" failed:`, error);
      process.exitCode = 1;
    });
  }
} finally {
  await arena.close();
  await rm(unpacked, { recursive: true });
}

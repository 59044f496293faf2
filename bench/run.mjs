// Measures Weft beside its peers, and prints Markdown.

import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { Arena } from "./contestants/arena.mjs";
import { describeFile } from "./model-file.mjs";
import { firefox, load, wllama } from "./sections/browsers.mjs";
import { chat } from "./sections/chat.mjs";
import { embeddings } from "./sections/embeddings.mjs";
import { parallel, sampling, strided } from "./sections/features.mjs";
import { limits } from "./sections/limits.mjs";
import { memory } from "./sections/memory.mjs";
import { depth, speed } from "./sections/native.mjs";
import { tokenize } from "./sections/tokenize.mjs";
import { readText } from "./text.mjs";

const SECTIONS = { limits, speed, depth, parallel, wllama, load, firefox, sampling, strided, chat, embeddings, tokenize, memory };
const FLASH_ATTENTION = { best: ["on", "off"], on: ["on"], off: ["off"] };

const USAGE = `usage: node bench/run.mjs [options] FILE.gguf...
  --only a,b            of ${Object.keys(SECTIONS).join(", ")}; default all
  --threads 1,2         thread counts; default 1,2
  --rounds N            default 1 to 3, by what a section's round costs
  --flash-attention X   for native llama.cpp: on, off, or best (default), which runs both
  --text FILE           what "tokenize" reads; default this project's README, 200 times over
"speed" and "tokenize" take every file, and the other sections the first. $CHROMIUM and $FIREFOX name the browsers.`;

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
      only: { type: "string", default: Object.keys(SECTIONS).join() },
      threads: { type: "string", default: "1,2" },
      rounds: { type: "string" },
      text: { type: "string" },
      "flash-attention": { type: "string", default: "best" },
    },
  });
  if (positionals.length === 0) throw new Error("name at least one GGUF file");
  return {
    sections: values.only.split(",").map((name) => lookUp("only", SECTIONS, name)),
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
const arena = await Arena.open();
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
}

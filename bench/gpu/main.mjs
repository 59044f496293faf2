// The packed command: conformance, the tuner and the benchmark on this machine's Vulkan GPU. `docs/gpu-kernels.md` has
// its use.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { measureBandwidth } from "./bandwidth.mjs";
import { checkConformance } from "./conformance.mjs";
import { FOLDER, loadDawn, openGpu } from "./dawn.mjs";
import { compareFamilies } from "./families.mjs";
import { benchmarkModel, SHAPES } from "./models.mjs";
import * as report from "./report.mjs";
import { runTuner } from "./tuner.mjs";

const PARTS = ["conformance", "families", "tuner", ...Object.keys(SHAPES)];
const USAGE = `usage: run [--report FILE] [--cases NAME] [--whole] [${PARTS.join(" | ")}]...`;
/** What a software adapter gets through in good time. */
const CUT_DOWN = { layers: 1, width: 256, feedForward: 512, vocabSize: 2048 };

function fail(message) {
  console.error(message);
  process.exit(2);
}

function readArguments() {
  const options = {
    report: { type: "string", default: "report.md" },
    cases: { type: "string" },
    whole: { type: "boolean" },
    help: { type: "boolean" },
  };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (!positionals.every((part) => PARTS.includes(part))) fail(USAGE);
    if (values.help) {
      console.log(USAGE);
      process.exit();
    }
    writeFileSync(values.report, "");
    return { ...values, parts: positionals.length > 0 ? positionals : PARTS };
  } catch ({ message }) {
    fail(`${message}\n${USAGE}`);
  }
}

const { report: reportFile, cases, whole, parts } = readArguments();
const found = openGpu(await loadDawn());
const adapter = await found.gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter)
  fail("Vulkan offers no adapter. If its driver is not found, name the driver's JSON file in VK_DRIVER_FILES.");
const isSoftware = adapter.info.isFallbackAdapter;

const paragraphs = [];
/** The report grows as the parts end, so a run that is stopped leaves what it has. */
function add(section) {
  console.log(`${section.join("\n\n")}\n`);
  paragraphs.push(...section);
  writeFileSync(reportFile, `${paragraphs.join("\n\n")}\n`);
}

/** A part that fails leaves the others to run. */
async function run(part, work) {
  if (!parts.includes(part)) return;
  await work().then(add, ({ message }) => {
    add([`## ${part}`, `It failed: ${message}`]);
    process.exitCode = 1;
  });
}

// Nothing else keeps Node alive while a module waits for the GPU.
setInterval(() => {}, 1000);
add(report.onAdapter(adapter.info, isSoftware));
await run("conformance", async () => {
  const [wasm, outcomes] = [readFileSync(join(FOLDER, "conformance.wasm")), []];
  // Dawn polls by setImmediate, which would take a core from the threads that compile. Nothing is timed here.
  const { setImmediate } = globalThis;
  globalThis.setImmediate = (poll) => setTimeout(poll);
  for await (const outcome of checkConformance(found.gpu, wasm, { only: cases, ...found })) outcomes.push(outcome);
  globalThis.setImmediate = setImmediate;
  if (outcomes.some(({ failure }) => failure)) process.exitCode = 1;
  return report.onConformance(outcomes);
});
await run("families", async () => {
  const outcomes = await compareFamilies();
  if (!outcomes.every(({ divergence, limit }) => divergence <= limit)) process.exitCode = 1;
  return report.onFamilies(outcomes);
});
await run("tuner", async () => {
  const start = performance.now();
  return report.onTuner(await runTuner(found), (performance.now() - start) / 1000);
});
let bandwidth;
for (const [name, full] of Object.entries(SHAPES)) {
  await run(name, async () => {
    if (!bandwidth)
      add(report.onBandwidth((bandwidth = await measureBandwidth(found.gpu, isSoftware ? 2 ** 26 : 2 ** 30))));
    const shape = isSoftware && !whole ? { ...full, ...CUT_DOWN } : full;
    const lengths = isSoftware ? { promptTokens: 16, replyTokens: 5 } : { promptTokens: 512, replyTokens: 128 };
    const title = shape === full ? `${name}, ${shape.type}` : `${name} cut down to one narrow layer, ${shape.type}`;
    return report.onModel(title, lengths, await benchmarkModel(shape, lengths), bandwidth);
  });
}
add([`All this took ${Math.round(performance.now() / 1000)} s.`]);
process.exit();

// Counts the instructions that V8 emits on Arm for the mat-mul kernels, and prints Markdown. It runs on any machine:
//
//   node bench/arm-instructions.mjs RELEASE qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu path/to/arm64/node

import { execFileSync } from "node:child_process";
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

const TYPES = ["Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q6_K", "IQ4_XS"];
const STEPS = { "One token": 1, "Many tokens": 8 };
const MARK = "=== next step ===";
/** So many instructions multiply a quad by 32 columns, at 16 products each. */
const TILE_DOTS = 8;

/** Runs in the Arm process. Functions are compiled when first called, so each step prints just the kernel that it needs. */
async function decode(dist) {
  const { Batch, loadModel } = await import(join(dist, "node.js"));
  const [{ writeGguf }, { tinyModel }] = await Promise.all(
    ["gguf", "tiny-model"].map((name) => import(`../tests/support/models/${name}.mjs`)),
  );
  for (const type of TYPES) {
    const model = await loadModel(new Blob([writeGguf(tinyModel({ type, layers: 1 }))]), { threads: 1 });
    const context = await model.createContext();
    for (const length of Object.values(STEPS)) {
      writeSync(1, MARK);
      await context.decode(Batch.from(Array(length).fill(5), { logits: "all" }));
    }
    await model.dispose();
  }
}

/** For each backward branch in a function's listing, the instructions that it spans for each dot product among them. */
function loopCosts(listing) {
  const found = listing.matchAll(/^0x([0-9a-f]+) +[0-9a-f]+ +[0-9a-f]{8} +(.*)$/gm);
  const lines = Array.from(found, ([, at, text]) => ({ at: parseInt(at, 16), text }));
  return lines.flatMap(({ at: end, text }) => {
    const start = parseInt(/^(?:b|cbn?z|tbn?z)\b.*\(addr 0x([0-9a-f]+)\)/.exec(text)?.[1], 16);
    const body = start < end ? lines.filter(({ at }) => at >= start && at <= end) : [];
    const dots = body.filter(({ text }) => text.startsWith("sdot")).length;
    return dots > 0 ? [body.length / dots] : [];
  });
}

function count([command, ...args], dist, listingPath, dotsPerTile) {
  const script = [...args, "--no-liftoff", "--print-wasm-code", import.meta.filename, "--decode", dist];
  // V8 drops what does not fit a pipe at once, so it prints to a file.
  const file = openSync(listingPath, "w");
  execFileSync(command, script, { stdio: ["ignore", file, "inherit"] });
  closeSync(file);
  const steps = readFileSync(listingPath, "utf8").split(MARK).slice(1);
  return steps.map((output, step) => {
    const kernels = output.split("--- WebAssembly code ---").filter((listing) => listing.includes("sdot"));
    // The innermost loop is the one with the least besides its dot products.
    return (Math.min(...kernels.flatMap(loopCosts)) * dotsPerTile(TYPES[Math.floor(step / 2)])).toFixed(0);
  });
}

const [first, ...rest] = process.argv.slice(2);
if (first === "--decode") {
  await decode(rest[0]);
} else {
  const { distOf } = await import("./release/builds.mjs");
  const { printTable } = await import("./report.mjs");
  const folder = await mkdtemp(join(tmpdir(), "weft-bench-"));
  const listing = join(folder, "listing.txt");
  const ours = count(rest, join(import.meta.dirname, "../pkg/dist"), listing, () => TILE_DOTS);
  // Release f162d9c multiplies eight-bit codes a nibble at a time.
  const theirs = count(rest, await distOf(first, folder), listing, (type) => TILE_DOTS * (/Q8|IQ4/.test(type) ? 2 : 1));
  await rm(folder, { recursive: true });
  const cells = (type) =>
    Object.keys(STEPS).map((step, index) => [step, `${ours[2 * type + index]} / ${theirs[2 * type + index]}`]);
  const rows = TYPES.map((Type, index) => ({ Type, ...Object.fromEntries(cells(index)) }));
  printTable("Instructions on Arm", "In the innermost loop, for 128 multiply-adds. This build / the release.", rows);
}

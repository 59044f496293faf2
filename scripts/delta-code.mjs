// Stores a module's tables as the differences between their entries, as PNG does with pixels. Most are Unicode's ranges
// or pointers, which ascend and which gzip cannot shorten. The module adds them up again as it fills its memory.
//   node scripts/delta-code.mjs MODULE.wasm

import { readFileSync, writeFileSync } from "node:fs";
import { deflateRawSync } from "node:zlib";
import { CODE, DATA, EXPORTS, leb, readerOf } from "./wasm-binary.mjs";

const BLOCK_WORDS = 256;
/** The words in an entry of a table. With 0, a block stays as it is. */
const STRIDES = [0, 1, 2, 3, 4];
/** The function in src/wasm/delta_coding.rs. */
const DECODER = "add_up_deltas";
const [CALL, I32_CONST, MEMORY_INIT] = [0x10, 0x41, [0xfc, 0x08]];

/** Its operand is signed, so a last byte must not have its highest bit set. */
const signedLeb = (number) => (number < 64 ? [number] : [128 + (number % 128), ...signedLeb(number >> 7)]);
const constant = (number) => [I32_CONST, ...signedLeb(number)];
const sized = (bytes) => Buffer.concat([Buffer.from(leb(bytes.length)), bytes]);

/** Gives each block the stride with which it is shortest. Returns the runs of blocks that have the same. */
function encode(segment) {
  const [words, runs] = [new Int32Array(new Uint8Array(segment).buffer, 0, segment.length >> 2), []];
  for (let start = BLOCK_WORDS; start + BLOCK_WORDS <= words.length; start += BLOCK_WORDS) {
    const block = words.subarray(start, start + BLOCK_WORDS);
    const coded = STRIDES.map((stride) => block.map((word, at) => (stride ? word - words[start + at - stride] : word)));
    const sizes = coded.map((deltas) => deflateRawSync(deltas).length);
    const stride = sizes.indexOf(Math.min(...sizes));
    segment.set(new Uint8Array(coded[stride].buffer), 4 * start);
    if (runs.at(-1)?.stride === stride) runs.at(-1).length += BLOCK_WORDS;
    else runs.push({ start, length: BLOCK_WORDS, stride });
  }
  return runs.filter(({ stride }) => stride > 0);
}

const [path] = process.argv.slice(2);
const module = readFileSync(path);
const sections = [...readerOf(module.subarray(8)).sections()];
const [exports, code, data] = [EXPORTS, CODE, DATA].map((wanted) =>
  readerOf(sections.find(([id]) => id === wanted)[1]),
);
const [, , decoder] = exports
  .list(() => [exports.sized(), exports.number(), exports.number()])
  .find(([name]) => String(name) === DECODER);
const segments = data.list(() => (data.number(), data.sized()));
const largest = segments.reduce((a, b) => (b.length > a.length ? b : a));

// With shared memory, the first thread copies each segment by `memory.init(address, 0, length)`, while the others wait.
const copying = Buffer.from([
  ...constant(0),
  ...constant(largest.length),
  ...MEMORY_INIT,
  segments.indexOf(largest),
  0,
]);
const bodies = code.list(code.sized);
const index = bodies.findIndex((body) => body.includes(copying));
if (index < 0) throw new Error(`${path} does not copy its data as expected`);
const [body, at] = [bodies[index], bodies[index].indexOf(copying)];
const address = readerOf(body.subarray(body.lastIndexOf(I32_CONST, at - 2) + 1)).number();

const calls = encode(largest).flatMap(({ start, length, stride }) => [
  ...[address + 4 * start, length, stride].flatMap(constant),
  ...[CALL, ...leb(decoder)],
]);
bodies[index] = Buffer.concat([
  body.subarray(0, at + copying.length),
  Buffer.from(calls),
  body.subarray(at + copying.length),
]);
const rewritten = sections.flatMap(([id, content]) => [
  Buffer.of(id),
  sized(id === CODE ? Buffer.concat([Buffer.from(leb(bodies.length)), ...bodies.map(sized)]) : content),
]);
writeFileSync(path, Buffer.concat([module.subarray(0, 8), ...rewritten]));

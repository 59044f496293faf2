// GGUF as its specification has it, independently of the engine's reader.
// A tensor is { name, type, shape, data }, with the row length first in `shape`.

/** Each type's id, weights in a block and bytes in a block. */
export const TYPES = {
  F32: [0, 1, 4],
  F16: [1, 1, 2],
  BF16: [30, 1, 2],
  Q4_0: [2, 32, 18],
  Q4_1: [3, 32, 20],
  Q5_0: [6, 32, 22],
  Q5_1: [7, 32, 24],
  Q8_0: [8, 32, 34],
  Q2_K: [10, 256, 84],
  Q3_K: [11, 256, 110],
  Q4_K: [12, 256, 144],
  Q5_K: [13, 256, 176],
  Q6_K: [14, 256, 210],
  IQ4_NL: [20, 32, 18],
  IQ4_XS: [23, 256, 136],
  IQ1_S: [19, 256, 50],
  IQ1_M: [29, 256, 56],
  IQ2_XXS: [16, 256, 66],
  IQ2_XS: [17, 256, 74],
  IQ2_S: [22, 256, 82],
  IQ3_XXS: [18, 256, 98],
  IQ3_S: [21, 256, 110],
  TQ1_0: [34, 256, 54],
  TQ2_0: [35, 256, 66],
  MXFP4: [39, 32, 17],
  Q2_0: [42, 64, 18],
};

const [U32, I32, F32, BOOL, STRING, ARRAY] = [4, 5, 6, 7, 8, 9];
const padding = (length) => -length & 31;

/** Marks a whole number that is to be written as a float. */
export const float = (value) => ({ float: value });

export const writeGguf = (model) => new Uint8Array(Buffer.concat(ggufParts(model)));

/** The file as a list of arrays, among which the tensors' own. A tensor's `type` may also be a bare id. */
export function ggufParts({ metadata, tensors }) {
  const parts = [];
  const put = (typed) => parts.push(new Uint8Array(typed.buffer, typed.byteOffset, typed.byteLength));
  const u32 = (n) => put(Uint32Array.of(n));
  const u64 = (n) => put(BigUint64Array.of(BigInt(n)));
  const string = (text) => [u64(Buffer.byteLength(text)), put(Buffer.from(text))];
  const tagOf = (value) =>
    ({ string: STRING, boolean: BOOL })[typeof value] ??
    (Array.isArray(value) ? ARRAY : Number.isInteger(value) ? U32 : F32);
  const writers = {
    [U32]: u32,
    [I32]: u32,
    [F32]: (value) => put(Float32Array.of(value.float ?? value)),
    [BOOL]: (value) => put(Uint8Array.of(value)),
    [STRING]: string,
    [ARRAY]: (items) => {
      const tag = tagOf(items[0] ?? "") === U32 ? I32 : tagOf(items[0] ?? "");
      u32(tag);
      u64(items.length);
      items.forEach(writers[tag]);
    },
  };

  const entries = Object.entries(metadata).filter(([, value]) => value !== undefined);
  put(Buffer.from("GGUF"));
  u32(3);
  [tensors.length, entries.length].forEach(u64);
  for (const [key, value] of entries) {
    string(key);
    u32(tagOf(value));
    writers[tagOf(value)](value);
  }
  let offset = 0;
  for (const { name, type, shape, data } of tensors) {
    string(name);
    u32(shape.length);
    shape.forEach(u64);
    u32(TYPES[type]?.[0] ?? type);
    u64(offset);
    offset += data.byteLength + padding(data.byteLength);
  }
  put(new Uint8Array(padding(parts.reduce((total, part) => total + part.length, 0))));
  put(Buffer.concat(parts.splice(0)));
  for (const { data } of tensors) [data, new Uint8Array(padding(data.byteLength))].forEach(put);
  return parts;
}

/** Tensors' `data` is a Float32Array for F32, and bytes otherwise. */
export function readGguf(bytes) {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  let at = 8;
  const take = (length) => buffer.subarray(at, (at += length));
  const u32 = () => take(4).readUInt32LE();
  const u64 = () => Number(take(8).readBigUInt64LE());
  const string = () => take(u64()).toString();
  const readers = {
    [U32]: u32,
    [I32]: () => take(4).readInt32LE(),
    [F32]: () => take(4).readFloatLE(),
    [BOOL]: () => take(1)[0] !== 0,
    [STRING]: string,
    [ARRAY]: (read = readers[u32()]) => Array.from({ length: u64() }, () => read()),
  };

  const [tensorCount, keyCount] = [u64(), u64()];
  const metadata = Object.fromEntries(Array.from({ length: keyCount }, () => [string(), readers[u32()]()]));
  const table = Array.from({ length: tensorCount }, () => [string(), Array.from({ length: u32() }, u64), u32(), u64()]);
  const dataStart = at + padding(at);
  const tensors = table.map(([name, shape, id, offset]) => {
    const [type, [, weights, blockBytes]] = Object.entries(TYPES).find(([, [known]]) => known === id);
    at = dataStart + offset;
    const data = new Uint8Array(take((shape.reduce((a, b) => a * b) / weights) * blockBytes));
    return { name, type, shape, data: type === "F32" ? new Float32Array(data.buffer) : data };
  });
  return { metadata, tensors };
}

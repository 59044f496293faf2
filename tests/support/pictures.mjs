// Seeded pictures, the chats that the tiny models are asked about them, and those chats as batches.

import { crc32, deflateSync } from "node:zlib";
import { Batch } from "weft-llm";
import { seeded } from "./random.mjs";

/** RGB pixels with smooth slopes, hard edges and grain, so that any fault in resampling shows. Recorded answers depend on them. */
export function painted(width, height, seed = 0) {
  const random = seeded(seed);
  const waves = [0, 1, 2].map(() => [1 + random.int(5), 1 + random.int(5), 5 + random.int(30)]);
  const data = new Uint8Array(3 * width * height).map((_, at) => {
    const [x, y, [across, down, cell]] = [Math.floor(at / 3) % width, Math.floor(at / 3 / width), waves[at % 3]];
    const slope = Math.abs((((across * x) / width + (down * y) / height) % 1) - 0.5);
    return 300 * slope + 70 * ((Math.floor(x / cell) + Math.floor(y / cell / 2)) % 2) + random.int(35);
  });
  return { data, width, height };
}

/** A PNG file of grey, RGB or RGBA pixels, as its specification has it. */
export function png({ data, width, height }) {
  const u32 = (number) => Buffer.from(Uint32Array.of(number).buffer).reverse();
  const chunk = (type, ...parts) => {
    const body = Buffer.concat([Buffer.from(type), ...parts]);
    return Buffer.concat([u32(body.length - 4), body, u32(crc32(body))]);
  };
  const stride = data.length / height;
  const rows = Array.from({ length: height }, (_, y) => [
    Uint8Array.of(0),
    data.subarray(y * stride, (y + 1) * stride),
  ]);
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    chunk("IHDR", u32(width), u32(height), Uint8Array.of(8, { 1: 0, 3: 2, 4: 6 }[stride / width] ?? 2, 0, 0, 0)),
    chunk("IDAT", deflateSync(Buffer.concat(rows.flat().map((row) => Buffer.from(row))))),
    chunk("IEND"),
  ]);
}

export const dataUrl = (file) => `data:image/png;base64,${Buffer.from(file).toString("base64")}`;

export const picturePart = (image, detail = "low") => ({ type: "image", image, detail });

export const urlPart = (url, detail = "low") => ({ type: "image_url", image_url: { url, detail } });

/** A user's message. Strings become parts of text. */
export const asks = (...parts) => ({
  role: "user",
  content: parts.map((part) => (typeof part === "string" ? { type: "text", text: part } : part)),
});

/** The last has a picture that LFM2-VL cuts into tiles. */
export const PICTURE_CHATS = {
  wide: () => [asks(picturePart(painted(451, 300, 1), "high"), "What is in the picture?")],
  "tall, at low detail": () => [asks("Look:\n", picturePart(painted(370, 655, 2)), "\nand tell me")],
  "two in one prompt": () => [
    asks(
      "Is ",
      picturePart(painted(37, 29, 3), "high"),
      " the same as ",
      picturePart(painted(600, 97, 4), "high"),
      "?",
    ),
  ],
  "large, in a second turn": () => [
    asks(picturePart(painted(1100, 560, 5), "high"), "What is it?"),
    { role: "assistant", content: "A cloth." },
    { role: "user", content: "And the colour?" },
  ],
};

/** The entries whose logits are recorded: some within the pictures, and the last few. */
export const recordedEntries = (count) =>
  [0.2, 0.4, 0.6, 0.8].map((share) => Math.floor(share * count)).concat(count - 12, count - 6, count - 1);

/** A chat's prompt as a list of runs of tokens and of encoded pictures. */
export async function promptOf(model, messages) {
  const parts = messages.flatMap(({ content }) => content).filter((part) => part.type === "image");
  const pieces = [[]];
  for (const token of await model.tokenizeChat(messages)) {
    if (token >= 0) pieces.at(-1).push(token);
    else pieces.push(await (({ image, detail }) => model.encodeImage(image, { detail }))(parts[~token]), []);
  }
  return pieces.filter(({ length }) => length > 0);
}

/** A batch of some of those pieces. `options` holds for each. */
export function batchOf(pieces, options = { logits: "all" }, batch = new Batch()) {
  for (const piece of pieces) batch[Array.isArray(piece) ? "addAll" : "addImage"](piece, options);
  return batch;
}

/** The prompt's ids, in which -n stands for n vectors. This reads a field of `EncodedImage` that is not public. */
export const idsOf = (pieces) =>
  asRuns(pieces.flatMap((piece) => Array.from(piece.words ?? piece, (id) => Math.max(-1, id | 0))));

export function asRuns(ids) {
  const runs = [];
  for (const id of ids) {
    if (id !== -1) runs.push(id);
    else if (runs.at(-1) < 0) runs[runs.length - 1]--;
    else runs.push(-1);
  }
  return runs.join(" ");
}

/** A greedy reply's tokens with their log-probabilities, and how many of its prompt's tokens were reused. */
export async function replyTo(model, messages, fields, job) {
  const request = { messages, temperature: 0, max_tokens: 4, ignore_eos: true, logprobs: true, ...fields };
  const { choices, usage } = await model.chat.completions.create(request, job);
  const tokens = choices[0].logprobs.content.map(({ id, logprob }) => [id, logprob]);
  return { tokens, prompt: usage.prompt_tokens, reused: usage.prompt_tokens_details.cached_tokens };
}

/** The logits after a picture's last entry. Two pictures have the same only if their pixels are the same. */
export async function rowAfter(model, image, detail = "low") {
  const [encoded, context] = [await model.encodeImage(image, { detail }), await model.createContext()];
  const outputs = await context.decode(batchOf([encoded], { logits: "last" })).finally(() => context.dispose());
  return outputs.getLogitsIth(-1);
}

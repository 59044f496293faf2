// The pictures of a chat: preparing them before its prompt is rendered, and putting their entries into that.

import type { PreparedPicture, Vision } from "../engine/vision.js";
import { WeftError } from "../shared/errors.js";
import type { GivenPicture } from "../shared/pictures.js";
import { PICTURE_TOKEN } from "../shared/protocol.js";
import type { TokenLists } from "../shared/token-lists.js";
import type { JobOptions } from "../shared/types.js";

export async function preparePictures(
  vision: Vision,
  given: GivenPicture[],
  signal?: AbortSignal,
): Promise<PreparedPicture[]> {
  const pictures: PreparedPicture[] = [];
  let entries = 0;
  for (const picture of given) {
    const prepared = await vision.prepare(picture, signal);
    pictures.push(prepared);
    entries += prepared.words.length;
    if (entries < vision.contextSize) continue;
    const advice = "ask for less detail, or load the model with a larger context.contextSize";
    const message = `the pictures up to ${picture.path} take ${entries} tokens, but the context holds ${vision.contextSize}; ${advice}`;
    throw new WeftError("context-full", message, { param: "messages" });
  }
  return pictures;
}

/** Encodes the pictures, and writes their entries into the places that `prompts` has for them. */
export async function insertPictures(
  vision: Vision | undefined,
  pictures: PreparedPicture[],
  prompts: TokenLists,
  job: JobOptions,
): Promise<{ vectors: Float32Array<ArrayBuffer>; vectorSize: number }> {
  const images = pictures.length > 0 ? await vision!.encode(pictures, job) : [];
  const vectors = new Float32Array(images.reduce((count, image) => count + image.vectors.length, 0));
  // The vectors go in the prompt's order, which may not be that of the messages.
  const placed = images.map((image, number) => ({ ...image, at: prompts.indexOf(PICTURE_TOKEN - number) }));
  let end = 0;
  for (const image of placed.sort((a, b) => a.at - b.at)) {
    prompts.set(image.words, image.at);
    vectors.set(image.vectors, end);
    end += image.vectors.length;
  }
  return { vectors, vectorSize: vision?.facts.vectorSize ?? 0 };
}

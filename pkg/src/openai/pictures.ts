// Puts the entries of a chat's pictures into its rendered prompt.

import type { PreparedPicture, Vision } from "../engine/vision.js";
import { PICTURE_TOKEN } from "../shared/protocol.js";
import type { TokenLists } from "../shared/token-lists.js";
import type { JobOptions } from "../shared/types.js";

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

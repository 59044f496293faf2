// Checks the pictures that a caller gives, and takes them out of a conversation.

import * as check from "./check.js";
import { messageOf, WeftError } from "./errors.js";
import type { PictureSource } from "./protocol.js";
import type { AnyMessage, ImageDetail } from "./types.js";

export interface GivenPicture {
  /** Where the call has it, for errors. */
  path: string;
  /** A string is a URL. */
  source: Promise<ImageBitmap> | Blob | PictureSource;
  detail: ImageDetail;
}

const INPUTS =
  "a Blob (a file's bytes go in one), a browser's canvas, image or video frame, or { data, width, height }";

/** A picture that can change, such as a canvas or a buffer, is copied as it is now. */
function snapshot(path: string, image: unknown): GivenPicture["source"] {
  if (image instanceof Blob) return image;
  const { data, width, height } = (image ?? {}) as Record<string, unknown>;
  if (data !== undefined) {
    if (!/^Uint8(Clamped)?Array$/.test(check.classOf(data))) check.refuse(`${path}.data`, "a Uint8Array", data);
    const size = {
      width: check.integer(`${path}.width`, width, 1),
      height: check.integer(`${path}.height`, height, 1),
    };
    const { length } = data as Uint8Array;
    if (![1, 3, 4].includes(length / size.width / size.height)) {
      check.refuseField(`${path}.data`, `has ${length} bytes, which is not 1, 3 or 4 for each of its pixels`);
    }
    return { data: new Uint8Array(data as Uint8Array), ...size };
  }
  const isDrawable =
    "createImageBitmap" in globalThis && /Element$|Canvas$|^(ImageBitmap|VideoFrame)$/.test(check.classOf(image));
  if (!isDrawable) check.refuse(path, INPUTS, image);
  const bitmap = createImageBitmap(image as ImageBitmapSource).catch((cause: unknown) => {
    throw new WeftError("invalid-argument", `the browser cannot draw it: ${messageOf(cause)}`, { cause });
  });
  // It is awaited when its turn comes.
  bitmap.catch(() => {});
  return bitmap;
}

function detailOf(path: string, detail: unknown): ImageDetail {
  // OpenAI has "original" for the most that a model takes.
  return detail === "original"
    ? "high"
    : check.oneOf(path, (detail ?? undefined) as ImageDetail, ["auto", "low", "high"]);
}

export function givenImage(image: unknown, detail: unknown): GivenPicture {
  return { path: "image", detail: detailOf("detail", detail), source: snapshot("image", image) };
}

export function givenPart(path: string, part: Record<string, unknown>): GivenPicture {
  if (part.type === "image") {
    return { path, detail: detailOf(`${path}.detail`, part.detail), source: snapshot(`${path}.image`, part.image) };
  }
  const within = `${path}.image_url`;
  const given = part.image_url as string | Record<string, unknown>;
  const { url, detail = part.detail } = check.record(within, typeof given === "string" ? { url: given } : given);
  return { path, detail: detailOf(`${within}.detail`, detail), source: check.string(`${within}.url`, url) };
}

/** Returns the messages with a bare part in the place of each picture, and those parts as they were, each with its path. */
export function takePictures(messages: readonly AnyMessage[]) {
  const parts: [path: string, part: Record<string, unknown>][] = [];
  const bare = Array.from(messages, (message, index) => {
    if (!Array.isArray(message.content)) return message;
    const content = message.content.map((part: Record<string, unknown> | null, nth) => {
      if (part?.type !== "image_url" && part?.type !== "image") return part;
      parts.push([`messages[${index}].content[${nth}]`, part]);
      return { type: "image" };
    });
    return { ...message, content };
  });
  return { messages: bare as AnyMessage[], parts };
}

export function refusePicture(path: string): never {
  const advice = "if the model can see, load it with images: true";
  return check.refuseField(path, `is a picture, but the model was loaded to read only text; ${advice}`, "unsupported");
}

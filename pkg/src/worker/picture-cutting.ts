// The methods of a picture worker, which has the module of `crates/images` in place of the engine.

import { digest, initSync, Picture, Processor, readDataUrl } from "../../bindings/weft_images.js";
import type { PictureRequest, ProcessorFacts } from "../shared/protocol.js";
import { type Call, failCall, isEngineError } from "./call.js";
import { createMemory } from "./instance.js";

/** Pixels are copied so many at a time, so that a large picture is not in memory once more. */
const STRIP_PIXELS = 1 << 20;

let processor: Processor;

/** `read` gives the bytes of some rows. */
function fromRows(
  { width, height }: { width: number; height: number },
  read: (top: number, rows: number) => Uint8Array,
): Picture {
  const [picture, step] = [new Picture(width, height), Math.ceil(STRIP_PIXELS / width)];
  for (let top = 0; top < height; top += step) {
    const rows = Math.min(step, height - top);
    const bytes = read(top, rows);
    picture.setPixels(top * width, bytes, bytes.length / rows / width);
  }
  return picture;
}

function fromBitmap(bitmap: ImageBitmap): Picture {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })!;
  try {
    return fromRows(bitmap, (top, rows) => {
      // A new size also clears the canvas.
      Object.assign(context.canvas, { width: bitmap.width, height: rows });
      context.drawImage(bitmap, 0, -top);
      return new Uint8Array(context.getImageData(0, 0, bitmap.width, rows).data.buffer);
    });
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
    return failCall("invalid-argument", `the browser does not give its pixels: ${error.message}`);
  } finally {
    bitmap.close();
  }
}

/** The library gives the same pixels everywhere. A browser knows further formats, such as AVIF, and in Safari HEIC. */
async function cutFile(file: Uint8Array<ArrayBuffer>, wishes: string) {
  try {
    return processor.cutFile(file, wishes);
  } catch (error) {
    if (!isEngineError(error) || error.code !== "unsupported" || !globalThis.createImageBitmap) throw error;
    const bitmap = await createImageBitmap(new Blob([file])).catch(() => failCall(error.code, error.message));
    const picture = fromBitmap(bitmap);
    try {
      return processor.cutPixels(picture, wishes);
    } finally {
      picture.free();
    }
  }
}

export const pictureCuttingMethods = {
  /** Makes this worker a picture worker. */
  openProcessor(_: Call, module: WebAssembly.Module, settings: string) {
    initSync({ module, memory: createMemory() });
    processor = new Processor(settings);
  },

  processorFacts: () => JSON.parse(processor.facts()) as ProcessorFacts,

  /** Returns a key for the picture's content and, unless that is known, its tiles and the texts between them. */
  async cutPicture(call: Call, { source, detail, allowance, known }: PictureRequest) {
    let [picture, file]: [Picture?, Uint8Array<ArrayBuffer>?] = [];
    if (typeof source === "string") file = readDataUrl(source) as Uint8Array<ArrayBuffer>;
    else if ("byteLength" in source) file = new Uint8Array(source);
    else if (!("data" in source)) picture = fromBitmap(source);
    else {
      const rowBytes = source.data.length / source.height;
      picture = fromRows(source, (top, rows) => source.data.subarray(top * rowBytes, (top + rows) * rowBytes));
    }
    try {
      const key = `${detail} ${picture?.digest() ?? digest(file!)}`;
      if (known.includes(key)) return { key, parts: [] };
      const wishes = JSON.stringify([detail, allowance]);
      const parts = picture ? processor.cutPixels(picture, wishes) : await cutFile(file!, wishes);
      for (const part of parts) if (typeof part !== "string") call.transfer.push(part[0].buffer);
      return { key, parts };
    } finally {
      picture?.free();
    }
  },
};

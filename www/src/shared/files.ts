// Reads a visitor's text files, and hands them files to save.

import { size } from "./format.js";
import { Problem } from "./notice.js";

/** Windows marks its UTF-16 files with these first two bytes. Any other file has to be UTF-8. */
const UTF16_MARKS: Partial<Record<string, string>> = { "255,254": "utf-16le", "254,255": "utf-16be" };

/** Gives a file's text without its byte-order mark, or throws a problem that says why it is no text. */
export async function readText(file: File, maxBytes: number): Promise<string> {
  const name = `“${file.name}”`;
  if (file.size > maxBytes) throw new Problem(`${name} has ${size(file.size)}, and the limit is ${size(maxBytes)}.`);
  const buffer = await file.arrayBuffer().catch((cause: unknown) => {
    throw new Problem(`${name} cannot be read. It may be a folder, or have been moved.`, { cause });
  });
  const bytes = new Uint8Array(buffer);
  try {
    const text = new TextDecoder(UTF16_MARKS[bytes.subarray(0, 2).join()], { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {
    // Bytes that are no characters get the same message as the zeros of a binary file.
  }
  throw new Problem(`${name} is not UTF-8 text. If it is a text, save it as UTF-8 and open it again.`);
}

/** A browser may ask where to save a file before it reads it. */
const SAVING_MS = 60_000;

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

/** Joins texts, such as a model's name, into the first part of a file name that every system takes. */
export function fileStem(...parts: string[]): string {
  const words = parts.join(" ").match(/[\p{L}\p{N}_]+(\.\d+)?/gu) ?? [];
  return words
    .filter((word) => word !== "gguf")
    .join("-")
    .slice(0, 100);
}

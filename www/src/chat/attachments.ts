// The pictures that wait in the composer for their message.

import { signal } from "@preact/signals";
import { Activity } from "../shared/activity.js";
import { errorNotice, type Notice } from "../shared/notice.js";
import { newId, type Picture } from "./conversation.js";
import { PICTURE_TYPE, type PictureFile } from "./records.js";

const MAX_PICTURES = 16;
/** A larger file is stored as a JPEG of at most this side, which is about the most that the models take in. */
const MAX_KEPT_BYTES = 1e6;
const MAX_SIDE = 2048;
const JPEG_QUALITY = 0.9;

export interface Attachment extends Picture {
  file: PictureFile;
}

/** Some systems give a phone's HEIC files no type. */
export const looksLikePicture = ({ type, name }: File): boolean =>
  type.startsWith("image/") || /\.hei[cf]$/i.test(name);

/** Takes the pictures out of a paste, if it is one of pictures. */
export function pastedPictures(event: ClipboardEvent): File[] {
  const { files, types } = event.clipboardData!;
  // Office programs copy a picture of their text along with it. A file manager copies a file's name along with the file.
  const isText = types.includes("text/plain") && types.includes("text/html");
  const pictures = isText || event.defaultPrevented ? [] : [...files].filter(looksLikePicture);
  if (pictures.length > 0) event.preventDefault();
  return pictures;
}

export const blobOf = ({ type, bytes }: PictureFile): Blob => new Blob([bytes], { type });

function asSmallJpeg(bitmap: ImageBitmap): Promise<Blob> {
  const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const context = new OffscreenCanvas(width, height).getContext("2d")!;
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return context.canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
}

/** Rejects if the browser cannot draw the file. */
async function toKeep(file: File): Promise<PictureFile> {
  const bitmap = await createImageBitmap(file);
  try {
    const kept = file.size <= MAX_KEPT_BYTES && PICTURE_TYPE.test(file.type) ? file : await asSmallJpeg(bitmap);
    return { type: kept.type, bytes: await kept.arrayBuffer() };
  } finally {
    bitmap.close();
  }
}

export class Attachments {
  readonly list = signal<readonly Attachment[]>([]);
  readonly activity = new Activity();

  /** With `elsewhere`, they go to an editor instead. */
  async add(files: File[], elsewhere?: (attachment: Attachment) => void): Promise<void> {
    if (files.length === 0) return;
    return this.activity.enqueue("Adding…", async () => {
      let notice: Notice | undefined;
      for (const given of files) {
        if (this.list.value.length >= MAX_PICTURES)
          return errorNotice(`A message takes up to ${MAX_PICTURES} pictures.`);
        try {
          const attachment = { id: newId(), name: given.name, file: await toKeep(given) };
          if (elsewhere) elsewhere(attachment);
          else this.list.value = [...this.list.value, attachment];
        } catch (cause) {
          const text = `“${given.name}” is no picture that this browser can read. JPEG, PNG and WebP files work.`;
          notice = errorNotice(text, cause);
        }
      }
      return notice;
    });
  }

  remove({ id }: Picture): void {
    this.list.value = this.list.value.filter((other) => other.id !== id);
  }

  /** Empties the composer of them. */
  take(): readonly Attachment[] {
    const taken = this.list.value;
    this.list.value = [];
    this.activity.notice.value = undefined;
    return taken;
  }

  putBack(attachments: readonly Attachment[]): void {
    this.list.value = [...attachments.map((one) => ({ ...one, id: newId() })), ...this.list.value];
  }
}

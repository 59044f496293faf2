// Exports and imports chats, and says what came of it.

import { download } from "../shared/files.js";
import { count } from "../shared/format.js";
import { errorNotice, type Notice, noticeOf, Problem } from "../shared/notice.js";
import { askForPersistence } from "../shared/persistence.js";
import { archived, MAX_BYTES, readArchive, writeArchives } from "./archive.js";
import { pictureIds } from "./conversation.js";
import type { History } from "./history.js";
import type { PictureFile } from "./records.js";

/** The file also has what could not be stored, so it is the way out of a storage failure. */
export async function exportChats(history: History): Promise<Notice> {
  await history.refresh();
  const conversations = [...history.conversations.value.values()];
  const gap = history.readFailure.value ? " The stored chats cannot be read just now, so some may be missing." : "";
  if (conversations.length === 0) return { text: `There are no chats to export.${gap}` };
  const written: Blob[] = [];
  let missing = 0;
  for (const conversation of conversations) {
    const files = new Map<string, PictureFile>();
    for (const id of pictureIds(conversation)) {
      const file = await history.fileOf(conversation.id, id).catch(() => undefined);
      if (file) files.set(id, file);
      else missing++;
    }
    written.push(await archived(conversation, files));
  }
  const [archives, stem] = [writeArchives(written), `weft-chats-${new Date().toISOString().slice(0, 10)}`];
  archives.forEach((archive, nth) => download(`${stem}${nth > 0 ? `-${nth + 1}` : ""}.json`, archive));
  const parts = archives.length > 1 ? `, in ${archives.length} files` : "";
  const lost = missing > 0 ? ` ${count(missing, "picture")} could not be read.` : "";
  const huge = archives.some(({ size }) => size > MAX_BYTES) ? " One chat is too large to be imported again." : "";
  return { text: `Exported ${count(conversations.length, "chat")}${parts}.${gap}${lost}${huge}` };
}

export async function importChats(history: History, file: File): Promise<Notice> {
  try {
    const { added, extended, unchanged } = await history.import(...(await readArchive(file)));
    askForPersistence();
    const sentences = [
      `Imported ${count(added, "new chat")}.`,
      extended > 0 && `Added messages to ${count(extended, "chat")}.`,
      unchanged > 0 && `${count(unchanged, "chat")} ${unchanged === 1 ? "was" : "were"} here already.`,
    ];
    return { text: sentences.filter(Boolean).join(" ") };
  } catch (cause) {
    const notice =
      cause instanceof Problem
        ? noticeOf(cause)
        : errorNotice("The browser cannot store these chats. Its storage may be full.", cause);
    return { ...notice, text: `${notice.text} Nothing was imported.` };
  }
}

// The file to which chats are exported, in version 2. Every later release must read this and version 1.
//
// It is JSON: { "format": "weft-chats", "version": 2, "conversations": [...] }, with those of conversation.ts. One that has
// pictures also has "files": a data: URL for the id of each.

import * as v from "valibot";
import { readText } from "../shared/files.js";
import { Problem } from "../shared/notice.js";
import { blobOf } from "./attachments.js";
import { type Conversation, ID_PATTERN } from "./conversation.js";
import { PICTURE_TYPE, type PictureFile, type PictureFiles } from "./records.js";

const FORMAT = "weft-chats";
const VERSION = 2;
export const MAX_BYTES = 250e6;

/** JSON writes null for the logarithm of a probability of zero. */
const logprob = v.pipe(
  v.nullable(v.number()),
  v.transform((value) => value ?? -Infinity),
);
const probability = { bytes: v.array(v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(255))), logprob };
const place = { id: v.string(), parent: v.string() };

const pictures = v.optional(v.array(v.object({ id: v.string(), name: v.string() })));

function fromDataUrl(url: string): PictureFile | null {
  const [head, type] = /^data:([^;]*);base64,/.exec(url) ?? [];
  if (!head || !PICTURE_TYPE.test(type)) return null;
  try {
    const text = atob(url.slice(head.length));
    return { type, bytes: new Uint8Array(text.length).map((_, at) => text.charCodeAt(at)).buffer };
  } catch {
    return null;
  }
}

const FileSchema = v.pipe(v.string(), v.transform(fromDataUrl), v.custom<PictureFile>(Boolean));

const TurnSchema = v.variant("role", [
  v.object({ role: v.literal("user"), content: v.string(), pictures, ...place }),
  v.object({
    role: v.literal("assistant"),
    content: v.string(),
    reasoning: v.optional(v.string()),
    model: v.string(),
    unseen: v.optional(v.object({ messages: v.number(), contextSize: v.number() })),
    end: v.optional(
      v.object({
        reason: v.picklist(["finished", "max-tokens", "context-full"]),
        tokens: v.number(),
        tokensPerSecond: v.number(),
        promptTokens: v.number(),
        reusedTokens: v.number(),
      }),
    ),
    tokens: v.optional(v.array(v.object({ ...probability, top: v.array(v.object(probability)) }))),
    ...place,
  }),
]);

const HeaderSchema = v.object({ format: v.literal(FORMAT), version: v.number() });

const ArchiveSchema = v.object({
  version: v.picklist([1, VERSION]),
  conversations: v.array(
    v.object({
      id: v.pipe(v.string(), v.regex(ID_PATTERN)),
      updated: v.pipe(v.number(), v.finite()),
      turns: v.pipe(v.array(TurnSchema), v.nonEmpty()),
      chosen: v.record(v.string(), v.string()),
      files: v.optional(v.record(v.string(), FileSchema), {}),
    }),
  ),
});

function asDataUrl(file: PictureFile): Promise<unknown> {
  const reader = new FileReader();
  return new Promise((resolve, reject) => {
    Object.assign(reader, { onload: () => resolve(reader.result), onerror: reject }).readAsDataURL(blobOf(file));
  });
}

/** One conversation as an archive has it. */
export async function archived(conversation: Conversation, files: PictureFiles): Promise<Blob> {
  const urls = await Promise.all(Array.from(files, async ([id, file]) => [id, await asDataUrl(file)] as const));
  return new Blob([JSON.stringify({ ...conversation, ...(urls.length > 0 && { files: Object.fromEntries(urls) }) })]);
}

/** Puts such conversations into as many archives as it takes for each to be imported again. */
export function writeArchives(conversations: Blob[]): Blob[] {
  const [head, tail] = [`{"format":"${FORMAT}","version":${VERSION},"conversations":[`, "]}\n"];
  const archives: Blob[] = [];
  for (const conversation of conversations) {
    const fits = (archives.at(-1)?.size ?? Infinity) + conversation.size + tail.length < MAX_BYTES;
    archives.push(new Blob(fits ? [archives.pop()!, ",", conversation] : [head, conversation]));
  }
  return archives.map((archive) => new Blob([archive, tail], { type: "application/json" }));
}

/** Says where an issue lies, as in "in chat 2, message 5, “content” is missing". */
function describe({ path, input }: v.BaseIssue<unknown>): string {
  const keys = path!.map(({ key }) => key);
  const numbered = (noun: string, index: unknown) => (typeof index === "number" ? [`${noun} ${index + 1}`] : []);
  const where = [...numbered("in chat", keys[1]), ...(keys[2] === "turns" ? numbered("message", keys[3]) : [])];
  const field = keys[2] === "files" ? "files" : keys.findLast((key) => typeof key === "string");
  return [...where, `“${field}” is ${input === undefined ? "missing" : "wrong"}`].join(", ");
}

/** Finds what a schema cannot: ids that repeat, and messages that follow none before them. */
function faultInTrees(conversations: Conversation[]): string | undefined {
  const chats = new Set<string>();
  for (const [chat, { id, turns }] of conversations.entries()) {
    if (chats.has(id)) return `chat ${chat + 1} has the id of an earlier one`;
    chats.add(id);
    const earlier = new Set([id]);
    for (const [index, turn] of turns.entries()) {
      const which = `in chat ${chat + 1}, message ${index + 1}`;
      if (earlier.has(turn.id)) return `${which} has the id of an earlier one`;
      if (!earlier.has(turn.parent)) return `${which} follows a message that is missing`;
      earlier.add(turn.id);
    }
  }
}

/** Throws a problem that names the first fault, if the file has any. */
export async function readArchive(file: File): Promise<[Conversation[], PictureFiles]> {
  const refusal = (fault: string, cause?: unknown) => new Problem(`“${file.name}” ${fault}.`, { cause });
  const foreign = "is not a file of exported chats. Choose one that “Export” has saved";

  const text = await readText(file, MAX_BYTES);
  if (text.trim() === "") throw refusal("is empty");
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw refusal(text.includes(FORMAT) ? "is cut short or damaged: it is not valid JSON" : foreign, cause);
  }
  if (!v.is(v.pick(HeaderSchema, ["format"]), json)) throw refusal(foreign);
  if (v.is(HeaderSchema, json) && json.version > VERSION) {
    throw refusal("comes from a newer version of this page. Reload the page, and try again");
  }

  const { success, output, issues } = v.safeParse(ArchiveSchema, json, { abortEarly: true });
  if (!success) throw refusal(`is damaged: ${describe(issues[0])}`, issues[0].message);
  const fault = faultInTrees(output.conversations);
  if (fault) throw refusal(`is damaged: ${fault}`);
  return [
    output.conversations.map(({ id, updated, turns, chosen }) => ({ id, updated, turns, chosen })),
    new Map(output.conversations.flatMap(({ files }) => Object.entries(files))),
  ];
}

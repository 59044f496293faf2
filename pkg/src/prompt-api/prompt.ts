// The specification's "validate and canonicalize a prompt": from a call's arguments to a chat's messages.

import type { ResponseFormat } from "../openai/types.js";
import { classOf } from "../shared/check.js";
import type { ChatMessage, ContentPart, ImageInput } from "../shared/types.js";
import { notSupported } from "./errors.js";
import { MESSAGE_TYPES, readEffort } from "./options.js";
import type * as api from "./types.js";
import { isSequence, oneOf, required, sequence } from "./webidl.js";

export interface Constraint {
  format: ResponseFormat;
  /** The caller's own, which has the last word. */
  regExp?: RegExp;
}

export interface Prompt {
  messages: ChatMessage[];
  /** Whether the reply goes on from the last message. */
  hasPrefix: boolean;
  constraint?: Constraint;
  effort?: api.LanguageModelThinkingEffort;
}

/** Unicode's case folding takes the signs for kelvin, ohm and the like as letters. Without the flag `u`, JavaScript does not. */
const NO_UNICODE_CAPITALS = String.raw`(?=[^\u017f\u1e9e\u2126\u212a\u212b]*$)`;

type Part = { type: "text"; text: string } | { type: "image"; image: Promise<ImageInput> | ImageInput };

/** Reading a pixel throws a "SecurityError" if the picture is another origin's. */
function unlessTainted(bitmap: ImageBitmap): ImageBitmap {
  const context = new OffscreenCanvas(1, 1).getContext("2d")!;
  context.drawImage(bitmap, 0, 0);
  context.getImageData(0, 0, 1, 1);
  return bitmap;
}

/** A session keeps its pictures, so one that can change is copied as it is now, or as soon as it has loaded. */
function copyOfPicture(path: string, value: unknown): Promise<ImageInput> | ImageInput {
  const kind = classOf(value);
  if (kind === "Blob" || kind === "File" || kind === "ArrayBuffer" || ArrayBuffer.isView(value)) {
    return new Blob([value as BlobPart]);
  }
  if (!/Element$|Canvas$|^(ImageBitmap|ImageData|VideoFrame)$/.test(kind)) {
    throw new TypeError(`${path} must be a Blob, a file's bytes, or something that a canvas can draw`);
  }
  const [copy, element] = [() => createImageBitmap(value as ImageBitmapSource), value as HTMLImageElement];
  const bitmap = (element.complete === false ? element.decode().then(copy) : copy()).then(unlessTainted);
  // It is awaited later, unless the rest of the prompt is refused.
  bitmap.catch(() => {});
  return bitmap;
}

function readParts(path: string, role: string, content: unknown, takesImages: boolean): Part[] {
  if (!isSequence(content)) return [{ type: "text", text: String(content) }];
  const parts: Part[] = [];
  sequence(path, content as Iterable<api.LanguageModelMessageContent>, ({ type, value }, path) => {
    const last = parts.at(-1);
    required(`${path}.value`, value);
    if (oneOf(`${path}.type`, type, MESSAGE_TYPES) === "text") {
      if (/Blob|File|Buffer|Array$|Element$|Canvas$|^Image|^VideoFrame/.test(classOf(value))) {
        throw new TypeError(`${path}.value must be a string`);
      }
      const text = `${value as string}`;
      if (last?.type === "text") last.text += text;
      else parts.push({ type: "text", text });
    } else if (type === "image" && takesImages && role !== "assistant") {
      parts.push({ type, image: copyOfPicture(`${path}.value`, value) });
    } else {
      const cure = type === "image" && !takesImages ? '; create it with expectedInputs: [{ type: "image" }]' : "";
      throw notSupported(`${path}: this session takes no ${type} from the ${role}${cure}`);
    }
  });
  return parts;
}

async function contentOf(parts: Part[]): Promise<string | ContentPart[]> {
  if (parts.every((part) => part.type === "text")) return parts.at(0)?.text ?? "";
  return Promise.all(parts.map(async (part) => (part.type === "text" ? part : { ...part, image: await part.image })));
}

/** Returns the constraint, and the words that tell the model of it. */
function readConstraint(given: unknown): [Constraint, string] {
  if (Object(given) !== given) throw new TypeError("responseConstraint must be a JSON Schema or a RegExp");
  if (classOf(given) === "RegExp") {
    const { source, flags } = given as RegExp;
    const narrowing = flags.includes("i") && !/[uv]/.test(flags) ? NO_UNICODE_CAPITALS : "";
    const pattern = `^${narrowing}(?${flags.replace(/[^is]/g, "")}:${source})$`;
    const regExp = new RegExp(source, flags.replace(/[gy]/g, ""));
    return [{ format: { type: "pattern", pattern }, regExp }, `Answer with text that matches ${String(regExp)}`];
  }
  let json: string;
  try {
    json = JSON.stringify(given);
  } catch (cause) {
    throw Object.assign(notSupported("responseConstraint cannot be written as JSON"), { cause });
  }
  if (!json?.startsWith("{")) throw new TypeError("responseConstraint must be a JSON Schema or a RegExp");
  const format = { type: "json_schema", schema: JSON.parse(json) as object } as const;
  return [{ format }, `Answer with JSON that fits this schema: ${json}`];
}

/** Reads all of its arguments before it first waits, since the caller may then change them. */
export async function readPrompt(
  input: unknown,
  takesImages: boolean,
  options: api.LanguageModelPromptOptions,
  name = "input",
): Promise<Prompt> {
  const [{ responseConstraint, omitResponseConstraintInput }, effort] = [options, readEffort(options)];
  const listed = isSequence(input) ? [...input] : [{ role: "user", content: String(input) }];
  const given = (listed.length > 0 ? listed : [{ role: "user", content: "" }]) as api.LanguageModelMessage[];
  const messages = sequence(name, given, (message, path) => {
    const role = oneOf(`${path}.role`, message.role, ["system", "user", "assistant"]);
    const parts = readParts(`${path}.content`, role, required(`${path}.content`, message.content), takesImages);
    return { role, parts, prefix: Boolean(message.prefix), path };
  });
  for (const [index, { role, prefix, path }] of messages.entries()) {
    if (prefix && (role !== "assistant" || index < messages.length - 1)) {
      throw new DOMException(`${path}: only the assistant's message can be a prefix, and only the last`, "SyntaxError");
    }
    if (role === "system" && index > 0) throw new TypeError(`${path}: a system message must come first`);
  }
  const hasPrefix = messages.at(-1)!.prefix;

  if (omitResponseConstraintInput && responseConstraint === undefined) {
    throw new TypeError("omitResponseConstraintInput needs a responseConstraint");
  }
  const [constraint, guidance] = responseConstraint === undefined ? [] : readConstraint(responseConstraint);
  if (guidance && !omitResponseConstraintInput) {
    const end = messages.length - Number(hasPrefix);
    if (messages[end - 1]?.role !== "user") messages.splice(end, 0, { ...messages[0], role: "user", parts: [] });
    const { parts } = messages.at(hasPrefix ? -2 : -1)!;
    const last = parts.at(-1);
    if (last?.type === "text") last.text += `\n\n${guidance}`;
    else parts.push({ type: "text", text: guidance });
  }
  const contents = await Promise.all(messages.map(({ parts }) => contentOf(parts)));
  return {
    messages: messages.map(({ role }, index) => ({ role, content: contents[index] })),
    hasPrefix,
    constraint,
    effort,
  };
}

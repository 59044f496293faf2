// Checks the request of a transcription or a translation, which comes as an object or as a form.

import type { TranscriptionRequest } from "../openai/audio-types.js";
import * as check from "../shared/check.js";
import { WeftError } from "../shared/errors.js";
import { Fields } from "../shared/fields.js";
import { languageCode } from "./languages.js";
import type { Whisper } from "./whisper.js";

export interface CheckedRequest {
  task: "transcribe" | "translate";
  file: unknown;
  /** A code. Without one, the language is detected. */
  language?: string;
  prompt: string;
  format: NonNullable<TranscriptionRequest["response_format"]>;
  /** The alignment heads, if the times of words are wanted. */
  heads?: [layer: number, head: number][];
  wantsLogprobs: boolean;
  temperature: number;
  seed: number;
  streams: boolean;
}

const LISTS = ["timestamp_granularities", "include"];
const MAX_SEED = 2 ** 31 - 1;

/** A form has only strings and files. What is not of its field's type stays a string, and is refused as one. */
function fromForm(form: FormData): TranscriptionRequest {
  const fields = new Map<string, unknown>();
  form.forEach((value, key) => {
    const name = key.replace(/\[\d*\]$/, "");
    if (value === "") return;
    if (LISTS.includes(name)) fields.set(name, [...((fields.get(name) ?? []) as unknown[]), value]);
    else if (typeof value !== "string") fields.set(name, value);
    else if (name === "stream" && /^(true|false)$/i.test(value)) fields.set(name, /true/i.test(value));
    else fields.set(name, ["temperature", "seed"].includes(name) && !isNaN(+value) ? +value : value);
  });
  return Object.fromEntries(fields) as unknown as TranscriptionRequest;
}

function readList<const T>(name: string, given: unknown = [], allowed: readonly T[]): T[] {
  if (!Array.isArray(given)) check.refuse(name, "an array", given);
  return Array.from(given, (item, index) => check.oneOf(`${name}[${index}]`, item ?? null, allowed));
}

function readLanguage(given: string | undefined, whisper: Whisper): string | undefined {
  if (!given || given === "auto") return whisper.ownLanguage;
  const [code, known] = [languageCode(given), whisper.languages.size > 0 ? [...whisper.languages.keys()] : ["en"]];
  return known.includes(code)
    ? code
    : check.refuse("language", `one that ${whisper.name} knows (${known.join(", ")})`, given);
}

export function readRequest(task: CheckedRequest["task"], given: unknown, whisper: Whisper): CheckedRequest {
  if (task === "translate" && !whisper.translates) {
    const advice = "take a multilingual Whisper other than turbo and the distilled ones";
    throw new WeftError("unsupported", `${whisper.name} was not trained to translate; ${advice}`);
  }
  const fields = new Fields(given instanceof FormData ? fromForm(given) : (given as TranscriptionRequest));
  const format = check.oneOf("response_format", fields.take("response_format"), [
    "json",
    "verbose_json",
    "text",
    "srt",
    "vtt",
  ]);
  const times = readList("timestamp_granularities", fields.take("timestamp_granularities"), ["segment", "word"]);
  if (times.includes("word") && format !== "verbose_json") {
    check.refuseField("timestamp_granularities", 'needs the response_format "verbose_json"');
  }
  const [streams, temperature] = [fields.flag("stream"), fields.number("temperature", 0, 1) ?? 0];
  if (streams && (format === "srt" || format === "vtt")) {
    check.refuseField("stream", `cannot go with ${format}; stream verbose_json, and give its segments to toSubtitles`);
  }
  const wantsLogprobs = readList("include", fields.take("include"), ["logprobs"]).length > 0;
  if (wantsLogprobs && !streams && !format.endsWith("json"))
    check.refuseField("include", "needs a response_format of JSON");
  check.oneOf("chunking_strategy", fields.take("chunking_strategy"), ["auto"]);
  const request = {
    task,
    file: fields.take("file"),
    language: readLanguage(fields.string("language"), whisper),
    prompt: fields.string("prompt")?.trim() ?? "",
    format,
    heads: times.includes("word") ? whisper.alignmentHeads() : undefined,
    wantsLogprobs,
    temperature,
    // At temperature 0 the same file always gives the same text, even where a window is tried again.
    seed: fields.integer("seed", 0, MAX_SEED) ?? (temperature > 0 ? Math.floor(Math.random() * MAX_SEED) : 0),
    streams,
  };
  fields.refuseRest();
  return request;
}

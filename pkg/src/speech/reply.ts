// Puts a transcript into OpenAI's shapes.

import type * as api from "../openai/audio-types.js";
import { toSubtitles } from "../shared/subtitles.js";
import { LANGUAGE_NAMES } from "./languages.js";
import type { Part } from "./parts.js";
import type { CheckedRequest } from "./request.js";
import type { Transcript } from "./transcription.js";

/** What the request asks for beside the text. */
function detailsOf({ format, heads, wantsLogprobs }: CheckedRequest, parts: Part[]) {
  return {
    ...(format === "verbose_json" && { segments: parts.map(({ segment }) => segment) }),
    ...(heads && { words: parts.flatMap(({ words }) => words) }),
    ...(wantsLogprobs && { logprobs: parts.flatMap(({ logprobs }) => logprobs()) }),
  };
}

const textOf = ({ segment: { id, text } }: Part) => (id === 0 ? text.trimStart() : text);

function jsonOf(request: CheckedRequest, { parts, language = "", duration }: Transcript) {
  const facts = { task: request.task, language: LANGUAGE_NAMES.get(language) ?? "", duration };
  return {
    ...(request.format === "verbose_json" && facts),
    text: parts.map(textOf).join(""),
    ...detailsOf(request, parts),
  };
}

export function replyOf(request: CheckedRequest, transcript: Transcript): api.Transcription | string {
  const [{ format }, { parts, duration }] = [request, transcript];
  if (format === "srt" || format === "vtt")
    return toSubtitles(
      parts.map(({ segment }) => segment),
      format,
    );
  const json = jsonOf(request, transcript);
  return format === "text" ? `${json.text}\n` : { ...json, usage: { type: "duration", seconds: Math.ceil(duration) } };
}

export function deltaOf(request: CheckedRequest, part: Part): api.TranscriptionEvent {
  return { type: "transcript.text.delta", delta: textOf(part), ...detailsOf(request, [part]) };
}

export function doneOf(request: CheckedRequest, transcript: Transcript): api.TranscriptionEvent {
  return { type: "transcript.text.done", ...jsonOf(request, transcript) };
}

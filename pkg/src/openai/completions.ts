// `completions.create`: the fields that only a completion has, and the shapes of its chunks and its reply.

import * as check from "../shared/check.js";
import type { Logprobs } from "../shared/events.js";
import { Fields } from "../shared/fields.js";
import { jobOptions } from "../shared/job.js";
import { boundedText } from "../shared/texts.js";
import type { JobOptions } from "../shared/types.js";
import { textDecoder, type Vocabulary } from "../shared/vocabulary.js";
import { codePrompts } from "./infill.js";
import { inLogarithms } from "./logprobs.js";
import { promptText, readPrompts } from "./prompts.js";
import * as common from "./request.js";
import { type ChunkFormat, collect, startStream } from "./stream.js";
import type * as api from "./types.js";
import { sum } from "./usage.js";

type CompletionChunkChoice = api.CompletionChunk["choices"][number];

/** This is OpenAI's default too. */
const DEFAULT_MAX_TOKENS = 16;

/** Counts where each token starts in a text. The text itself cannot tell, as it may be held back for a stop string. */
function offsetCounter(vocabulary: Vocabulary, offset: number, spellsControl: boolean): (token: number) => number {
  const decoder = textDecoder();
  return (token) => {
    const start = offset;
    offset += decoder.decode(vocabulary.bytesOf(token, spellsControl), { stream: true }).length;
    return Math.max(0, start);
  };
}

function listed(vocabulary: Vocabulary, all: Logprobs[], offsets: number[]): api.CompletionLogprobs {
  // Tokens that are parts of characters all have the key U+FFFD. In reverse order, the likeliest is written last and
  // stays. As at OpenAI, the token itself is always among them.
  const byText = ({ drawn, top }: Logprobs) =>
    Object.fromEntries([...top, drawn].toReversed().map(([id, logprob]) => [vocabulary.textOf(id), logprob]));
  return {
    tokens: all.map(({ drawn }) => vocabulary.textOf(drawn[0])),
    token_logprobs: all.map(({ drawn }) => drawn[1]),
    top_logprobs: all.map(byText),
    text_offset: offsets,
  };
}

function promptLogprobs(vocabulary: Vocabulary, text: string, first: number, others: Logprobs[]) {
  const tokens = [first, ...others.map(({ drawn }) => drawn[0])];
  // The tokenizer may have put BOS or a space before the text.
  const added = vocabulary.spell(tokens).length - text.length;
  const offsets = tokens.map(offsetCounter(vocabulary, -added, true));
  const logprobs = listed(vocabulary, others, offsets);
  // Nothing predicts the first token. OpenAI has null there too, although its types do not say so.
  logprobs.tokens.unshift(vocabulary.textOf(first));
  logprobs.token_logprobs.unshift(null as never);
  logprobs.top_logprobs.unshift(null as never);
  return logprobs;
}

function chunkFormat(
  { vocabulary, info }: common.ServedModel,
  { reportsCandidates }: common.CheckedRequest,
  { echoed, healed }: { echoed?: (index: number) => string; healed: (index: number) => number[] },
  reportsEnd: boolean,
): ChunkFormat<"text_completion", CompletionChunkChoice> {
  const empty = (index: number) => ({ index, text: "", logprobs: null, finish_reason: null });
  const counters: ((token: number) => number)[] = [];
  return {
    object: "text_completion",
    idPrefix: "cmpl-",
    empty,
    opening: (index) => echoed && { ...empty(index), text: echoed(index) },
    prompt: ({ choice, first, logprobs }) => ({
      ...empty(choice),
      logprobs: promptLogprobs(vocabulary, echoed!(choice), first, logprobs),
    }),
    delta({ choice, delta, logprobs }) {
      const part = { ...empty(choice), text: delta.content };
      if (!logprobs || (!reportsEnd && info.endTokens.includes(logprobs.drawn[0]))) return part;
      // The first tokens of a healed reply begin in the prompt.
      const start = () => echoed?.(choice).length ?? -vocabulary.spell(healed(choice)).length;
      const offsetOf = (counters[choice] ??= offsetCounter(vocabulary, start(), false));
      const offsets = [offsetOf(logprobs.drawn[0])];
      return { ...part, logprobs: listed(vocabulary, [inLogarithms(logprobs, reportsCandidates)], offsets) };
    },
    closing: ({ choice, reason }) => ({ ...empty(choice), finish_reason: reason as "stop" | "length" }),
  };
}

function joinLogprobs(parts: CompletionChunkChoice[]): api.CompletionLogprobs {
  const each = parts.flatMap(({ logprobs }) => logprobs ?? []);
  return {
    tokens: each.flatMap((one) => one.tokens),
    token_logprobs: each.flatMap((one) => one.token_logprobs),
    top_logprobs: each.flatMap((one) => one.top_logprobs),
    text_offset: each.flatMap((one) => one.text_offset),
  };
}

/** Of each prompt's `tried` choices, keeps the `n` with the highest log-probability per generated token. */
function best<T extends { parts: CompletionChunkChoice[] }>(choices: T[], tried: number, n: number): T[] {
  const merit = ({ parts }: T) => {
    // Only a prompt's part starts with null.
    const generated = parts.flatMap(({ logprobs }) => logprobs?.token_logprobs[0] ?? []);
    return sum(generated) / Math.max(1, generated.length);
  };
  const ranked = (start: number) => choices.slice(start, start + tried).sort((a, b) => merit(b) - merit(a));
  return choices.flatMap((_, index) => (index % tried === 0 ? ranked(index).slice(0, n) : []));
}

export async function createCompletion(
  model: common.ServedModel,
  request: api.CompletionRequest,
  options?: JobOptions,
): Promise<api.Completion | AsyncIterable<api.CompletionChunk>> {
  const [job, fields] = [jobOptions(options), new Fields(request)];
  const [n, echoes] = [common.readChoiceCount(fields), fields.flag("echo")];
  const top = common.readProbabilityCount(fields, fields.integer("logprobs", 0, common.MAX_TOP_LOGPROBS));
  // Clients send a `best_of` of 1 whatever their `n` is.
  const bestOf = fields.integer("best_of", 1) ?? 1;
  if (bestOf > 1 && bestOf < n) check.refuse("best_of", `at least n, which is ${n}`, bestOf);
  const tried = Math.max(n, bestOf);
  if (tried > n && fields.has("stream", [false])) check.refuseField("best_of", "above n cannot be streamed");
  const maxTokens = common.readMaxTokens(fields) ?? DEFAULT_MAX_TOKENS;
  // A prompt of null is OpenAI's way to start a new document. One that is left out is a mistake.
  const given = fields.take("prompt") ?? (request?.prompt === null ? "" : undefined);
  const code = { suffix: boundedText("suffix", fields.take("suffix") ?? ""), heals: fields.flag("token_healing") };
  if (echoes && (code.suffix || code.heals)) {
    check.refuseField("echo", "cannot go with suffix or token_healing, which change the prompt");
  }
  if (code.heals && (["response_format", "grammar", "json_schema"] as const).some((name) => fields.has(name, [""]))) {
    check.refuseField("token_healing", "cannot go with a response_format, which would have to start in the prompt");
  }

  // Harnesses take the last entry to be the generated token, so with `echo` an end token must have one.
  const scoresPrompt = echoes && top !== undefined;
  const reportsSteps = scoresPrompt || tried > n;
  const topLogprobs = tried > n ? (top ?? 0) : top;
  const own = { n: tried, maxTokens, topLogprobs, scoresPrompt, reportsSteps };
  const [prompts, checked] = await Promise.all([readPrompts(given, model), common.checkRequest(fields, own, model)]);
  common.checkChoiceCount(prompts, tried);
  const source: common.PromptSource =
    code.suffix || code.heals ? await codePrompts(model, prompts, code, job.signal) : { input: { prompts } };
  const texts: string[] = [];
  const echoed = (choice: number, index = Math.floor(choice / tried)) =>
    (texts[index] ??= promptText(prompts[index], model));
  const healed = (choice: number) => source.healed?.[Math.floor(choice / tried)] ?? [];
  const format = chunkFormat(model, checked, { echoed: echoes ? echoed : undefined, healed }, reportsSteps);
  const stream = await startStream(model, source, checked, format, job);
  if (checked.streams) return stream;

  const reply = await collect(stream, (parts) => ({ parts }));
  const choices = (tried > n ? best(reply.choices, tried, n) : reply.choices).map(({ parts }, index) => ({
    index,
    text: parts.map(({ text }) => text).join(""),
    logprobs: top === undefined ? null : joinLogprobs(parts),
    finish_reason: parts.at(-1)!.finish_reason!,
  }));
  return { ...reply, object: "text_completion", choices };
}

// Checks the fields that chats and completions have in common, and builds the engine's request.

import type { Adapters } from "../engine/adapters.js";
import type { ModelClient } from "../engine/model-client.js";
import type { PreparedPicture, Vision } from "../engine/vision.js";
import { readChain, readSettings, type SamplerSettings } from "../sampling/request.js";
import * as check from "../shared/check.js";
import { Fields } from "../shared/fields.js";
import type { ContextSizes, EncodedChain, GenerationRequest } from "../shared/protocol.js";
import { encodeSteering } from "../shared/steering.js";
import { jsonCopy } from "../shared/texts.js";
import type { JobOptions, ModelInfo } from "../shared/types.js";
import type { Vocabulary } from "../shared/vocabulary.js";
import type { AudioTask } from "./audio-types.js";
import type { GenerationFields, ResponseFormat, ToolChoice } from "./types.js";

export const MAX_TOP_LOGPROBS = 100;
const MAX_CHOICES = 128;
const MAX_STOPS = 64;
const MAX_STOP_LENGTH = 1024;

/** All that an OpenAI call needs of its model. */
export interface ServedModel {
  engine: ModelClient;
  info: ModelInfo;
  vocabulary: Vocabulary;
  context: ContextSizes;
  adapters: Adapters;
  /** Runs one of a transcriber's calls, and refuses for any other model. */
  speech: (task: AudioTask, request: unknown, options?: JobOptions) => Promise<unknown>;
  /** Present if the model was loaded with `images`. */
  vision?: Vision;
  /** The file's defaults: each `general.sampling.NAME` under its NAME, and the tokens to ban under "suppress_tokens". */
  sampling: Readonly<Record<string, unknown>>;
}

/** The fields that each route reads in its own way. */
export interface RouteFields {
  /** More of the engine's `ReplyOptions`. */
  reply?: { tool_choice: unknown; parallel_tool_calls: boolean; raw_reasoning: boolean };
  /** The number of choices for each prompt. */
  n: number;
  /** With -1 there is no limit. With undefined, the model's file may set one. */
  maxTokens: number | undefined;
  topLogprobs: number | undefined;
  scoresPrompt?: boolean;
  /** Whether each token needs an event, even an end token or one that adds no text yet. */
  reportsSteps?: boolean;
}

/** What a request's replies go on from. */
export interface PromptSource {
  /** The engine's type of this name. */
  input: { chat: object } | { prompts: object[] };
  pictures?: PreparedPicture[];
  /** The tokens that token healing has taken from the end of each prompt. */
  healed?: number[][];
}

export interface CheckedRequest {
  /** The engine's `ReplyOptions` and its `GenerationSettings`. */
  reply: object;
  generationSettings: object;
  chain: EncodedChain;
  interventions: GenerationRequest["interventions"];
  n: number;
  /** The samplers' fields and the limits on the reply, with their defaults. */
  settings: SamplerSettings & { n_predict: number; stop: string[]; ignore_eos: boolean };
  streams: boolean;
  includesUsage: boolean;
  reportsProgress: boolean;
  timesEachToken: boolean;
  /** Whether the events have probabilities after the samplers, in place of log-probabilities. */
  reportsCandidates: boolean;
}

export function readChoiceCount(fields: Fields<GenerationFields>): number {
  return fields.integerByAnyName(["n", "n_cmpl"], 1, MAX_CHOICES) ?? 1;
}

export function readMaxTokens(fields: Fields<GenerationFields>): number | undefined {
  return fields.integerByAnyName(["max_completion_tokens", "max_tokens", "n_predict"], -1);
}

/** llama.cpp's way to ask for log-probabilities, in which 0 asks for none. */
export function readProbabilityCount(fields: Fields<GenerationFields>, otherwise?: number): number | undefined {
  const count = fields.integer("n_probs", 0, MAX_TOP_LOGPROBS) || undefined;
  if (count && otherwise && count !== otherwise) {
    check.refuseField("n_probs", `is ${count}, but OpenAI's field for the same asks for ${otherwise}`);
  }
  return count ?? otherwise;
}

function stopStrings(given: GenerationFields["stop"]): string[] {
  const list = typeof given === "string" ? [given] : (given ?? []);
  if (!check.isList(list)) check.refuse("stop", "a string or a list of them", list);
  if (list.length > MAX_STOPS) check.refuseField("stop", `has ${list.length} strings; the limit is ${MAX_STOPS}`);
  return Array.from(list, (stop, index) => {
    if (typeof stop === "string" && stop.length > 0 && stop.length <= MAX_STOP_LENGTH) return stop;
    return check.refuse(`stop[${index}]`, `a string of 1 to ${MAX_STOP_LENGTH} characters`, stop);
  });
}

function responseFormat(fields: Fields<GenerationFields>): ResponseFormat | undefined {
  const [format, gbnf, schema] = [fields.take("response_format"), fields.string("grammar"), fields.take("json_schema")];
  const formats: ResponseFormat[] = [];
  if (format?.type === "text") check.options(format, ["type"]);
  else if (format !== undefined) formats.push(format);
  if (gbnf) formats.push({ type: "gbnf", gbnf });
  if (schema !== undefined) formats.push({ type: "json_schema", json_schema: { schema } });
  if (formats.length <= 1) return formats.at(0);
  return check.refuseField(
    gbnf ? "grammar" : "json_schema",
    "is one too many: give only one of response_format, grammar and json_schema",
  );
}

export function checkChoiceCount({ length }: unknown[], n: number): void {
  if (n * length <= MAX_CHOICES) return;
  check.refuseField(n > 1 ? "n" : "prompt", `makes ${n * length} choices in all; the limit is ${MAX_CHOICES}`);
}

/**
 * Reads the common fields, and refuses any field that is left unread after that. All are read before anything is awaited,
 * since the caller may change them as soon as its call returns.
 */
export async function checkRequest(
  fields: Fields<GenerationFields>,
  { reply, n, maxTokens, topLogprobs, scoresPrompt, reportsSteps }: RouteFields,
  model: ServedModel,
): Promise<CheckedRequest> {
  const [format, ignoresEnd] = [responseFormat(fields), fields.flag("ignore_eos")];
  if (ignoresEnd && (format || forcesCall(reply?.tool_choice))) {
    const reason = format ? "a response_format" : "a forced tool_choice";
    check.refuseField("ignore_eos", `cannot go with ${reason}, which needs an end`);
  }
  const streamOptions = new Fields(fields.take("stream_options"), "stream_options");
  const streams = fields.flag("stream");
  const reports = {
    includesUsage: streamOptions.flag("include_usage") && streams,
    reportsProgress: fields.flag("return_progress") && streams,
    timesEachToken: fields.flag("timings_per_token") && streams,
    reportsCandidates: fields.flag("post_sampling_probs") && topLogprobs !== undefined,
  };
  streamOptions.refuseRest();

  const limit = maxTokens ?? (model.sampling.max_new_tokens as number | undefined) ?? -1;
  const stops = stopStrings(fields.take("stop"));
  const replyOptions = jsonCopy("the request", { response_format: format, ...reply });
  const generationSettings = {
    // Stop strings are ignored for JSON, which they would leave invalid. Its grammar ends the reply instead.
    stop: format?.type === "json_object" || format?.type === "json_schema" ? [] : stops,
    choice: {
      n,
      maxTokens: limit === -1 ? undefined : limit,
      topLogprobs,
      scoresPrompt,
      reportsCandidates: reports.reportsCandidates,
      reportsSteps: reportsSteps || reports.timesEachToken,
      reusesPrefixes: fields.flag("cache_prompt", true),
      speculates: fields.flag("speculate", true),
    },
  };
  const settings = { ...readSettings(fields, model), n_predict: limit, stop: stops, ignore_eos: ignoresEnd };
  const interventions: CheckedRequest["interventions"] = [
    ...encodeSteering("steering", fields.take("steering") ?? [], model.info),
    model.adapters.encode("lora", fields.take("lora") ?? []),
  ];
  const tokenize = (text: string) => model.engine.preprocess("tokenize", [text, false, false]);
  const chain = await readChain(fields, settings, model, { ignoresEnd, tokenize });
  fields.refuseRest();
  return { reply: replyOptions, generationSettings, chain, interventions, n, settings, streams, ...reports };
}

function forcesCall(given: unknown): boolean {
  const choice = given as ToolChoice | undefined;
  if (typeof choice !== "object") return choice === "required";
  return choice.type !== "allowed_tools" || choice.allowed_tools?.mode === "required";
}

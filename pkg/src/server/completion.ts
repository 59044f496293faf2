// llama.cpp's own `/completion`, whose replies are not OpenAI's.

import { tokenLogprob } from "../openai/logprobs.js";
import { promptText, readPrompts } from "../openai/prompts.js";
import * as common from "../openai/request.js";
import { type ChunkFormat, collect, flatMapped, startStream } from "../openai/stream.js";
import type { GenerationFields, TokenLogprob } from "../openai/types.js";
import { usageAndTimings } from "../openai/usage.js";
import * as check from "../shared/check.js";
import type { FinishedEvent } from "../shared/events.js";
import { Fields } from "../shared/fields.js";
import type { JobOptions } from "../shared/types.js";

interface NativeRequest extends GenerationFields {
  prompt: unknown;
  return_tokens?: boolean;
  response_fields?: string[];
}

/** What a token adds. The last part of a choice has `stop`, and all that is known only at the end. */
interface Part {
  index: number;
  content: string;
  tokens: number[];
  stop: boolean;
  completion_probabilities?: TokenLogprob[];
}

function chunkFormat(
  model: common.ServedModel,
  { settings, reportsCandidates }: common.CheckedRequest,
  promptOf: (choice: number) => string,
): ChunkFormat<"completion", Part> {
  const promptLengths: number[] = [];
  const empty = (index: number) => {
    return { index, content: "", tokens: [], stop: false, tokens_evaluated: promptLengths[index] };
  };
  const closing = ({ choice, reason, stop, stats }: FinishedEvent) => ({
    ...empty(choice),
    stop: true,
    model: model.info.name,
    prompt: promptOf(choice),
    generation_settings: settings,
    stop_type: stop !== null ? "word" : reason === "length" ? "limit" : "eos",
    stopping_word: stop ?? "",
    truncated: reason === "length" && stats.generated !== settings.n_predict,
    tokens_predicted: stats.generated,
    tokens_cached: stats.reused,
    timings: usageAndTimings([promptLengths[choice]], [stats]).timings,
  });
  return {
    object: "completion",
    idPrefix: "",
    empty,
    opening: (index, promptLength) => void (promptLengths[index] = promptLength),
    delta: ({ choice, delta, logprobs, step }) => ({
      ...empty(choice),
      content: delta.content,
      ...(step && { tokens: [step[0]], tokens_predicted: step[1].generated }),
      ...(logprobs && { completion_probabilities: [tokenLogprob(model.vocabulary, logprobs, reportsCandidates)] }),
    }),
    closing,
  };
}

/** A path such as "generation_settings/n_predict" becomes a key as it stands. One that leads nowhere is left out. */
function select(reply: object, paths: string[]): object {
  const child = (parent: unknown, key: string): unknown =>
    Object.hasOwn(Object(parent) as object, key) ? (parent as Record<string, unknown>)[key] : undefined;
  const found = paths.map((path) => [path, path.split("/").reduce(child, reply)] as const);
  return paths.length > 0 ? Object.fromEntries(found) : reply;
}

export async function complete(model: common.ServedModel, request: NativeRequest, job: JobOptions): Promise<object> {
  const fields = new Fields(request);
  const [returnsTokens, wanted] = [fields.flag("return_tokens"), fields.take("response_fields") ?? []];
  if (!Array.isArray(wanted)) check.refuse("response_fields", "an array", wanted);
  wanted.forEach((path, index) => check.string(`response_fields[${index}]`, path));
  const prompts = await readPrompts(fields.take("prompt"), model);
  const own = {
    n: common.readChoiceCount(fields),
    maxTokens: common.readMaxTokens(fields),
    topLogprobs: common.readProbabilityCount(fields),
    reportsSteps: true,
  };
  common.checkChoiceCount(prompts, own.n);
  const checked = await common.checkRequest(fields, own, model);
  const format = chunkFormat(model, checked, (choice) => promptText(prompts[Math.floor(choice / own.n)], model));
  const stream = await startStream(model, { input: { prompts } }, checked, format, job);
  if (checked.streams) {
    return flatMapped(stream, ({ choices, timings, prompt_progress }) =>
      choices.map((part) => (part.stop ? select(part, wanted) : { ...part, timings, prompt_progress })),
    );
  }

  const { choices } = await collect(stream, (parts) => {
    const content = parts.map((part) => part.content).join("");
    const probabilities = parts.flatMap((part) => part.completion_probabilities ?? []);
    const whole = {
      ...parts.at(-1),
      content,
      tokens: returnsTokens ? parts.flatMap((part) => part.tokens) : [],
      has_new_line: content.includes("\n"),
      ...(probabilities.length > 0 && { completion_probabilities: probabilities }),
    };
    return select(whole, wanted);
  });
  return choices.length === 1 ? choices[0] : choices;
}

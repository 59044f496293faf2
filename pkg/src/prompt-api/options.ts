// Checks the options of `create` and `availability`, and turns them into the fields of a chat.

import { SAMPLER_DEFAULTS } from "../sampling/defaults.js";
import type { ChatTool, ModelInfo } from "../shared/types.js";
import type * as api from "./types.js";
import { oneOf, required, sequence } from "./webidl.js";

export const MESSAGE_TYPES = ["text", "image", "audio", "tool-call", "tool-response"] as const;

const MAX_TEMPERATURE = 2;

/** Each mode's temperature, as a multiple of the model's own. */
const MODES = {
  "most-predictable": 0,
  predictable: 0.5,
  "slightly-predictable": 0.75,
  balanced: 1,
  "slightly-creative": 1.125,
  creative: 1.25,
  "most-creative": 1.5,
};

export interface Tool {
  declaration: ChatTool;
  execute: api.LanguageModelTool["execute"];
}

export type CoreOptions = ReturnType<typeof readCoreOptions>;

function readTypes(name: string, expected: Iterable<api.LanguageModelExpected> | undefined) {
  return sequence(name, expected, ({ type, languages = [] }, path) => {
    // No model says which languages it knows, so the tags are only checked.
    Intl.getCanonicalLocales(Array.from(languages, String));
    return oneOf(`${path}.type`, type, MESSAGE_TYPES);
  });
}

function readTool({ name, description, inputSchema, execute }: Partial<api.LanguageModelTool>, path: string): Tool {
  if (!name || !description) throw new TypeError(`${path} needs a name and a description`);
  const parameters = JSON.parse(JSON.stringify(required(`${path}.inputSchema`, inputSchema))) as { type?: unknown };
  if (parameters?.type !== "object") throw new TypeError(`${path}.inputSchema must be a schema of the type "object"`);
  if (typeof execute !== "function") throw new TypeError(`${path}.execute must be a function`);
  const described = { name: String(name), description: String(description), parameters };
  return { declaration: { type: "function", function: described }, execute };
}

export function readEffort({ thinkingEffort }: Pick<api.LanguageModelPromptOptions, "thinkingEffort">) {
  if (thinkingEffort !== undefined) return oneOf("thinkingEffort", thinkingEffort, ["none", "low", "medium", "high"]);
}

export function readCoreOptions(options: api.LanguageModelCreateCoreOptions) {
  const [topK, temperature] = [options.topK, options.temperature].map((raw) => (raw === undefined ? raw : Number(raw)));
  if (options.samplingMode !== undefined && (topK ?? temperature) !== undefined) {
    throw new TypeError("samplingMode cannot go with topK or temperature");
  }
  const tools = sequence("tools", options.tools, readTool);
  const byName = new Map(tools.map((tool) => [tool.declaration.function.name, tool]));
  if (byName.size < tools.length) throw new TypeError("two tools have the same name");
  return {
    mode: oneOf("samplingMode", options.samplingMode ?? "balanced", Object.keys(MODES) as (keyof typeof MODES)[]),
    effort: readEffort(options) ?? "none",
    topK,
    temperature,
    inputs: readTypes("expectedInputs", options.expectedInputs),
    outputs: readTypes("expectedOutputs", options.expectedOutputs),
    tools: byName,
  };
}

/** `availability` does not ask this. */
export function checkRanges({ topK = 1, temperature = 0 }: CoreOptions): void {
  if (!(topK >= 1)) throw new RangeError("topK must be at least 1");
  if (!(temperature >= 0)) throw new RangeError("temperature must be at least 0");
}

/** Why no model that is loaded with `images`, or without, can do what the options expect. */
export function obstacleIn({ inputs, outputs }: CoreOptions, hasImages: boolean): string | undefined {
  if (inputs.includes("audio")) return "the model takes no audio";
  if (inputs.includes("image") && !hasImages) return "for pictures, give createLanguageModel the option images: true";
  if (outputs.includes("image") || outputs.includes("audio")) return "the model writes only text";
}

export function paramsOf({ metadata, vocabSize }: ModelInfo): api.LanguageModelParams {
  const own = (key: string) => metadata[`general.sampling.${key}`] as number | undefined;
  const topK = own("top_k") ?? SAMPLER_DEFAULTS.top_k;
  return Object.freeze({
    defaultTopK: topK > 0 ? Math.min(topK, vocabSize) : vocabSize,
    maxTopK: vocabSize,
    defaultTemperature: Math.fround(own("temp") ?? SAMPLER_DEFAULTS.temperature),
    maxTemperature: MAX_TEMPERATURE,
  });
}

export function samplingOf({ mode, topK, temperature }: CoreOptions, info: ModelInfo) {
  const params = paramsOf(info);
  // A model that is greedy by default must still be able to vary.
  const usual = Math.max(params.defaultTemperature, MODES[mode] > 1 ? SAMPLER_DEFAULTS.temperature : 0);
  return {
    top_k: Math.min(Math.floor(topK ?? params.defaultTopK), params.maxTopK),
    temperature: Math.fround(Math.min(temperature ?? MODES[mode] * usual, MAX_TEMPERATURE)),
  };
}

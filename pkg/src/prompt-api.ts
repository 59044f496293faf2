// The entry point "weft-llm/prompt-api" for browsers. It is a bundle of its own, which imports the main one.

import { inspectModel, type LoadOptions, loadModel, type ModelSource } from "./browser.js";
import { languageModelClass } from "./prompt-api/language-model.js";
import type { LanguageModelClass } from "./prompt-api/types.js";

export type * from "./prompt-api/types.js";

/**
 * The Prompt API's `LanguageModel`, on a Weft model. Nothing is downloaded before its first `create`.
 *
 * @example
 * globalThis.LanguageModel ??= createLanguageModel("hf:HuggingFaceTB/SmolLM2-360M-Instruct");
 */
export function createLanguageModel(source: ModelSource, options?: LoadOptions): LanguageModelClass {
  return languageModelClass({ loadModel, inspectModel }, source, options);
}

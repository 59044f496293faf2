// The entry point "weft-llm/prompt-api" for Node.

import { inspectModel, type LoadOptions, loadModel, type ModelSource } from "./node.js";
import { languageModelClass } from "./prompt-api/language-model.js";
import type { LanguageModelClass } from "./prompt-api/types.js";

export function createLanguageModel(source: ModelSource, options?: LoadOptions): LanguageModelClass {
  return languageModelClass({ loadModel, inspectModel }, source, options);
}

// A tiny model with Qwen2.5-Coder's tokens for filling in the middle.

import { untiedFile } from "./tiny-model.mjs";
import { tinyVocabulary } from "./vocabulary.mjs";

export function coderFile(addBos = false) {
  const vocabulary = tinyVocabulary(301, addBos);
  vocabulary["tokenizer.ggml.tokens"].splice(298, 3, "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>");
  vocabulary["tokenizer.ggml.token_type"].fill(3, 298);
  return untiedFile({ metadata: vocabulary });
}

// llama.cpp's routes for embeddings and reranking.

import { runTexts } from "../engine/embedding.js";
import { createEmbeddings, type EmbeddingRequest } from "../openai/embeddings.js";
import type { ServedModel } from "../openai/request.js";
import * as check from "../shared/check.js";
import { Fields } from "../shared/fields.js";
import { ranked } from "../shared/ranking.js";
import { boundedText } from "../shared/texts.js";
import type { JobOptions } from "../shared/types.js";

type NativeRequest = EmbeddingRequest & { content?: EmbeddingRequest["input"] };

/** OpenAI's clients may have any base URL, so only llama.cpp's name for the input asks for its form of reply. */
export function embeddings(model: ServedModel, request: NativeRequest, options: JobOptions): Promise<object> {
  return (request?.content === undefined ? createEmbeddings : embedding)(model, request, options);
}

export async function embedding(model: ServedModel, request: NativeRequest, options: JobOptions): Promise<object> {
  const { content, input = content, ...rest } = check.record("the request", request);
  const { data } = await createEmbeddings(model, { ...rest, input: input! }, options);
  // Each text has a list of vectors, which without pooling would be one for each token.
  return data.map(({ index, embedding }) => ({ index, embedding: [embedding] }));
}

type RerankRequest = Record<"documents" | "texts", string[]> & { query: string; top_n: number; return_text: boolean };

/** With `documents` it speaks as Jina's API does, and with `texts` as Hugging Face's Text Embeddings Inference. */
export async function rerank(model: ServedModel, request: RerankRequest, options: JobOptions): Promise<object> {
  const fields = new Fields(request);
  const name = fields.has("texts") ? "texts" : "documents";
  const [query, given] = [boundedText("query", fields.take("query")), fields.take(name)];
  if (!Array.isArray(given)) return check.refuse(name, "an array", given);
  const texts = given.map((text, index) => boundedText(`${name}[${index}]`, text));
  const [count, returnsText] = [fields.integer("top_n", 0), fields.flag("return_text")];
  fields.refuseRest();

  const { results, tokens } = await runTexts(
    model.engine,
    texts,
    { query, contextSize: model.context.contextSize },
    options,
  );
  const best = ranked(results)
    .slice(0, count)
    .map(({ index, score }) => ({
      index,
      [name === "texts" ? "score" : "relevance_score"]: score,
      ...(returnsText && { text: texts[index] }),
    }));
  const usage = { prompt_tokens: tokens, total_tokens: tokens };
  return name === "texts" ? best : { model: model.info.name, object: "list", usage, results: best };
}

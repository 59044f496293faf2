// The routes that describe the model.

import type { ServedModel } from "../openai/request.js";
import { readSettings } from "../sampling/request.js";
import { Fields } from "../shared/fields.js";

const LOADED_AT = Math.floor(Date.now() / 1000);

function spelling({ info, vocabulary }: ServedModel, name: string): string | null {
  return name in info.specialTokens ? vocabulary.textOf(info.specialTokens[name]) : null;
}

export const listedModel = (id: string): object => ({ id, object: "model", created: LOADED_AT, owned_by: "weft" });

export function modelCard({ info }: ServedModel): object {
  const meta = {
    n_vocab: info.vocabSize,
    n_ctx_train: info.trainedContextSize,
    n_embd: info.embeddingSize,
    n_params: info.parameterCount,
  };
  return { ...listedModel(info.name), meta };
}

/** It asks the worker, so a model that is disposed or has failed is not healthy. */
export async function health({ engine }: ServedModel): Promise<object> {
  await engine.call("ping", []);
  return { status: "ok" };
}

export async function properties(model: ServedModel): Promise<object> {
  const { info, engine, context, sampling } = model;
  const { contextSize, sequences } = await engine.call("generationSizes", [context]);
  // What the file asks for in vain is a matter for requests.
  const params = readSettings(new Fields({}), { info, sampling: { ...sampling, unsupported: undefined } });
  return {
    default_generation_settings: {
      n_ctx: contextSize,
      params: { ...params, n_predict: sampling.max_new_tokens ?? -1 },
    },
    total_slots: sequences,
    model_alias: info.name,
    modalities: { vision: info.inputs.includes("image"), audio: info.inputs.includes("audio") },
    chat_template: info.chatTemplate ?? "",
    bos_token: spelling(model, "bos") ?? "",
    eos_token: spelling(model, "eos") ?? "",
    is_sleeping: false,
  };
}

/** vLLM's route, by which lm-evaluation-harness learns that it can use the server's tokenizer. */
export function tokenizerInfo(model: ServedModel): object {
  const tokens = ["bos", "eos", "pad", "unk"].map((name) => [`${name}_token`, spelling(model, name)] as const);
  return { ...Object.fromEntries(tokens), chat_template: model.info.chatTemplate };
}

/** An adapter applies only to the requests that name it, so its own scale is 0. */
export function loraAdapters({ adapters }: ServedModel): object {
  return adapters.all.map(({ id }) => ({ id, path: "", scale: 0 }));
}

import { Batch } from "weft-llm";

/** The logits after each of `tokens`, from a fresh context. */
export async function rawRows(model, tokens) {
  const context = await model.createContext({ contextSize: tokens.length });
  const outputs = await context.decode(Batch.from(tokens, { logits: "all" }));
  await context.dispose();
  return outputs.indices.map((index) => outputs.getLogitsIth(index));
}

// Drives a perplexity measurement. A baseline runs in another worker, so this thread carries its rows of logits across,
// one batch at a time.

import type { EngineClient } from "../engine/client.js";
import type { ModelClient } from "../engine/model-client.js";
import { WeftError } from "../shared/errors.js";
import type { CheckedText, WindowOptions } from "../shared/protocol.js";
import type { JobOptions, PerplexityEstimate, PerplexityResult } from "../shared/types.js";

export interface PerplexityListeners extends JobOptions {
  onChunk?: (estimate: PerplexityEstimate) => void;
}

interface MeasuredModel {
  engine: ModelClient;
  quantization: string;
}

/** Equal vocabularies can still differ in their merges or about BOS, and rows would then be compared out of step. */
function checkSameTokens(ours: Uint32Array, theirs: Uint32Array): void {
  if (ours.length === theirs.length && ours.every((token, index) => token === theirs[index])) return;
  const counts = `${theirs.length} and ${ours.length} tokens`;
  throw new WeftError("invalid-argument", `the baseline and the model tokenize the text differently (${counts})`);
}

export async function runPerplexity(
  { engine: measured, quantization }: MeasuredModel,
  other: MeasuredModel | undefined,
  text: CheckedText,
  windows: WindowOptions,
  { signal, onProgress, onChunk }: PerplexityListeners,
): Promise<PerplexityResult> {
  // A measurement lives in its engines, so it stays with them.
  const clients = other ? [measured, other.engine] : [measured];
  const engines = await Promise.all(clients.map((client) => client.use((engine) => Promise.resolve(engine), signal)));
  const [model] = engines;
  const tokens = await Promise.all(engines.map((engine) => engine.preprocess("encodeDocument", [text], signal)));
  if (other) checkSameTokens(tokens[0], tokens[1]);
  const opened: { engine: EngineClient; id: number }[] = [];
  try {
    for (const [index, engine] of engines.entries()) {
      const options = { signal, transfer: [tokens[index].buffer] };
      opened.push({ engine, id: await engine.call("openPerplexity", [tokens[index], windows, index > 0], options) });
    }
    const { id } = opened[0];
    const reference = opened.at(1);

    const running: number[] = [];
    let rows: Float32Array<ArrayBuffer> | undefined;
    for (;;) {
      const rowsToTransfer = () => (rows ? [rows.buffer] : []);
      const fromBaseline = await reference?.engine.call("advancePerplexity", [reference.id, rows, true], {
        signal,
        context: reference.id,
        transfer: rowsToTransfer(),
      });
      rows = fromBaseline?.rows;
      const options = { signal, onProgress, context: id, transfer: rowsToTransfer() };
      const fromModel = await model.call("advancePerplexity", [id, rows, false], options);
      rows = fromModel.rows;

      const { outputRows, ...estimate } = fromModel.estimate;
      const { perplexity, standardError, scoredTokens, chunk, chunks } = estimate;
      if (chunk > running.length) {
        running.push(perplexity);
        onChunk?.(estimate);
      }
      if (chunk < chunks) continue;
      const result = { perplexity, standardError, scoredTokens, outputRows, running, quantization };
      if (!fromBaseline || !other) return result;
      const divergence = await model.call("divergence", [id], { signal });
      const ofBaseline = {
        baselinePerplexity: fromBaseline.estimate.perplexity,
        baselineQuantization: other.quantization,
      };
      return { ...result, divergence: { ...divergence, ...ofBaseline } };
    }
  } finally {
    for (const { engine, id } of opened) engine.call("closePerplexity", [id], { context: id }).catch(() => {});
  }
}

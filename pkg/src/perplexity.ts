// Leads a model, and perhaps a baseline in another worker, through a text in step.

import type { Channel } from "./channel.js";
import type { JobOptions, PerplexityEstimate, PerplexityResult } from "./types.js";
import type { Text, WindowOptions } from "./worker/evaluation.js";

export interface PerplexityJob extends JobOptions {
  onChunk?: (estimate: PerplexityEstimate) => void;
}

export async function runPerplexity(
  model: Channel,
  baseline: Channel | undefined,
  text: Text,
  windows: WindowOptions,
  { signal, onProgress, onChunk }: PerplexityJob,
): Promise<PerplexityResult> {
  const opened: { channel: Channel; id: number }[] = [];
  try {
    const id = await model.call("openPerplexity", [text, windows], { signal });
    opened.push({ channel: model, id });
    if (baseline)
      opened.push({ channel: baseline, id: await baseline.call("openPerplexity", [text, windows], { signal }) });
    const reference = opened.at(1);

    const running: number[] = [];
    let rows: Float32Array<ArrayBuffer> | undefined;
    for (;;) {
      const moving = () => (rows ? [rows.buffer] : []);
      const ahead = await reference?.channel.call("stepPerplexity", [reference.id, rows, true], {
        signal,
        context: reference.id,
        transfer: moving(),
      });
      rows = ahead?.rows;
      const job = { signal, onProgress, context: id, transfer: moving() };
      const step = await model.call("stepPerplexity", [id, rows, false], job);
      rows = step.rows;

      const { outputRows, ...estimate } = step.estimate;
      const { perplexity, standardError, scoredTokens, chunk, chunks } = estimate;
      if (chunk > running.length) {
        running.push(perplexity);
        onChunk?.(estimate);
      }
      if (chunk < chunks) continue;
      const result = { perplexity, standardError, scoredTokens, outputRows, running };
      if (!ahead) return result;
      const divergence = await model.call("divergence", [id], { signal });
      return { ...result, divergence: { ...divergence, baselinePerplexity: ahead.estimate.perplexity } };
    }
  } finally {
    for (const { channel, id } of opened) channel.call("closePerplexity", [id], { context: id }).catch(() => {});
  }
}

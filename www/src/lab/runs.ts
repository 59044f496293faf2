// The two kinds of run that the lab makes.

import type { Divergence, Model, PerplexityEstimate } from "weft-llm";
import type { JobControls } from "../shared/activity.js";
import type { Difference, Result, Subject } from "./results.js";

/** How many tokens lead up to each place where two models differ. */
const LEAD_IN = 8;

/** All that a run needs, taken when it begins. What the visitor changes meanwhile is for the next one. */
export interface Run {
  model: Model;
  baseline?: Model;
  text: string;
  subject: Subject;
  /** Shows the run's result, in place of what it showed before. */
  show: (result: Result) => void;
}

async function differencesOf(model: Model, text: string, { worst }: Divergence): Promise<Difference[]> {
  // The indices count tokens as perplexity does, which leaves out a byte-order mark.
  const tokens = await model.tokenize(text.replace(/^\ufeff/, ""));
  const bytesOf = (token: number) => model.tokenBytes(token, { special: true });
  return Promise.all(
    worst.map(async ({ index, divergence, token, topToken, baselineTopToken }) => ({
      index,
      divergence,
      leadIn: await model.detokenize(tokens.slice(Math.max(0, index - LEAD_IN), index)),
      token: bytesOf(token),
      topToken: bytesOf(topToken),
      baselineTopToken: bytesOf(baselineTopToken),
    })),
  );
}

async function measurePerplexity({ model, baseline, text, subject, show }: Run, job: JobControls): Promise<void> {
  const { window, stride, chunks } = subject;
  let estimates: PerplexityEstimate[] = [];
  function onChunk(estimate: PerplexityEstimate): void {
    estimates = [...estimates, estimate];
    show({ kind: "perplexity", subject, estimates });
  }
  const final = await model.perplexity(text, { ...job, window, stride, chunks, baseline, onChunk });
  const differences = final.divergence && (await differencesOf(model, text, final.divergence));
  show({ kind: "perplexity", subject, estimates, final, differences });
}

async function makeImatrix({ model, text, subject, show }: Run, job: JobControls): Promise<void> {
  const { window, chunks } = subject;
  show({ kind: "imatrix", subject, file: await model.imatrix(text, { ...job, window, chunks }) });
}

export const RUNS = {
  perplexity: { label: "Measuring…", work: measurePerplexity },
  imatrix: { label: "Gathering activations…", work: makeImatrix },
};

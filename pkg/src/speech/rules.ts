// The publisher's rules for which token may come next. They work on a row of logits, in place.

import type { Whisper } from "./whisper.js";

/** A logit so far below the highest adds nothing that a float could hold, however many there are. */
const NEGLIGIBLE = 25;

/** The first of the highest. */
export function likeliest(logits: Float32Array): number {
  let best = 0;
  for (let token = 1; token < logits.length; token++) if (logits[token] > logits[best]) best = token;
  return best;
}

/** Subtracting this from a logit gives its log-probability. */
export function logSumExp(logits: Float32Array): number {
  const highest = logits[likeliest(logits)];
  let sum = 0;
  for (let token = 0; token < logits.length; token++) {
    if (logits[token] > highest - NEGLIGIBLE) sum += Math.exp(logits[token] - highest);
  }
  return highest + Math.log(sum);
}

/** Forbids what may not follow the tokens `soFar`. With timestamps, each segment is a start, some text and a later end. */
export function applyRules(whisper: Whisper, logits: Float32Array, soFar: number[], hasTimestamps: boolean): void {
  const { end, firstTimestamp } = whisper.tokens;
  const forbid = (from: number, to?: number) => logits.fill(-Infinity, from, to);
  for (const token of whisper.suppressed) logits[token] = -Infinity;
  for (const token of soFar.length === 0 ? whisper.suppressedAtFirst : []) logits[token] = -Infinity;
  forbid(end + 1, hasTimestamps ? firstTimestamp : undefined);
  if (!hasTimestamps) return;

  if (soFar.length === 0) {
    forbid(0, firstTimestamp);
    forbid(firstTimestamp + whisper.latestStart + 1);
    return;
  }
  const times = soFar.filter((token) => token >= firstTimestamp);
  const [isOpen, follows] = [times.length % 2 === 1, soFar.at(-1)! >= firstTimestamp];
  if (follows && isOpen) forbid(firstTimestamp);
  if (!isOpen) forbid(0, end);
  // A segment may start where the last one ended, but must not end where it started.
  forbid(firstTimestamp, times.at(-1)! + Number(isOpen));

  // No single timestamp is likely, since its neighbours are nearly as good. So they compete with the text together.
  const text = logits.subarray(0, firstTimestamp);
  if (logSumExp(logits.subarray(firstTimestamp)) > text[likeliest(text)]) forbid(0, firstTimestamp);
}

// The lab's results. Each says what it was made from, and needs no model to be shown or saved.

import type { PerplexityEstimate, PerplexityResult } from "weft-llm";
import { fileStem } from "../shared/files.js";

export interface Windows {
  window: number;
  stride?: number;
  chunks?: number;
}

/** The models, the text and the settings of a run, as they were when it began. */
export interface Subject extends Windows {
  model: string;
  baseline?: string;
  text: { name: string; characters: number; start: string };
}

/** A place where two models differ much. Its tokens are given by their bytes. */
export interface Difference {
  index: number;
  divergence: number;
  leadIn: string;
  token: Uint8Array;
  topToken: Uint8Array;
  baselineTopToken: Uint8Array;
}

export interface Measurement {
  kind: "perplexity";
  subject: Subject;
  /** The estimate after each chunk so far. There is at least one. */
  estimates: readonly PerplexityEstimate[];
  /** Absent while the run goes on, and if it was cut short. */
  final?: PerplexityResult;
  differences?: Difference[];
}

export interface ImportanceMatrix {
  kind: "imatrix";
  subject: Subject;
  file: Blob;
}

export type Result = Measurement | ImportanceMatrix;

/** Only a run that has come to its end can be saved. */
export const isFinished = (result: Result): boolean => result.kind === "imatrix" || !!result.final;

export function fileOf(result: Result): File {
  const { subject } = result;
  const stem = fileStem(result.kind, subject.model, subject.text.name.replace(/\.\w+$/, ""));
  if (result.kind === "imatrix") return new File([result.file], `${stem}.gguf`);
  const json = JSON.stringify({ ...subject, ...result.final }, null, 2);
  return new File([json], `${stem}.json`, { type: "application/json" });
}

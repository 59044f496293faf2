// Finds the passages that answer a query: first by their vectors, and then with a reranker.

import type { Model } from "weft-llm";
import type { JobControls } from "../shared/activity.js";
import { type Passage, passagesOf } from "./passages.js";

/** The reranker reads so many of the nearest passages, and the page shows so many of the best. */
const CANDIDATES = 30;
const SHOWN = 10;

/** The names that sentence-transformers tries for each side of a search. */
const PROMPTS = { query: ["query"], document: ["document", "passage", "corpus"] };

export interface EmbeddedPassage extends Passage {
  file: string;
  vector: Float32Array;
}

export interface Hit extends EmbeddedPassage {
  similarity: number;
  /** Its place by similarity alone, from 1. */
  place: number;
  /** The reranker's score, if there is one. */
  relevance?: number;
}

const promptFor = ({ info }: Model, side: keyof typeof PROMPTS) =>
  PROMPTS[side].find((name) => info.promptNames.includes(name));

async function embed(
  model: Model,
  input: string[],
  side: keyof typeof PROMPTS,
  job: JobControls,
): Promise<Float32Array[]> {
  const { data } = await model.embeddings.create({ input, prompt_name: promptFor(model, side) }, job);
  return data.map(({ embedding }) => Float32Array.from(embedding));
}

export async function embedPassages(
  model: Model,
  file: string,
  text: string,
  job: JobControls,
): Promise<EmbeddedPassage[]> {
  const passages = await passagesOf(model, text, { promptName: promptFor(model, "document"), signal: job.signal });
  if (passages.length === 0) return [];
  const vectors = await embed(
    model,
    passages.map(({ text }) => text),
    "document",
    job,
  );
  return passages.map((passage, index) => ({ ...passage, file, vector: vectors[index] }));
}

export async function nearest(
  model: Model,
  query: string,
  passages: EmbeddedPassage[],
  job: JobControls,
): Promise<Hit[]> {
  const [wanted] = await embed(model, [query], "query", job);
  return passages
    .map((passage) => ({ ...passage, similarity: passage.vector.reduce((sum, x, at) => sum + x * wanted[at], 0) }))
    .sort((a, b) => b.similarity - a.similarity)
    .slice(0, CANDIDATES)
    .map((hit, index) => ({ ...hit, place: index + 1 }));
}

export async function best(reranker: Model | undefined, query: string, hits: Hit[], job: JobControls): Promise<Hit[]> {
  if (!reranker) return hits.slice(0, SHOWN);
  const ranking = await reranker.rerank(
    query,
    hits.map(({ text }) => text),
    job,
  );
  return ranking.slice(0, SHOWN).map(({ index, score }) => ({ ...hits[index], relevance: score }));
}

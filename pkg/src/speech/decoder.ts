// Decodes one window, whose audio the context has. As in the publisher's decoder, a text that loops or is unlikely is tried again
// at a higher temperature.

import type { SpeechHost } from "../model/audio.js";
import type { Batch } from "../model/batch.js";
import type { Context } from "../model/context.js";
import type { CheckedRequest } from "./request.js";
import { applyRules, likeliest, logSumExp } from "./rules.js";
import type { Whisper } from "./whisper.js";

const TEMPERATURE_STEP = 0.2;
/** A text that compresses better than this is a loop. */
const MAX_COMPRESSION = 2.4;
/** The publisher's limit on a window's tokens. Some scripts need more, so here it only ends a text that loops. */
const MAX_LOOP_TOKENS = 224;
const MIN_AVERAGE_LOGPROB = -1;
/**
 * Nobody speaks if the model says so with more than one of these probabilities, and its text stays under the average
 * log-probability beside that. The first pair is the publisher's, which lets the "Thank you." of a quiet room through.
 */
const NO_SPEECH = [
  [0.6, MIN_AVERAGE_LOGPROB],
  [0.8, -0.6],
];

/** Even for speech in loud noise, the probability of no speech stays under this. */
const DOUBT_OF_SPEECH = 0.05;

export interface Attempt {
  /** Without the end token, whose log-probability comes last if the text has ended. */
  tokens: number[];
  logprobs: number[];
  hasEnded: boolean;
  temperature: number;
  averageLogprob: number;
  compressionRatio: number;
  noSpeechProbability: number;
}

const loops = ({ compressionRatio }: Attempt) => compressionRatio > MAX_COMPRESSION;
const isUnlikely = ({ averageLogprob }: Attempt) => averageLogprob < MIN_AVERAGE_LOGPROB;
const isNoSpeech = ({ noSpeechProbability, averageLogprob }: Attempt) =>
  NO_SPEECH.some(([probability, logprob]) => noSpeechProbability > probability && averageLogprob < logprob);

/** The mean log-probability of the first use of each token of text. Repeating is always likely, whatever the sound is. */
function novelLogprob(whisper: Whisper, { tokens, logprobs }: Attempt): number {
  const firsts = [...new Set(tokens)]
    .filter((token) => whisper.isText(token))
    .map((token) => logprobs[tokens.indexOf(token)]);
  return firsts.length > 0 ? firsts.reduce((sum, logprob) => sum + logprob) / firsts.length : -Number.MAX_VALUE;
}

async function compressionRatio(text: string): Promise<number> {
  const plain = new Blob([text]);
  const compressed = await new Response(plain.stream().pipeThrough(new CompressionStream("deflate"))).arrayBuffer();
  return plain.size / compressed.byteLength;
}

export class WindowDecoder {
  /** The tokens before those of an attempt, which the sequence holds. */
  #promptLength = 0;

  constructor(
    readonly host: SpeechHost,
    readonly whisper: Whisper,
    readonly context: Context,
    readonly signal: AbortSignal,
  ) {}

  /** The likeliest language, with its share among all languages. */
  async detectLanguage(): Promise<[code: string, probability: number]> {
    const { tokens, languages } = this.whisper;
    const logits = (await this.#decodeFrom(0, this.host.Batch.from([tokens.start]))).getLogitsIth(-1);
    const ofLanguages = Float32Array.from(languages.values(), (token) => logits[token]);
    const best = likeliest(ofLanguages);
    return [[...languages.keys()][best], Math.exp(ofLanguages[best] - logSumExp(ofLanguages))];
  }

  /** Resolves to undefined if nobody speaks. */
  async decode(request: CheckedRequest, prompt: number[], language: string, hasTimestamps: boolean) {
    const { tokens, languages } = this.whisper;
    const batch = new this.host.Batch();
    if (prompt.length > 0) batch.addAll([tokens.previous, ...prompt], { logits: "none" });
    const start = batch.add(tokens.start, { logits: true });
    const task = languages.size > 0 ? [languages.get(language)!, tokens[request.task]] : [];
    const rest = hasTimestamps ? task : [...task, tokens.noTimestamps];
    if (rest.length > 0) batch.addAll(rest);
    const outputs = await this.#decodeFrom(0, batch);
    this.#promptLength = batch.length;
    const atStart = outputs.getLogitsIth(start);
    const noSpeechProbability = Math.exp(atStart[tokens.noSpeech] - logSumExp(atStart));

    const attempts: Attempt[] = [];
    for (
      let temperature = request.temperature;
      temperature <= 1;
      temperature = +(temperature + TEMPERATURE_STEP).toFixed(6)
    ) {
      const seed = request.seed + attempts.length;
      const drawn = await this.#attempt(outputs.getLogitsIth(-1).slice(), hasTimestamps, temperature, seed);
      const attempt = { ...drawn, noSpeechProbability };
      if (isNoSpeech(attempt)) return undefined;
      if (!loops(attempt) && !isUnlikely(attempt)) return attempt;
      attempts.push(attempt);
    }
    const score = (attempt: Attempt) => (loops(attempt) ? novelLogprob(this.whisper, attempt) : attempt.averageLogprob);
    // The publisher keeps the last, which is gibberish where the speaker does repeat. The likeliest that ends is a better guess.
    const [best] = attempts.toSorted((a, b) => Number(b.hasEnded) - Number(a.hasEnded) || score(b) - score(a));
    // A loop that never had a likely word is what the model makes of music. If it is sure of speech, a poor text beats none.
    const isMadeUp = loops(attempts[0]) && score(best) < MIN_AVERAGE_LOGPROB && noSpeechProbability > DOUBT_OF_SPEECH;
    return isMadeUp ? undefined : best;
  }

  /** The weights of some heads while the model reads an attempt's tokens, each as `[token][frame]`. */
  async crossAttention(
    tokens: number[],
    heads: [layer: number, head: number][],
    frames: number,
  ): Promise<Float32Array[]> {
    const [weights, layers] = [
      heads.map(() => new Float32Array(tokens.length * frames)),
      heads.map(([layer]) => layer),
    ];
    // An entry brings back all heads of its layers, so only a few entries go at a time.
    for (let first = 0, step = 16; first < tokens.length; first += step) {
      const batch = new this.host.Batch();
      for (const token of tokens.slice(first, first + step)) batch.add(token, { crossAttention: layers });
      const outputs = await this.#decodeFrom(this.#promptLength + first, batch);
      heads.forEach(([layer, head], nth) => {
        for (const entry of outputs.indices) {
          weights[nth].set(
            outputs.getCrossAttentionIth(entry, layer)[head].subarray(0, frames),
            (first + entry) * frames,
          );
        }
      });
    }
    return weights;
  }

  async #decodeFrom(position: number, batch: Batch) {
    await this.context.memory.remove(0, position);
    return this.context.decode(batch, { signal: this.signal });
  }

  /** `logits` are those after the prompt. */
  async #attempt(logits: Float32Array, hasTimestamps: boolean, temperature: number, seed: number) {
    const { whisper, context, signal } = this;
    const [tokens, logprobs] = [[] as number[], [] as number[]];
    const ratio = () => compressionRatio(whisper.textOf(tokens).trim());
    const draw = [
      { type: "temperature", value: temperature },
      { type: "dist", seed },
    ] as const;
    await context.memory.remove(0, this.#promptLength);
    for (;;) {
      applyRules(whisper, logits, tokens, hasTimestamps);
      const token = temperature > 0 ? await context.sample(logits, draw) : likeliest(logits);
      logprobs.push(logits[token] - logSumExp(logits));
      if (token === whisper.tokens.end) break;
      tokens.push(token);
      if (this.#promptLength + tokens.length >= whisper.contextSize) break;
      if (tokens.length === MAX_LOOP_TOKENS && (await ratio()) > MAX_COMPRESSION) break;
      logits = (await context.decode(this.host.Batch.from([token]), { signal })).getLogitsIth(-1);
    }
    const averageLogprob = logprobs.reduce((sum, logprob) => sum + logprob) / (tokens.length + 1);
    const hasEnded = logprobs.length > tokens.length;
    return { tokens, logprobs, hasEnded, temperature, averageLogprob, compressionRatio: await ratio() };
  }
}

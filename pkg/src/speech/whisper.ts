// What one Whisper model is like: its special tokens, and the settings of its `generation_config.json`.

import { logMelSpectrogram } from "../../bindings/weft_audio.js";
import type { SpeechHost } from "../model/audio.js";
import { WeftError } from "../shared/errors.js";
import { textDecoder } from "../shared/vocabulary.js";
import { concatenate } from "../shared/bytes.js";
import { LANGUAGE_NAMES, languageCode } from "./languages.js";

/** The seconds from one timestamp token to the next, and from one of the encoder's entries to the next. */
export const TICK = 0.02;
/** The vocabulary of a model for English alone is smaller than this. */
const MULTILINGUAL_SIZE = 51_865;
/** Each head's weights for a window take up to 3 MB. */
const MAX_ALIGNMENT_HEADS = 64;

interface GenerationConfig {
  alignment_heads?: [layer: number, head: number][];
  begin_suppress_tokens?: number[];
  forced_decoder_ids?: [position: number, token: number | null][];
  is_multilingual?: boolean;
  language?: string;
  max_initial_timestamp_index?: number;
  suppress_tokens?: number[];
}

const listIn = <T>(setting: T[] | undefined): T[] => (Array.isArray(setting) ? setting : []);

export class Whisper {
  readonly name: string;
  readonly contextSize: number;
  /** Text has the tokens before `end`, and timestamps have those from `firstTimestamp` on. */
  readonly tokens: Record<
    "end" | "start" | "previous" | "noSpeech" | "noTimestamps" | "firstTimestamp" | "transcribe" | "translate",
    number
  >;
  /** The token of each language by its code. A model for English alone has none. */
  readonly languages = new Map<string, number>();
  /** The language that it was made for, if there is only one. */
  readonly ownLanguage?: string;
  /** Turbo and the distilled models have a shortened decoder, which was trained only to transcribe. */
  readonly translates: boolean;
  /** The tokens that may never be chosen, and those that may not come first. */
  readonly suppressed: number[];
  readonly suppressedAtFirst: number[];
  /** The latest timestamp with which a window may start, in ticks. */
  readonly latestStart: number;
  readonly #model: SpeechHost["model"];
  readonly #config: GenerationConfig;

  constructor(model: SpeechHost["model"]) {
    const { name, metadata, vocabSize, trainedContextSize, layerCount } = model.info;
    const config = JSON.parse(metadata["general.generation_config"] as string) as GenerationConfig;
    [this.name, this.contextSize, this.#model, this.#config] = [name, trainedContextSize, model, config];

    // The special tokens come last, before the timestamps.
    const special = new Map<string, number>();
    for (let token = vocabSize - 1; token >= 0 && !special.has("<|endoftext|>"); token--) {
      special.set(model.vocabulary.textOf(token), token);
    }
    const find = (...words: string[]) => {
      const found = words.map((word) => special.get(`<|${word}|>`)).find((token) => token !== undefined);
      if (found === undefined) throw new WeftError("invalid-model", `${name} has no token <|${words[0]}|>`);
      return found;
    };
    this.tokens = {
      end: find("endoftext"),
      start: find("startoftranscript"),
      previous: find("startofprev"),
      noSpeech: find("nospeech", "nocaptions"),
      noTimestamps: find("notimestamps"),
      firstTimestamp: find("notimestamps") + 1,
      transcribe: find("transcribe"),
      translate: find("translate"),
    };

    const isMultilingual = config.is_multilingual ?? vocabSize >= MULTILINGUAL_SIZE;
    for (const code of isMultilingual ? LANGUAGE_NAMES.keys() : []) {
      if (special.has(`<|${code}|>`)) this.languages.set(code, find(code));
    }
    // A fine-tune names its language in either way. Older files have these settings in config.json, with English for all.
    const forced = "model_type" in config ? undefined : listIn(config.forced_decoder_ids)[0]?.[1];
    const stated = typeof config.language === "string" ? languageCode(config.language) : undefined;
    const own = [...this.languages].find(([code, token]) => (stated ? code === stated : token === forced));
    this.ownLanguage = this.languages.size > 0 ? own?.[0] : "en";
    this.translates = this.languages.size > 0 && layerCount >= (metadata["whisper.enc.block_count"] as number);
    this.suppressed = listIn(config.suppress_tokens);
    this.suppressedAtFirst = listIn(config.begin_suppress_tokens);
    this.latestStart = config.max_initial_timestamp_index ?? 1 / TICK;
  }

  /** The heads whose attention follows the speech. Where none are named, the publisher takes the upper half of the layers. */
  alignmentHeads(): [layer: number, head: number][] {
    const { layerCount, headCount } = this.#model.info;
    const all = Array.from({ length: layerCount * headCount }, (_, at) => [Math.floor(at / headCount), at % headCount]);
    const named = listIn(this.#config.alignment_heads).map(String);
    const [known, upper] = [
      all.filter((head) => named.includes(String(head))),
      all.slice((layerCount >> 1) * headCount),
    ];
    // A distilled model may still name the heads of its teacher.
    const heads = named.length > 0 && known.length === named.length ? known : upper;
    if (heads.length <= MAX_ALIGNMENT_HEADS) return heads as [number, number][];
    const need = `up to ${MAX_ALIGNMENT_HEADS} alignment_heads in its generation_config.json`;
    throw new WeftError("unsupported", `for the times of words, ${this.name} needs ${need}`, {
      param: "timestamp_granularities",
    });
  }

  spectrogram(samples: Float32Array): Float32Array {
    return logMelSpectrogram(samples, this.#model.info.metadata["whisper.mel_bins"] as number);
  }

  /** The end of a prompt, as far as it fits half of the context. What is spelt like a timestamp stays text. */
  async tokenize(prompt: string, signal: AbortSignal): Promise<number[]> {
    const most = (this.contextSize >> 1) - 1;
    // No token is as long as this.
    const parts = ` ${prompt.trim().slice(-64 * most)}`.split(/(?<=<\|)(?=\d)/);
    const tokenize = (part: string) => this.#model.engine.preprocess("tokenize", [part, false, false], signal);
    return (await Promise.all(parts.map(tokenize))).flatMap((tokens) => [...tokens]).slice(-most);
  }

  isText(token: number): boolean {
    return token < this.tokens.end;
  }

  bytesOf(token: number): Uint8Array<ArrayBuffer> {
    return this.#model.vocabulary.bytesOf(token, false);
  }

  /** Timestamps are left out. */
  textOf(tokens: readonly number[]): string {
    return textDecoder().decode(
      concatenate(tokens.filter((token) => this.isText(token)).map((token) => this.bytesOf(token))),
    );
  }
}

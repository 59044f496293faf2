// The models that the pages recommend.

export interface Recommendation {
  source: string;
  name: string;
  /** The size of the download. */
  bytes: number;
  blurb: string;
  /** Whether it is loaded with its image encoder. */
  sees?: boolean;
}

/** They are sorted by the size of their download. None in this file needs a sign-in. */
export const CHAT_MODELS: readonly Recommendation[] = [
  {
    source: "hf:LiquidAI/LFM2.5-350M-GGUF:Q4_K_M",
    name: "LFM2.5 350M",
    bytes: 229e6,
    blurb: "Small and quick. Suits a phone.",
  },
  {
    source: "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
    name: "SmolLM2 135M",
    bytes: 271e6,
    blurb: "Tiny and fast, and often wrong.",
  },
  {
    source: "hf:Qwen/Qwen3-0.6B-GGUF:Q8_0",
    name: "Qwen3 0.6B",
    bytes: 639e6,
    blurb: "Shows its reasoning. Many languages.",
  },
  {
    source: "hf:HuggingFaceTB/SmolLM2-360M-Instruct",
    name: "SmolLM2 360M",
    bytes: 726e6,
    blurb: "Simple questions, in English.",
  },
  {
    source: "hf:LiquidAI/LFM2.5-1.2B-Instruct-GGUF:Q4_K_M",
    name: "LFM2.5 1.2B",
    bytes: 731e6,
    blurb: "A good all-rounder for a laptop.",
  },
  {
    source: "hf:unsloth/Qwen3.5-2B-GGUF:Q4_K_M",
    name: "Qwen3.5 2B",
    bytes: 1281e6,
    blurb: "The largest here, for harder questions.",
  },
];

/** The chat page's list. */
export const MODELS_WITH_PICTURES: readonly Recommendation[] = [
  ...CHAT_MODELS,
  {
    source: "hf:HuggingFaceTB/SmolVLM-256M-Instruct",
    name: "SmolVLM 256M",
    bytes: 517e6,
    blurb: "Describes pictures, and reads the text in them.",
    sees: true,
  },
].sort((a, b) => a.bytes - b.bytes);

export const EMBEDDERS: readonly Recommendation[] = [
  {
    source: "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    name: "Multilingual MiniLM",
    bytes: 480e6,
    blurb: "Fifty languages. Ask in one, and find another.",
  },
  {
    source: "hf:sentence-transformers/all-MiniLM-L6-v2",
    name: "MiniLM",
    bytes: 91e6,
    blurb: "Small and quick, for English.",
  },
];

export const RERANKERS: readonly Recommendation[] = [
  {
    source: "hf:cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    name: "mMARCO MiniLM",
    bytes: 488e6,
    blurb: "Trained on fourteen languages.",
  },
  {
    source: "hf:cross-encoder/ms-marco-MiniLM-L6-v2",
    name: "MS MARCO MiniLM",
    bytes: 92e6,
    blurb: "Small and quick, for English.",
  },
];

export const TRANSCRIBERS: readonly Recommendation[] = [
  {
    source: "hf:openai/whisper-tiny",
    name: "Whisper tiny",
    bytes: 154e6,
    blurb: "The quickest. Best at clear English.",
  },
  { source: "hf:openai/whisper-base", name: "Whisper base", bytes: 293e6, blurb: "A good choice for dictation." },
  { source: "hf:openai/whisper-small", name: "Whisper small", bytes: 970e6, blurb: "Much better at other languages." },
  {
    source: "hf:openai/whisper-large-v3-turbo",
    name: "Whisper turbo",
    bytes: 1621e6,
    blurb: "The most accurate. Slow without a GPU.",
  },
];

export const RECOMMENDED = [...MODELS_WITH_PICTURES, ...EMBEDDERS, ...RERANKERS, ...TRANSCRIBERS];

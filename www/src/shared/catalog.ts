export interface Recommendation {
  source: string;
  name: string;
  /** Of the download. */
  bytes: number;
  blurb: string;
}

/** Smallest download first. None is gated. */
export const RECOMMENDED: readonly Recommendation[] = [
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

/** A name or an address, or the files of a model. */
export type Source = string | File[];

/** Takes "owner/repo" for its "hf:" name, and spells an address as the cache will. */
export function sourceFromText(pasted: string): string {
  const text = pasted.trim();
  if (/^(hf:|(www\.)?(huggingface|hf)\.co\/)/i.test(text)) return text;
  if (/^\w[\w.-]*\/\w[\w.-]*([:@][\w.:-]+)?$/.test(text) && !/\.(gguf|json)$/i.test(text)) return `hf:${text}`;
  try {
    return new URL(text, document.baseURI).href.replace(/#.*/, "");
  } catch {
    // The package says what is wrong with it.
    return text;
  }
}

export const isWeights = (fileName: string): boolean => /\.(gguf|safetensors)$/i.test(fileName);

export function nameOf(source: Source): string {
  if (typeof source !== "string") {
    const weights = source.find(({ name }) => isWeights(name)) ?? source[0];
    return weights.webkitRelativePath.split("/")[0] || weights.name;
  }
  const recommended = RECOMMENDED.find((model) => model.source === source);
  return recommended?.name ?? source.replace(/(\/(tree|resolve)\/[^/]+)?\/?([?#].*)?$/, "").replace(/.*\//, "");
}

// The tiny models whose hidden states, attention and adapted answers `transformers` and `peft` have given.
// tests/reference/record/insides.mjs writes those.

import { readFileSync, writeFileSync } from "node:fs";
import { inCheckpointOrder, loraGguf, pairsFor, peftFiles, seededPair } from "../models/adapters.mjs";
import { asCheckpoint } from "../models/as-checkpoint/index.mjs";
import * as checkpoints from "../models/checkpoints/index.mjs";
import { DEPARTURES, MODELS, PUBLISHED, PUBLISHED_EMBEDDERS } from "../models/tiny-families.mjs";
import { TOKENS } from "./recorded.mjs";

/** These reach past every sliding window, and past the first of the segments into which attention cuts the keys. */
export const TEXT = TOKENS.slice(0, 70);
export const POSITIONS = [5, 69];

/** A model that has only a checkpoint. GPT-2's has its matrices transposed, which its adapters do not. */
function ownCheckpoint(name, { config, tensors, ...rest }) {
  const isAdapted = ({ name, shape, dtype }) => !dtype && shape.length === 2 && /\.\d+\./.test(`.${name}`);
  const pairOf = ({ name: path, shape }) =>
    seededPair(
      path.replace(".weight", "").replace(/^h\./, "transformer.h."),
      name === "gpt2" ? shape.toReversed() : shape,
    );
  return {
    checkpoint: checkpoints.filesOf({ config, tensors, ...rest }),
    pairs: tensors.filter(isAdapted).map(pairOf),
  };
}

function converted(name) {
  const gguf = MODELS[name]();
  const [own, checkpoint] = [pairsFor(gguf), asCheckpoint(name, {}, gguf)];
  const lora = loraGguf(gguf.metadata["general.architecture"], own);
  // An embedder's adapter is trained on the bare model, whose names have no prefix.
  const bare = (pair) => ({ ...pair, name: pair.name.replace(/^(roberta|model)\./, "") });
  const pairs = inCheckpointOrder(name, gguf, own);
  return { gguf, checkpoint, lora, pairs: ENCODERS.includes(name) ? pairs.map(bare) : pairs };
}

const OWN = { llama: "llama-llama3", qwen2: "qwen2", qwen3: "qwen3", gemma3: "gemma3", gpt2: "gpt2" };

export const DECODERS = [
  ...Object.keys(OWN),
  ...PUBLISHED.filter((name) => !(name in DEPARTURES) && name !== "phi3-short"),
];
export const ENCODERS = PUBLISHED_EMBEDDERS;
export const ADAPTED = [...DECODERS, "roberta", "modern-bert"];

/**
 * A model as the files of a `checkpoint` and perhaps as a `gguf`, and an adapter on all its matrices, as `peft` and perhaps
 * as a `lora` for `writeGguf`.
 */
export function subject(name) {
  const { pairs, ...forms } = name in OWN ? ownCheckpoint(name, checkpoints.DECODERS[OWN[name]]) : converted(name);
  return { ...forms, pairs, peft: peftFiles(pairs, { target_modules: pairs.map(({ name }) => name) }) };
}

/** Settings of PEFT that change what the llama's adapter does. Some come with pairs of their own. */
export const SETTINGS = {
  rslora: () => [{ use_rslora: true }],
  patterns: (pairs) => [
    {
      rank_pattern: { "layers.1.self_attn.[kv]_proj": 20 },
      alpha_pattern: { "^model.layers.0.mlp.up_proj": -3, "(up|down)_proj": 30, proj: 0, "1\\.self_attn\\..*": 5.5 },
    },
    pairs.map((pair) => {
      const shape = [pair.a.length / pair.rank, pair.b.length / pair.rank];
      return /1.self_attn.[kv]/.test(pair.name) ? seededPair(pair.name, shape, { rank: 20 }) : pair;
    }),
  ],
  targets: () => [
    {
      target_modules: ["q_proj", "mlp.up_proj", "down_proj"],
      layers_to_transform: [1],
      exclude_modules: ["down_proj"],
    },
  ],
};

export function peftWith(setting) {
  const { pairs } = subject("llama");
  const [settings, own = pairs] = SETTINGS[setting](pairs);
  return peftFiles(own, settings);
}

const fileOf = (name) => new URL(`insides/${name}.bin`, import.meta.url);

export const recordInsides = (name, numbers) => writeFileSync(fileOf(name), Float32Array.from(numbers.flat(9)));
export const recordedInsides = (name) => new Float32Array(new Uint8Array(readFileSync(fileOf(name))).buffer);

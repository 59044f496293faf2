// Tiny checkpoints of Whisper: seeded ones, and ones that say what a test wants them to.

import { asFiles } from "../files.mjs";
import { times } from "../numbers.mjs";
import { seeded } from "../random.mjs";
import { bytesOf, weightFiles } from "./checkpoint.mjs";
import { tinyVocabulary } from "./vocabulary.mjs";
import { randomWeights } from "./weights.mjs";

const WIDTH = 64;
const SPECIAL =
  "endoftext startoftranscript en de zh pt translate transcribe startoflm startofprev nospeech notimestamps"
    .split(" ")
    .map((word) => `<|${word}|>`);
const TIMESTAMPS = times(1501, (tick) => `<|${(tick / 50).toFixed(2)}|>`);
const { "tokenizer.ggml.tokens": BYTES } = tinyVocabulary(256);

export const WHISPERS = {
  plain: {},
  // As in large-v3-turbo.
  turbo: { bins: 128, layers: 1, type: "F16", shards: 2 },
};

/** The bytes, then `words`, then the special tokens and the timestamps. */
export function whisperTokens(words = []) {
  const spelt = words.map((word) => Array.from(Buffer.from(word), (byte) => BYTES[byte]).join(""));
  return [...BYTES, ...spelt, ...SPECIAL, ...TIMESTAMPS];
}

function seededTensors({ bins, layers, encoderLayers, type }, vocabSize) {
  const [random, tensors] = [seeded(23), []];
  function add(name, shape, spread) {
    const count = shape.reduce((a, b) => a * b);
    tensors.push({ name, dtype: type, shape, data: randomWeights(random, type, count, spread) });
  }
  function linear(name, ...shape) {
    add(`${name}.weight`, shape, 1.3 / Math.sqrt(shape[1] * (shape[2] ?? 1)));
    if (!name.endsWith("k_proj")) add(`${name}.bias`, [shape[0]], 0.3);
  }
  function norm(name) {
    add(`${name}.weight`, [WIDTH], 1);
    add(`${name}.bias`, [WIDTH], 0.3);
  }

  linear("model.encoder.conv1", WIDTH, bins, 3);
  linear("model.encoder.conv2", WIDTH, WIDTH, 3);
  add("model.decoder.embed_tokens.weight", [vocabSize, WIDTH], 0.3);
  for (const [side, count, positions, attentions] of [
    ["model.encoder", encoderLayers, 1500, ["self_attn"]],
    ["model.decoder", layers, 448, ["self_attn", "encoder_attn"]],
  ]) {
    add(`${side}.embed_positions.weight`, [positions, WIDTH], 0.3);
    norm(`${side}.layer_norm`);
    for (const layer of times(count, (index) => `${side}.layers.${index}`)) {
      for (const attention of attentions) {
        for (const part of ["q", "k", "v", "out"]) linear(`${layer}.${attention}.${part}_proj`, WIDTH, WIDTH);
        norm(`${layer}.${attention}_layer_norm`);
      }
      linear(`${layer}.fc1`, 2 * WIDTH, WIDTH);
      linear(`${layer}.fc2`, WIDTH, 2 * WIDTH);
      norm(`${layer}.final_layer_norm`);
    }
  }
  return tensors;
}

/** Returns the files' contents by name. `rewire` may change the list of tensors. */
export function whisperCheckpoint({ words, shards = 1, config, generation, rewire, ...shape } = {}) {
  const { bins = 80, layers = 2, encoderLayers = 2, type = "F32" } = shape;
  const tokens = whisperTokens(words);
  const [end, start] = SPECIAL.map((token) => tokens.indexOf(token));
  const tensors = seededTensors({ bins, layers, encoderLayers, type }, tokens.length);
  rewire?.(tensors, tokens);
  const ids = { bos_token_id: end, eos_token_id: end, pad_token_id: end, decoder_start_token_id: start };
  const json = {
    "config.json": {
      model_type: "whisper",
      vocab_size: tokens.length,
      num_mel_bins: bins,
      d_model: WIDTH,
      encoder_layers: encoderLayers,
      decoder_layers: layers,
      encoder_attention_heads: 2,
      decoder_attention_heads: 2,
      encoder_ffn_dim: 2 * WIDTH,
      decoder_ffn_dim: 2 * WIDTH,
      ...ids,
      ...config,
    },
    "generation_config.json": { ...ids, is_multilingual: true, begin_suppress_tokens: [32, end], ...generation },
    "tokenizer.json": {
      added_tokens: tokens
        .slice(end)
        .map((content, nth) => ({ id: end + nth, content, special: nth < SPECIAL.length })),
      pre_tokenizer: { type: "ByteLevel", add_prefix_space: false },
      model: {
        type: "BPE",
        vocab: Object.fromEntries(tokens.slice(0, end).map((token, id) => [token, id])),
        merges: [],
      },
    },
    "tokenizer_config.json": { bos_token: SPECIAL[0], eos_token: SPECIAL[0] },
  };
  return {
    ...Object.fromEntries(Object.entries(json).map(([name, content]) => [name, JSON.stringify(content)])),
    ...weightFiles(
      tensors.map((tensor) => ({ ...tensor, bytes: bytesOf(tensor.data) })),
      shards,
    ),
  };
}

/** A script names a single byte by its spelling in the vocabulary, as in "<|å|>". */
const BYTE = /^<\|(.)\|>$/;
export const END = "<|endoftext|>";

/** A script that says these words, each one token, in one segment that lasts as long as the sound. */
export function saying(...words) {
  return {
    "<|startoftranscript|>": "<|en|>",
    "<|transcribe|>": "<|0.00|>",
    "<|0.00|>": words[0],
    "<|notimestamps|>": words[0],
    ...Object.fromEntries(words.map((word, nth) => [word, words[nth + 1] ?? { "<|30.00|>": 0.99, [END]: 0.01 }])),
    "<|30.00|>": END,
  };
}

export const HELLO = saying(" Hello", " world", ".");

/**
 * A Whisper whose decoder's layers add nothing, so that a token alone decides the next, whatever it hears. `script` maps a
 * token's text to that of the next, or to the probabilities of several.
 */
export function scriptedWhisper(script = HELLO, options = {}) {
  const choices = Object.entries(script).map(([text, next]) => [text, typeof next === "string" ? { [next]: 1 } : next]);
  const texts = new Set(choices.flatMap(([text, next]) => [text, ...Object.keys(next)]));
  const words = [...texts].filter((text) => !text.startsWith("<|") && Buffer.byteLength(text) > 1);

  function rewire(tensors, tokens) {
    const data = (name) => tensors.find((tensor) => tensor.name === `model.decoder.${name}`).data;
    const rowOf = (text) =>
      WIDTH * (words.includes(text) ? 256 + words.indexOf(text) : tokens.indexOf(text.replace(BYTE, "$1")));
    for (const { name, data } of tensors) if (/decoder(\.layer_norm|.*(out_proj|fc2|embed_))/.test(name)) data.fill(0);
    data("layer_norm.weight").fill(1);
    const output = new Float32Array(tokens.length * WIDTH);
    tensors.push({ name: "proj_out.weight", dtype: "F32", shape: [tokens.length, WIDTH], data: output });
    // Each token has two axes to itself, whose mean is zero. The final norm stretches them to the root of half the width.
    choices.forEach(([text, next], nth) => {
      data("embed_tokens.weight").set([100, -100], rowOf(text) + 2 * nth);
      for (const [choice, share] of Object.entries(next)) {
        output[rowOf(choice) + 2 * nth] = (40 + Math.log(share)) / Math.sqrt(WIDTH / 2);
      }
    });
  }
  const config = { tie_word_embeddings: false };
  return whisperCheckpoint({ layers: 1, encoderLayers: 1, words, config, rewire, ...options });
}

export const scriptedFiles = (script, options) => asFiles(scriptedWhisper(script, options));

// The encoders that came after BERT, and classifiers.

import { float } from "../gguf.mjs";
import { bert, table } from "./learned-positions.mjs";
import * as part from "./parts.mjs";

const { biased, blocks, floats, HEADS, matrix, norm, variant } = part;

export const roberta = variant(bert, ({ width }) => ({
  without: /token_types/,
  tensors: [table("token_types", width, 1)],
  metadata: { "tokenizer.ggml.token_type_count": 1 },
}));

export const distilBert = variant(bert, () => ({
  settings: { "attention.layer_norm_epsilon": 1e-12 },
  without: /token_types/,
}));

export const mpnet = variant(distilBert, () => ({
  architecture: "mpnet",
  tensors: [floats("attn_rel_b.weight", [HEADS, 32], (random) => 2 * random.normal())],
}));

const fusedAttention = (width) => [matrix("attn_qkv", width, 3 * width, 1.5), matrix("attn_output", width, width)];

export const nomic = variant(bert, ({ width }) => ({
  architecture: "nomic-bert",
  settings: { "rope.freq_base": float(1000) },
  without: /position_embd|blk\.\d\.(attn_(q|k|v|output)\.|ffn_)/,
  tensors: blocks(2, () => [...fusedAttention(width), ...part.gatedFeedForward(width)]),
}));

export const nomicMoe = variant(nomic, ({ width }) => {
  const matrices = [matrix("ffn_up", width, 2 * width), matrix("ffn_down", 2 * width, width, 2)];
  return {
    architecture: "nomic-bert-moe",
    settings: { moe_every_n_layers: 2, expert_count: 4, expert_used_count: 2 },
    without: /ffn_/,
    tensors: blocks(2, (layer) => (layer === 0 ? biased(...matrices) : part.experts(width, 4, matrices))),
  };
});

export const modernBert = variant(bert, ({ width }) => ({
  architecture: "modern-bert",
  settings: {
    block_count: 4,
    "rope.freq_base": float(160000),
    "rope.freq_base_swa": float(500),
    "attention.sliding_window": 16,
    "attention.sliding_window_pattern": 3,
  },
  without: /position_embd|token_types|bias|blk\./,
  tensors: [
    ...blocks(4, (layer) => [
      ...(layer > 0 ? [norm("attn_norm", width)] : []),
      ...fusedAttention(width),
      norm("ffn_norm", width),
      matrix("ffn_up", width, 4 * width),
      matrix("ffn_down", 2 * width, width),
    ]),
    norm("output_norm", width),
  ],
}));

/** Each begins an entity, so that a tagger gives one for each word. */
const LABELS = ["B-X", "B-Y", "B-Z"];

/** `head` gives the tensors between the encoder and the labels' logits. */
const classifier = (family, head, { settings, metadata } = {}) =>
  variant(family, ({ width }) => ({
    settings: { pooling_type: 4, "classifier.output_labels": LABELS, ...settings },
    tensors: [...head(width), ...biased(matrix("cls.output", width, LABELS.length, 1.5))],
    metadata,
  }));

const pooler = (width) => biased(matrix("cls", width, width));
const modernHead = (width) => [matrix("cls", width, width), norm("cls.norm", width)];
/** No GGUF file has this key, so these models stand only for their checkpoints. */
const OF_TOKENS = { metadata: { "weft.classifies_tokens": true } };

export const robertaClassifier = classifier(roberta, pooler);
export const distilBertClassifier = classifier(distilBert, pooler);
export const mpnetClassifier = classifier(mpnet, pooler);
export const nomicClassifier = classifier(nomic, pooler);
export const modernBertClassifier = classifier(modernBert, modernHead, { settings: { "classifier.pooling_type": 1 } });
export const bertTagger = classifier(bert, () => [], OF_TOKENS);
export const modernBertTagger = classifier(modernBert, modernHead, OF_TOKENS);

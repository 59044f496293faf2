//! A llama of made-up weights.

use weft_core::TensorType;
use weft_formats::gguf;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug)]
pub struct SyntheticLlama {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub vocab_size: usize,
    pub context_size: usize,
}

impl SyntheticLlama {
    /// Writes the model with F32 weights that are the same each time. They keep activations near 1 in every layer.
    pub fn seeded(self) -> gguf::Writer {
        let mut noise = (0u32..).map(|n| xxh3_64(&n.to_le_bytes()) as i32 as f32 / 2f32.powi(31));
        let Self { layers, width, feed_forward, heads, key_heads, head_size, vocab_size, context_size } = self;
        let mut file = gguf::Writer::default();
        for (key, size) in [
            ("block_count", layers),
            ("context_length", context_size),
            ("embedding_length", width),
            ("attention.head_count", heads),
            ("attention.head_count_kv", key_heads),
            ("attention.key_length", head_size),
        ] {
            file.metadata.set(format!("llama.{key}"), size as u32);
        }
        file.metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
        file.metadata.set("general.architecture", "llama");
        file.metadata.set("tokenizer.ggml.model", "llama");
        file.metadata
            .set("tokenizer.ggml.tokens", (0..vocab_size).map(|token| format!("w{token}")).collect::<Vec<_>>());

        let mut add = |name: &str, columns: usize, rows: usize| {
            let (mean, spread) = if rows == 1 { (1.0, 0.25) } else { (0.0, 2.0 / (columns as f32).sqrt()) };
            let weights = noise.by_ref().take(columns * rows).map(|x| mean + spread * x);
            let bytes = Vec::from_iter(weights.flat_map(f32::to_le_bytes));
            file.add_tensor(&format!("{name}.weight"), TensorType::F32, &[columns, rows], &bytes);
        };
        add("token_embd", width, vocab_size);
        add("output_norm", width, 1);
        let (queries, keys) = (heads * head_size, key_heads * head_size);
        for layer in 0..layers {
            for (name, columns, rows) in [
                ("attn_norm", width, 1),
                ("ffn_norm", width, 1),
                ("attn_q", width, queries),
                ("attn_k", width, keys),
                ("attn_v", width, keys),
                ("attn_output", queries, width),
                ("ffn_gate", width, feed_forward),
                ("ffn_up", width, feed_forward),
                ("ffn_down", feed_forward, width),
            ] {
                add(&format!("blk.{layer}.{name}"), columns, rows);
            }
        }
        file
    }
}

//! `config.json`, `generation_config.json` and the names of tensors.

use super::{Documents, parse};
use crate::error::{Result, ensure};
use crate::format::{Metadata, ROTATES_HALVES, TensorInfo};
use serde::Deserialize;

const MAX_VOCAB_SIZE: usize = 1 << 22;

#[derive(Deserialize)]
struct Family {
    model_type: String,
}

#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    hidden_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    hidden_act: Option<String>,
    max_position_embeddings: Option<u32>,
    rms_norm_eps: Option<f32>,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeParameters>,
    rope_parameters: Option<RopeParameters>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct RopeParameters {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    rope_theta: Option<f32>,
}

#[derive(Deserialize)]
struct EndTokens {
    #[serde(default)]
    eos_token_id: serde_json::Value,
}

/// Absent settings take the defaults of `transformers`.
pub fn read(documents: Documents<'_>, metadata: &mut Metadata) -> Result<Config> {
    let Family { model_type } = parse("config.json", documents.config)?;
    ensure!(
        model_type == "llama",
        Unsupported,
        "the architecture \"{model_type}\" is not supported; Weft runs llama checkpoints"
    );
    let config: Config = parse("config.json", documents.config)?;
    let vocab_size = config.vocab_size;
    ensure!(vocab_size <= MAX_VOCAB_SIZE, InvalidModel, "vocab_size is {vocab_size}; the limit is {MAX_VOCAB_SIZE}");
    let activation = config.hidden_act.as_deref().unwrap_or("silu");
    ensure!(activation == "silu", Unsupported, "the activation \"{activation}\" is not supported in a llama model");

    metadata.set("general.architecture", "llama");
    metadata.set(ROTATES_HALVES, true);
    metadata.set("llama.block_count", config.num_hidden_layers);
    metadata.set("llama.embedding_length", config.hidden_size);
    metadata.set("llama.context_length", config.max_position_embeddings.unwrap_or(2048));
    metadata.set("llama.attention.head_count", config.num_attention_heads);
    metadata.set("llama.attention.head_count_kv", config.num_key_value_heads.unwrap_or(config.num_attention_heads));
    metadata.set("llama.attention.layer_norm_rms_epsilon", config.rms_norm_eps.unwrap_or(1e-6));
    if let Some(head_size) = config.head_dim {
        metadata.set("llama.attention.key_length", head_size);
    }
    let rope = config.rope_scaling.as_ref().or(config.rope_parameters.as_ref());
    metadata.set("llama.rope.freq_base", rope.and_then(|rope| rope.rope_theta).or(config.rope_theta).unwrap_or(1e4));
    let scaling = rope.and_then(|rope| rope.rope_type.as_deref().or(rope.older_type.as_deref())).unwrap_or("default");
    ensure!(scaling == "default", Unsupported, "RoPE scaling of type \"{scaling}\" is not supported");

    let mut end_tokens = Vec::new();
    for (file, bytes) in
        [("config.json", Some(documents.config)), ("generation_config.json", documents.generation_config)]
    {
        let Some(bytes) = bytes else { continue };
        let EndTokens { eos_token_id: ids } = parse(file, bytes)?;
        let ids = ids.as_array().map_or(std::slice::from_ref(&ids), Vec::as_slice);
        end_tokens.extend(ids.iter().filter_map(|id| i32::try_from(id.as_u64()?).ok()));
    }
    metadata.set("weft.end_token_ids", end_tokens);
    Ok(config)
}

const MODULES: [(&str, &str); 12] = [
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

impl Config {
    /// A tensor's GGUF name, or `None` if it only repeats what is known. An unknown name stays, to be refused later.
    pub fn rename(&self, name: &str) -> Option<String> {
        if name.ends_with("rotary_emb.inv_freq") || (self.tie_word_embeddings && name == "lm_head.weight") {
            return None;
        }
        let path = name.strip_prefix("model.").unwrap_or(name);
        let (layer, path) = match path.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) {
            Some((layer, path)) => (format!("blk.{layer}."), path),
            None => (String::new(), path),
        };
        let renamed = path.rsplit_once('.').and_then(|(module, parameter)| {
            let (_, module) = MODULES.iter().find(|(theirs, _)| *theirs == module)?;
            Some(format!("{layer}{module}.{parameter}"))
        });
        Some(renamed.unwrap_or_else(|| name.into()))
    }

    /// In GGUF a missing output matrix means a tied one. Here it may mean a missing shard.
    pub fn check(&self, tensors: &[TensorInfo]) -> Result<()> {
        let complete = self.tie_word_embeddings || tensors.iter().any(|tensor| tensor.name == "output.weight");
        ensure!(complete, InvalidModel, "the checkpoint lacks lm_head.weight, and does not tie it to the embeddings");
        Ok(())
    }
}

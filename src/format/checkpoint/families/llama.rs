//! Llama, and the Qwen families, whose checkpoints differ from it only in their tensors.

use super::{Family, SIZES};
use crate::error::{Result, ensure};
use crate::format::checkpoint::config::{Config, Keys};
use crate::format::checkpoint::names::{Modules, Names};
use crate::format::checkpoint::rope;
use crate::format::{Layout, ROTATES_HALVES};

pub const LLAMA: Family = Family {
    architecture: "llama",
    defaults: r#"{"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    restate: |config, keys| {
        keys.metadata.set(ROTATES_HALVES, true);
        config.pass_over("max_window_layers");
        // The model of `transformers` has no window, but its cache drops what lies outside of one.
        let trained: u32 = config.require("max_position_embeddings")?;
        if config.get("sliding_window")?.is_some_and(|window: u32| window < trained) {
            config.refuse_any("sliding_window")?;
        }
        restate(config, keys)
    },
};

pub const QWEN2: Family = Family {
    architecture: "qwen2",
    defaults: r#"{"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4}"#,
    restate: restate_qwen,
};

pub const QWEN3: Family = Family {
    architecture: "qwen3",
    defaults: r#"{"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "head_dim": 128}"#,
    restate: restate_qwen,
};

pub const MODULES: Modules = &[
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

const NAMES: Names = Names {
    wrappers: &["model."],
    layers: "layers.",
    modules: &[MODULES],
    unused: &["rotary_emb.", "self_attn.rotary_emb."],
    layout: |_| Layout::Plain,
};

fn restate(config: &Config, keys: &mut Keys<'_>) -> Result<&'static Names> {
    let activation = config.get("hidden_act")?.unwrap_or_else(|| String::from("silu"));
    let (known, family) = (matches!(activation.as_str(), "silu" | "swish"), keys.architecture);
    ensure!(known, Unsupported, "the activation \"{activation}\" is not supported in a {family} model");
    config.refuse_unless("rope_interleaved", false)?;
    restate_decoder(config, &rope::parameters(config)?, keys)?;
    Ok(&NAMES)
}

fn restate_qwen(config: &Config, keys: &mut Keys<'_>) -> Result<&'static Names> {
    // The window applies only from this layer on.
    let first_windowed: u32 = config.get("max_window_layers")?.unwrap_or(28);
    let listed = config.get::<Vec<String>>("layer_types")?;
    let windowed = listed.map(|types| types.iter().any(|kind| kind != "full_attention"));
    if windowed.unwrap_or(first_windowed < config.require("num_hidden_layers")?) {
        config.refuse_unless("use_sliding_window", false)?;
    }
    config.pass_over("use_sliding_window sliding_window");
    restate(config, keys)
}

/// The sizes, the heads, the norms and RoPE.
pub fn restate_decoder(config: &Config, rope: &Config, keys: &mut Keys<'_>) -> Result<()> {
    keys.copy(config, SIZES)?;
    let (width, heads): (u32, u32) = (config.require("hidden_size")?, config.require("num_attention_heads")?);
    let head_size = config.get("head_dim")?.unwrap_or(width / heads.max(1));
    keys.set("attention.head_count_kv", config.get("num_key_value_heads")?.unwrap_or(heads));
    keys.set("attention.key_length", head_size);
    keys.set("attention.value_length", head_size);
    keys.set("attention.layer_norm_rms_epsilon", config.require::<f32>("rms_norm_eps")?);
    rope::restate(rope, head_size, keys)
}

//! Gemma 3: a norm before and after each branch, and mostly sliding-window layers with a global one now and then.
//!
//! A checkpoint may be the text model alone, or one that also sees, of which only the text tower is loaded. It stores
//! the gains of its norms less 1.

use super::family::Family;
use super::llama;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use serde_json::Value as Json;
use weft_core::error::{Result, bail, ensure};
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Pairing;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu, rope};

pub const FAMILY: Family = Family::new("gemma3", forward, Some(CONVERTER));

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let mut x = g.embed_scaled(f32::sqrt)?;

    let mut global = AttentionConfig { qk_norm: true, ..g.rotary_attention(Pairing::Halves)? };
    // GGUF files do not say that the 27B model scales its scores differently.
    if g.layer_count()? == 62 && g.nonzero_setting("attention.scale")?.is_none() {
        global.scale = (g.query_heads()? as f32 / x.width as f32).sqrt();
    }
    let windowed = g.windowed_attention(global, Pairing::Halves)?.unwrap_or(global);

    for layer in g.layers()? {
        let attention = if is_windowed(g, layer)? { windowed } else { global };
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?.rms_norm("post_attention_norm")?)?;
        x.add_in_place(feed_forward(g, &x)?)?;
    }
    norm_and_lm_head(g, x)
}

/// Whether a layer has a sliding window. The pattern is a flag for each layer, or a number n for "every nth layer is
/// global".
pub fn is_windowed(g: &Graph<'_>, layer: usize) -> Result<bool> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    Ok(match g.listed_for_layer(PATTERN)? {
        Some(flag) => flag != 0,
        None => !(layer + 1).is_multiple_of(g.setting(PATTERN)?.unwrap_or(6)),
    })
}

pub fn feed_forward<'g>(g: &Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    x.rms_norm("ffn_norm")?.gated_feed_forward(g.gelu(Gelu)?)?.rms_norm("post_ffw_norm")
}

pub fn norm_and_lm_head<'g>(g: &'g Graph<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    g.lm_head_scaled(x.rms_norm("output_norm")?, 1.0, g.nonzero_setting("final_logit_softcapping")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["gemma3", "gemma3_text"],
    defaults: r#"{
        "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "max_position_embeddings": 131072, "sliding_window": 4096, "sliding_window_pattern": 6,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4, "rms_norm_eps": 1e-6,
        "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true
    }"#,
    convert,
};

const MODULES: ModuleNames = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["model.", "language_model.", "model."],
    layers: "layers.",
    modules: &[MODULES, llama::MODULES],
    layout: |module| if module.ends_with("norm") { TensorLayout::MinusOne } else { TensorLayout::Plain },
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames> {
    config.refuse_unless("attn_logit_softcapping", Json::Null)?;
    convert_gelu(config, "hidden_activation", keys)?;
    // Older settings that `transformers` has replaced by `hidden_activation` and `layer_types`.
    config.ignore("hidden_act sliding_window_pattern");
    let by_layer_type = config.section("rope_parameters")?;
    let rope_of = |layer_type| by_layer_type.as_ref().map_or(Ok(None), |all| all.section(layer_type));
    let (global, windowed) = (rope_of("full_attention")?, rope_of("sliding_attention")?);
    by_layer_type.iter().try_for_each(Config::refuse_unread)?;
    let global = match (config.section("rope_scaling")?, global) {
        (Some(scaling), Some(global)) => Some(scaling.or(&global)),
        (scaling, global) => scaling.or(global),
    };
    llama::convert_decoder(config, &rope::completed(global, config), keys)?;
    keys.set("attention.scale", config.require::<f32>("query_pre_attn_scalar")?.sqrt().recip());
    if let Some(cap) = config.get::<f32>("final_logit_softcapping")? {
        keys.set("final_logit_softcapping", cap);
    }

    keys.copy(config, &[("sliding_window", "attention.sliding_window")])?;
    keys.set("rope.freq_base_swa", windowed_base(config, windowed)?);
    match config.get::<Vec<String>>("layer_types")? {
        Some(types) => keys.set("attention.sliding_window_pattern", windowed_layers(&types)?),
        None => keys.copy(config, &[("sliding_window_pattern", "attention.sliding_window_pattern")])?,
    }
    Ok(&NAMES)
}

/// The base frequency of the windowed layers' RoPE.
fn windowed_base(config: &Config, rope: Option<Config>) -> Result<f32> {
    let local = config.require("rope_local_base_freq")?;
    let Some(rope) = rope else { return Ok(local) };
    rope.refuse_unless("partial_rotary_factor", 1)?;
    let scaling = rope::scaling(&rope)?;
    ensure!(
        scaling == "default",
        Unsupported,
        "RoPE scaling of type \"{scaling}\" is not supported in windowed layers"
    );
    rope.refuse_unread()?;
    Ok(rope.get("rope_theta")?.unwrap_or(local))
}

fn windowed_layers(types: &[String]) -> Result<Vec<i32>> {
    let windowed = |kind: &String| match kind.as_str() {
        "sliding_attention" => Ok(1),
        "full_attention" => Ok(0),
        _ => bail!(Unsupported, "layers of type \"{kind}\" are not supported"),
    };
    types.iter().map(windowed).collect()
}

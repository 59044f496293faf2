//! Gemma 3, alone or as the text tower of a model that also sees.

use super::{Family, gelu, llama};
use crate::error::{Result, bail, ensure};
use crate::format::Layout;
use crate::format::checkpoint::config::{Config, Keys};
use crate::format::checkpoint::names::{Modules, Names};
use crate::format::checkpoint::rope;
use serde_json::Value as Json;

pub const GEMMA3: Family = Family {
    architecture: "gemma3",
    defaults: r#"{
        "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "max_position_embeddings": 131072, "sliding_window": 4096, "sliding_window_pattern": 6,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4, "rms_norm_eps": 1e-6,
        "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true
    }"#,
    restate,
};

const MODULES: Modules = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
];

const NAMES: Names = Names {
    wrappers: &["model.", "language_model.", "model."],
    layers: "layers.",
    modules: &[MODULES, llama::MODULES],
    unused: &["vision_tower.", "multi_modal_projector."],
    layout: |module| if module.ends_with("norm") { Layout::LessOne } else { Layout::Plain },
};

fn restate(config: &Config, keys: &mut Keys<'_>) -> Result<&'static Names> {
    config.refuse_unless("attn_logit_softcapping", Json::Null)?;
    gelu(config, "hidden_activation", keys)?;
    // Older settings that `transformers` has replaced by `hidden_activation` and `layer_types`.
    config.pass_over("hidden_act sliding_window_pattern");
    let by_layer_type = config.part("rope_parameters")?;
    let rope_of = |layer_type| by_layer_type.as_ref().map_or(Ok(None), |all| all.part(layer_type));
    let (global, windowed) = (rope_of("full_attention")?, rope_of("sliding_attention")?);
    by_layer_type.iter().try_for_each(Config::refuse_unread)?;
    let global = match (config.part("rope_scaling")?, global) {
        (Some(scaling), Some(global)) => Some(scaling.or(&global)),
        (scaling, global) => scaling.or(global),
    };
    llama::restate_decoder(config, &rope::completed(global, config), keys)?;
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

//! gpt-oss: experts with a clamped gate, a sink for each head, and a short window in every other layer.
//!
//! A checkpoint holds its experts as MXFP4, or else transposed.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::ClampedSwiglu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_experts, convert_windowed_layers,
};
use weft_formats::keys::INTERLEAVES_GATES;
use weft_formats::{TensorLayout, Value};

pub const FAMILY: Family = Family::new("gpt-oss", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_weights_norm", &Value::Bool(true));
    g.assume("rope.scaling.yarn_truncate", &Value::Bool(false));
    let global = g.rotary_attention(Pairing::Halves)?;
    let windowed = global.with_window(g.sliding_window(128)?);

    let mut x = g.embed()?;
    for _ in g.layers()? {
        let attention = g.with_sinks(if g.is_windowed(2)? { windowed } else { global })?;
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.rms_norm("post_attention_norm")?.gated_experts(ClampedSwiglu)?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["gpt_oss"],
    defaults: r#"{
        "max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5,
        "sliding_window": 128, "attention_bias": true, "num_experts_per_tok": 4, "rope_theta": 150000,
        "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[
    ("self_attn.sinks", "attn_sinks.weight"),
    ("post_attention_layernorm", "post_attention_norm"),
    ("mlp.router", "ffn_gate_inp"),
    ("mlp.experts.gate_up_proj_bias", "ffn_gate_up_exps.bias"),
    ("mlp.experts.down_proj_bias", "ffn_down_exps.bias"),
];

const NAMES: TensorNames = TensorNames {
    layout: |module| if module.ends_with("_exps") { TensorLayout::Transposed } else { TensorLayout::Plain },
    ..TensorNames::plain(&[MODULES, llama::MODULES, llama::EXPERTS])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.section("quantization_config")?.unwrap_or_default().refuse_unless("quant_method", "mxfp4")?;
    config.refuse_unless("swiglu_limit", 7)?;
    config.refuse_unless("swiglu_alpha", 1.702)?;
    config.ignore("experts_per_token");
    keys.metadata.set(INTERLEAVES_GATES, true);
    keys.has_biases("ffn_gate_inp ffn_gate_up_exps ffn_down_exps");
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    keys.copy(config, &[("sliding_window", "attention.sliding_window")])?;
    convert_windowed_layers(config, keys, &|layer| layer % 2 == 0)?;
    convert_experts(config, true, keys)?;
    llama::convert_layers(config, keys)
}

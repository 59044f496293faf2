//! Granite: Llama with a factor on its embeddings, its attention scores, its residual branches and its logits.
//!
//! It may have experts, and beside them one that every token takes. In Granite 4's hybrids most layers are Mamba 2.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use serde_json::Value as Json;
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Convert, Converter, ModuleNames, TensorNames, convert_experts, layer_types,
};
use weft_formats::{TensorLayout, Value};

pub const FAMILY: Family =
    Family::new("granite", forward, &[converter(&["granite"], convert)]).with_reorder(llama::reorder);
pub const WITH_EXPERTS: Family =
    Family::new("granitemoe", forward, &[converter(&["granitemoe", "granitemoeshared"], convert_with_experts)])
        .with_reorder(llama::reorder);
pub const HYBRID: Family = Family::new("granitehybrid", forward, &[converter(&["granitemoehybrid"], convert_hybrid)])
    .with_reorder(llama::reorder);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_weights_norm", &Value::Bool(true));
    // llama.cpp reuses this key to say whether Granite has RoPE at all.
    let rotates = g.setting("rope.scaling.finetuned")?.unwrap_or(true);
    let attention = if rotates { g.rotary_attention(Pairing::Adjacent)? } else { g.attention()? };
    let scale = |key| g.nonzero_setting(key).map(|factor| factor.unwrap_or(1.0));
    let (residual, logits) = (scale("residual_scale")?, g.required::<f32>("logit_scale")?);
    ensure!(logits >= f32::MIN_POSITIVE, InvalidModel, "the model's logit_scale is {logits}");
    let has_shared_expert = g.layers_have("ffn_down_shexp")?;

    // As in `transformers`, this factor applies to input vectors too.
    let mut x = g.embed()?.scale(scale("embedding_scale")?);
    for _ in g.layers()? {
        let normed = x.rms_norm("attn_norm")?;
        x.add_in_place((if g.attends()? { normed.attention(attention)? } else { normed.mamba2()? }).scale(residual))?;
        let normed = x.rms_norm("ffn_norm")?;
        x.add_in_place(llama::feed_forward(g, &normed)?.scale(residual))?;
        if has_shared_expert {
            x.add_in_place(normed.shared_expert(Silu)?.scale(residual))?;
        }
    }
    g.lm_head_scaled(x.rms_norm("output_norm")?, logits.recip(), None)
}

const fn converter(model_types: &'static [&'static str], convert: Convert) -> Converter {
    let defaults = r#"{
        "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "embedding_multiplier": 1,
        "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
        "mamba_n_groups": 1, "mamba_d_conv": 4, "mamba_expand": 2
    }"#;
    Converter { model_types, defaults, convert, names: &NAMES }
}

const FACTORS: &[(&str, &str)] = &[
    ("embedding_multiplier", "embedding_scale"),
    ("attention_multiplier", "attention.scale"),
    ("residual_multiplier", "residual_scale"),
    ("logits_scaling", "logit_scale"),
];

const MAMBA_SIZES: &[(&str, &str)] = &[
    ("mamba_n_heads", "ssm.time_step_rank"),
    ("mamba_n_groups", "ssm.group_count"),
    ("mamba_d_state", "ssm.state_size"),
    ("mamba_d_conv", "ssm.conv_kernel"),
];

const EXPERTS: ModuleNames = &[
    ("block_sparse_moe.router", "ffn_gate_inp"),
    ("block_sparse_moe.router.layer", "ffn_gate_inp"),
    ("block_sparse_moe.input_linear", "ffn_gate_up_exps"),
    ("block_sparse_moe.output_linear", "ffn_down_exps"),
    ("block_sparse_moe.experts.gate_up_proj", "ffn_gate_up_exps.weight"),
    ("block_sparse_moe.experts.down_proj", "ffn_down_exps.weight"),
    ("shared_mlp.input_linear", "ffn_gate_up_shexp"),
    ("shared_mlp.output_linear", "ffn_down_shexp"),
];

/// Where there are no others, the shared expert is an ordinary feed-forward network.
const DENSE: ModuleNames = &[("shared_mlp.input_linear", "ffn_gate_up"), ("shared_mlp.output_linear", "ffn_down")];

const MAMBA: ModuleNames = &[
    ("mamba.in_proj", "ssm_in"),
    ("mamba.conv1d", "ssm_conv1d"),
    ("mamba.dt_bias", "ssm_dt.bias"),
    ("mamba.A_log", "ssm_a"),
    ("mamba.D", "ssm_d"),
    ("mamba.norm", "ssm_norm"),
    ("mamba.out_proj", "ssm_out"),
];

const NAMES: TensorNames = TensorNames {
    layout: |module| if module == "ssm_a" { TensorLayout::Logarithm } else { TensorLayout::Plain },
    ..TensorNames::plain(&[llama::MODULES, MAMBA, EXPERTS])
};
const DENSE_NAMES: TensorNames = TensorNames { modules: &[llama::MODULES, MAMBA, DENSE], ..NAMES };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.copy_floats(config, FACTORS)?;
    llama::convert(config, keys)
}

fn convert_with_experts(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    convert(config, keys)?;
    if config.get("num_local_experts")? == Some(0) {
        config.ignore("num_experts_per_tok");
        keys.names = &DENSE_NAMES;
        return Ok(());
    }
    convert_experts(config, true, keys)?;
    keys.has_modules(
        "ffn_down_shexp",
        config.get("shared_intermediate_size")?.unwrap_or(u32::from(keys.architecture == HYBRID.architecture)) > 0,
    );
    Ok(())
}

fn convert_hybrid(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    convert_with_experts(config, keys)?;
    let config = &config.renamed(&[("layers_block_type", "layer_types")]);
    let types = layer_types(config, &["mamba linear_attention", "attention full_attention"], &|_| 0)?;
    llama::convert_hybrid(config, &types, keys)?;
    keys.set("rope.scaling.finetuned", config.get("position_embedding_type")? == Some(String::from("rope")));
    keys.copy(config, MAMBA_SIZES)?;
    keys.set("ssm.inner_size", config.require::<u32>("hidden_size")?.saturating_mul(config.require("mamba_expand")?));
    keys.has_biases("ssm_dt");
    if config.get("mamba_conv_bias")? != Some(false) {
        keys.has_biases("ssm_conv1d");
    }
    keys.has_biases_if(config, "mamba_proj_bias", "ssm_in ssm_out")?;
    // JSON has no number for the usual upper limit, which is infinity.
    let limits: Vec<Json> = config.get("time_step_limit")?.unwrap_or_default();
    let is_unlimited = limits.iter().filter_map(Json::as_f64).all(|limit| limit == 0.0);
    ensure!(is_unlimited, Unsupported, "config.json sets a time_step_limit, which is not supported");
    Ok(())
}

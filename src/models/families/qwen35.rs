//! Qwen 3.5, dense: linear attention by the gated delta rule, and gated attention in every few layers.

use super::family::{Family, Transposition};
use super::llama;
use crate::models::graph::{AttentionConfig, Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{Sigmoid, Silu};
use weft_core::plan::{Op, Pairing, Plan};
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, layer_types, rope};
use weft_formats::keys::GROUPS_VALUE_HEADS;

pub const FAMILY: Family =
    Family::new("qwen35", forward, &[CONVERTER]).with_multi_token_head(multi_token_head).with_reorder(reorder);

const MROPE_SECTIONS: [i32; 3] = [11, 11, 10];

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
    g.make_mrope(&MROPE_SECTIONS)?;
    let interval = g.setting("full_attention_interval")?.unwrap_or(4);

    let mut x = g.embed()?;
    for layer in g.layers()? {
        let normed = x.rms_norm("attn_norm")?;
        let is_recurrent = g.per_layer("attention.recurrent_layers")?;
        let attends = is_recurrent.map_or((layer + 1).is_multiple_of(interval), |flag| flag == 0);
        x.add_in_place(if attends { gated_attention(g, &normed, attention)? } else { linear_attention(g, &normed)? })?;
        x.add_in_place(x.rms_norm("post_attention_norm")?.gated_feed_forward(Silu)?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

fn multi_token_head<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
    let mut x = g.enter_multi_token_head()?;
    x.add_in_place(gated_attention(g, &x.rms_norm("attn_norm")?, attention)?)?;
    x.add_in_place(x.rms_norm("post_attention_norm")?.gated_feed_forward(Silu)?)?;
    g.leave_multi_token_head(&x)
}

fn gated_attention<'g>(g: &Graph<'g>, x: &Tensor<'g>, attention: AttentionConfig) -> Result<Tensor<'g>> {
    let mut heads = g.heads(attention)?;
    // Each query is followed by a gate of its size.
    heads.queries *= 2;
    let [queries_and_gates, keys, values] = x.queries_keys_values(heads)?;
    let [queries, gates] = queries_and_gates.deinterleave(attention.head_size)?;
    let attended = queries.attend(Some([keys, values]), g.add_kv_layer(attention)?, attention)?;
    gates.gate(Sigmoid, &attended)?.linear("attn_output")
}

fn linear_attention<'g>(g: &Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    let heads = g.delta_heads()?;
    let [mixed, gates] = [x.linear("attn_qkv")?, x.linear("attn_gate")?];
    let mixed = mixed.convolve("ssm_conv1d", g.required("ssm.conv_kernel")?)?.activate(Silu);
    let recalled = mixed.delta_rule(x, heads)?.rms_norm_each(heads.size, Some("ssm_norm"))?;
    gates.gate(Silu, &recalled)?.linear("ssm_out")
}

/// In a checkpoint the value heads of one key head stand together, and in GGUF they cycle through the key heads.
fn reorder(module: &str, plan: &Plan) -> Option<Transposition> {
    let rule = plan.ops.iter().find_map(|op| if let Op::DeltaRule(rule) = op { Some(rule) } else { None })?;
    let heads = Transposition::of_rows(rule.key_heads, rule.value_heads / rule.key_heads, rule.head_size);
    match module {
        "attn_qkv" => Some(Transposition { first: 2 * rule.key_heads * rule.head_size, ..heads }),
        "attn_gate" => Some(heads),
        "ssm_alpha" | "ssm_beta" => Some(Transposition { run: 1, ..heads }),
        "ssm_out" => Some(Transposition { of_columns: true, ..heads }),
        _ => None,
    }
}

const CONVERTER: Converter = Converter {
    model_types: &["qwen3_5", "qwen3_5_text"],
    defaults: r#"{
        "max_position_embeddings": 32768, "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6,
        "rope_theta": 1e4, "partial_rotary_factor": 0.25, "full_attention_interval": 4, "linear_conv_kernel_dim": 4
    }"#,
    convert,
    names: &NAMES,
};

const SIZES: &[(&str, &str)] = &[
    ("linear_conv_kernel_dim", "ssm.conv_kernel"),
    ("linear_key_head_dim", "ssm.state_size"),
    ("linear_num_key_heads", "ssm.group_count"),
    ("linear_num_value_heads", "ssm.time_step_rank"),
];

const MODULES: ModuleNames = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("linear_attn.in_proj_qkv", "attn_qkv"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.conv1d", "ssm_conv1d"),
    ("linear_attn.dt_bias", "ssm_dt.bias"),
    ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.norm", "ssm_norm"),
    ("linear_attn.out_proj", "ssm_out"),
];

const NAMES: TensorNames = TensorNames {
    layout: |module| match module {
        "ssm_a" => TensorLayout::Logarithm,
        _ if module.ends_with("norm") && module != "ssm_norm" => TensorLayout::MinusOne,
        _ => TensorLayout::Plain,
    },
    ..TensorNames::tower(&[MODULES, llama::MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("attn_output_gate", true)?;
    config.refuse_unless("linear_value_head_dim", config.require::<u32>("linear_key_head_dim")?)?;
    rope::convert_sections(&rope::parameters(config)?, keys)?;
    keys.metadata.set(GROUPS_VALUE_HEADS, true);
    keys.copy(config, SIZES)?;
    keys.has_biases("ssm_dt");
    keys.has_biases_if(config, "attention_bias", "attn_q attn_k attn_v attn_output")?;
    let interval = config.require("full_attention_interval")?;
    let types = layer_types(config, &["full_attention", "linear_attention"], &|layer| {
        (!(layer + 1).is_multiple_of(interval)).into()
    })?;
    keys.set("attention.recurrent_layers", Vec::from_iter(types.into_iter().map(|recurs| recurs as i32)));
    rope::convert_partial(&rope::parameters(config)?, llama::convert_blocks(config, keys)?, keys)
}

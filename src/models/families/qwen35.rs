//! Qwen 3.5, dense: linear attention by the gated delta rule, and gated attention in every few layers. On text, its
//! M-RoPE equals ordinary RoPE.

use super::family::Family;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{Sigmoid, Silu};
use weft_core::plan::Pairing;

pub const FAMILY: Family = Family { multi_token_head: Some(multi_token_head), ..Family::new("qwen35", forward, None) };

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = AttentionConfig { qk_norm: true, ..g.rotary_attention(Pairing::Halves)? };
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
    let attention = AttentionConfig { qk_norm: true, ..g.rotary_attention(Pairing::Halves)? };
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

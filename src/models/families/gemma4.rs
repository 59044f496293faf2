//! Gemma 4, text and dense: Gemma 3 with normalised values, last layers that share the keys and values of earlier ones,
//! and per-layer embeddings.

use super::family::Family;
use super::gemma3;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::{Result, ensure, error};
use weft_core::plan::Activation::Gelu;
use weft_core::plan::{Lookup, Pairing};

pub const FAMILY: Family = Family::new("gemma4", forward, None);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    ensure!(g.has("rope_freqs.weight"), InvalidModel, "tensor rope_freqs.weight is missing");
    let scale = g.nonzero_setting("attention.scale")?.unwrap_or(1.0);
    let global = AttentionConfig { qk_norm: true, scale, ..g.rotary_attention(Pairing::Halves)? };
    let windowed = g.windowed_attention(global, Pairing::Halves)?.unwrap_or(global);
    let layers_with_kv = g.layer_count()?.saturating_sub(g.setting("attention.shared_kv_layers")?.unwrap_or(0));
    let per_layer_width = g.setting("embedding_length_per_layer_input")?.unwrap_or(0);

    let mut x = g.embed_scaled(f32::sqrt)?;
    let per_layer = (per_layer_width > 0).then(|| per_layer_embeddings(g, &x, per_layer_width)).transpose()?;

    // The KV layers of the latest global layer and of the latest windowed one, which later layers share.
    let mut kv_layers = [None; 2];
    for layer in g.layers()? {
        let attention = if gemma3::is_windowed(g, layer)? { windowed } else { global };
        let kv_layer = &mut kv_layers[usize::from(attention.window.is_some())];
        let has_kv = layer < layers_with_kv;
        if has_kv {
            *kv_layer = Some(g.add_kv_layer(attention)?);
        }
        let (queries, keys_and_values) = project(g, &x.rms_norm("attn_norm")?, attention, has_kv)?;
        let kv_layer = kv_layer
            .ok_or_else(|| error!(InvalidModel, "layer {layer} has no earlier layer to share keys and values with"))?;
        let attended = queries.attend(keys_and_values, kv_layer, attention)?;
        x.add_in_place(attended.linear("attn_output")?.rms_norm("post_attention_norm")?)?;
        x.add_in_place(gemma3::feed_forward(g, &x)?)?;

        if let Some(per_layer) = &per_layer {
            let gated =
                x.linear("inp_gate")?.gate(Gelu, &per_layer.columns(layer * per_layer_width, per_layer_width)?)?;
            x.add_in_place(gated.linear("proj")?.rms_norm("post_norm")?)?;
        }
        if let Some(scale) = g.constants("layer_output_scale.weight", 1)? {
            x = x.scale_by_constant(scale[0]);
        }
    }
    gemma3::norm_and_lm_head(g, x)
}

/// A layer's queries and, unless it shares an earlier layer's, its keys and values.
fn project<'g>(
    g: &Graph<'g>,
    x: &Tensor<'g>,
    attention: AttentionConfig,
    has_kv: bool,
) -> Result<(Tensor<'g>, Option<[Tensor<'g>; 2]>)> {
    let (heads, is_fused) = (g.heads(attention)?, g.has("attn_qkv.weight"));
    if !has_kv {
        ["attn_k", "attn_k_norm", "attn_v"].into_iter().for_each(|module| g.ignore(module));
        let queries = x.linear(if is_fused { "attn_qkv" } else { "attn_q" })?;
        return Ok((if is_fused { queries.columns(0, heads.queries * heads.size)? } else { queries }, None));
    }
    if is_fused || g.has("attn_v.weight") {
        let [queries, keys, values] = x.queries_keys_values(heads)?;
        return Ok((queries, Some([keys, values.rms_norm_each(heads.size, None)?])));
    }
    // A layer without a matrix for its values makes them from its keys.
    let (queries, keys) = (x.linear("attn_q")?, x.linear("attn_k")?);
    let values = keys.rms_norm_each(heads.size, None)?;
    Ok((queries, Some([keys, values])))
}

/// `[entry][layer][width]`: the sum of a row that is learned for each token, and of a projection of the entry's input.
fn per_layer_embeddings<'g>(g: &'g Graph<'g>, x: &Tensor<'g>, width: usize) -> Result<Tensor<'g>> {
    let all = width.saturating_mul(g.layer_count()?);
    let mut sum = g.look_up("per_layer_token_embd", Lookup::Token, all)?.scale((width as f32).sqrt());
    let projected = x.linear("per_layer_model_proj")?.scale((x.width as f32).sqrt().recip());
    sum.add_in_place(projected.rms_norm_each(width, Some("per_layer_proj_norm"))?)?;
    Ok(sum.scale(0.5f32.sqrt()))
}

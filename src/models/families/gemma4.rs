//! Gemma 4, text and dense: Gemma 3 with normalised values, last layers that share the keys and values of earlier ones,
//! and per-layer embeddings.

use super::family::Family;
use super::{gemma2, llama};
use crate::models::graph::{AttentionConfig, Graph, QkNorm, Tensor};
use weft_core::error::{Result, ensure, error};
use weft_core::plan::Activation::Gelu;
use weft_core::plan::{GridAttention, Lookup, Pairing, Scores};
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_windowed_layers, rope,
};

pub const FAMILY: Family = Family::new("gemma4", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.require_rope_divisors()?;
    // GGUF has no key for this. It holds for the larger models, which are those without per-layer embeddings.
    if g.setting("attention.opens_grids")?.unwrap_or(!g.has("per_layer_token_embd.weight")) {
        g.set_grid_attention(GridAttention::WindowedLayers);
    }
    gemma2::norm_and_lm_head(g, layers(g, per_layer_embeddings)?)
}

/// Makes each layer's own input, `[entry][layer][width]`, from the entry's.
type PerLayerInputs = for<'g> fn(&'g Graph<'g>, x: &Tensor<'g>, width: usize) -> Result<Tensor<'g>>;

/// Goes from tokens to the last layer's result.
pub fn layers<'g>(g: &'g Graph<'g>, per_layer_inputs: PerLayerInputs) -> Result<Tensor<'g>> {
    let global = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
    let global =
        AttentionConfig { scores: Scores::scaled(g.nonzero_setting("attention.scale")?.unwrap_or(1.0)), ..global };
    let windowed = g.windowed_attention(global, Pairing::Halves)?;
    let layers_with_kv = g.layer_count()?.saturating_sub(g.setting("attention.shared_kv_layers")?.unwrap_or(0));
    let per_layer_width = g.setting("embedding_length_per_layer_input")?.unwrap_or(0);

    let mut x = g.embed_scaled(f32::sqrt)?;
    let per_layer = (per_layer_width > 0).then(|| per_layer_inputs(g, &x, per_layer_width)).transpose()?;

    // The KV layers of the latest global layer and of the latest windowed one, which later layers share.
    let mut kv_layers = [None; 2];
    for layer in g.layers()? {
        let attention = if g.is_windowed(6)? { windowed } else { global };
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
        x.add_in_place(gemma2::feed_forward(g, &x)?)?;

        if let Some(per_layer) = &per_layer {
            let gated = x
                .linear("inp_gate")?
                .gate(g.gelu(Gelu)?, &per_layer.columns(layer * per_layer_width, per_layer_width)?)?;
            x.add_in_place(gated.linear("proj")?.rms_norm("post_norm")?)?;
        }
        if let Some(scale) = g.constants("layer_output_scale.weight", 1)? {
            x = x.scale_by_constant(scale[0]);
        }
    }
    Ok(x)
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
    // Global layers may make their values from their keys. A checkpoint says so, and a GGUF file lacks their matrix.
    let is_stated = g.setting::<bool>("attention.keys_as_values")?.map(|is_so| is_so && attention.window.is_none());
    if !is_stated.unwrap_or(!is_fused && !g.has("attn_v.weight")) {
        let [queries, keys, values] = x.queries_keys_values(heads)?;
        return Ok((queries, Some([keys, values.rms_norm_each(heads.size, None)?])));
    }
    let (queries, keys) = (x.linear("attn_q")?, x.linear("attn_k")?);
    let values = keys.rms_norm_each(heads.size, None)?;
    Ok((queries, Some([keys, values])))
}

/// The sum of a row that is learned for each token, and of a projection of the entry's input.
fn per_layer_embeddings<'g>(g: &'g Graph<'g>, x: &Tensor<'g>, width: usize) -> Result<Tensor<'g>> {
    let all = width.saturating_mul(g.layer_count()?);
    let mut sum = g.look_up("per_layer_token_embd", Lookup::Token, all)?.scale((width as f32).sqrt());
    sum.add_in_place(per_layer_projection(g, x, width)?)?;
    Ok(sum.scale(0.5f32.sqrt()))
}

pub fn per_layer_projection<'g>(_: &'g Graph<'g>, x: &Tensor<'g>, width: usize) -> Result<Tensor<'g>> {
    let projected = x.linear("per_layer_model_proj")?.scale((x.width as f32).sqrt().recip());
    projected.rms_norm_each(width, Some("per_layer_proj_norm"))
}

const CONVERTER: Converter = Converter {
    model_types: &["gemma4", "gemma4_text"],
    defaults: r#"{
        "max_position_embeddings": 131072, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
        "sliding_window": 512, "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 0, "rms_norm_eps": 1e-6,
        "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
        "rope_parameters": {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}
    }"#,
    convert,
    names: &NAMES,
};

pub const MODULES: ModuleNames = &[
    ("embed_tokens_per_layer", "per_layer_token_embd"),
    ("per_layer_model_projection", "per_layer_model_proj"),
    ("per_layer_projection_norm", "per_layer_proj_norm"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
    ("post_per_layer_input_norm", "post_norm"),
    ("layer_scalar", "layer_output_scale.weight"),
];

const NAMES: TensorNames = TensorNames::tower(&[MODULES, gemma2::MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("use_bidirectional_attention", "vision")?;
    keys.set("attention.opens_grids", config.get::<String>("use_bidirectional_attention")?.is_some());
    keys.set("final_logit_softcapping", config.get("final_logit_softcapping")?.unwrap_or(0f32));
    keys.copy(config, &[("num_kv_shared_layers", "attention.shared_kv_layers")])?;
    let (keys_are_values, key_heads) = (config.is_on("attention_k_eq_v")?, config.get("num_global_key_value_heads")?);
    convert_layers(config, 6, key_heads.filter(|_| keys_are_values), keys)?;
    keys.set("attention.keys_as_values", keys_are_values);
    Ok(())
}

/// One of each `period` layers is global, unless they are listed. Those may have other heads.
pub fn convert_layers(
    config: &Config,
    period: usize,
    global_key_heads: Option<i32>,
    keys: &mut ArchitectureKeys<'_>,
) -> Result<()> {
    let head_size = gemma2::convert_blocks(config, keys)?;
    let mut windowed = convert_windowed_layers(config, keys, &|layer| !(layer + 1).is_multiple_of(period))?;
    // `transformers` makes the last layer global, whatever the list says.
    windowed.iter_mut().rev().take(1).for_each(|flag| *flag = 0);
    keys.set("attention.sliding_window_pattern", windowed.clone());

    let (usual_heads, mut global_size): (i32, u32) =
        (config.require("num_key_value_heads")?, config.require("global_head_dim")?);
    let listed = config.section("per_layer_config")?;
    let global_heads = global_key_heads.filter(|_| listed.is_none()).unwrap_or(usual_heads);
    let mut key_heads = Vec::from_iter(windowed.iter().map(|&flag| if flag == 0 { global_heads } else { usual_heads }));
    for (listed, name) in listed.iter().flat_map(|listed| listed.keys().map(move |name| (listed, name))) {
        let (own, layer) = (listed.section(name)?.unwrap_or_default(), name.parse::<usize>().unwrap_or(usize::MAX));
        let is_known =
            windowed.get(layer) == Some(&0) && own.keys().all(|key| matches!(key, "head_dim" | "num_key_value_heads"));
        ensure!(
            is_known,
            Unsupported,
            "per_layer_config has more for layer {name:.20} than the heads of a global layer"
        );
        (global_size, key_heads[layer]) =
            (own.get("head_dim")?.unwrap_or(head_size), own.get("num_key_value_heads")?.unwrap_or(usual_heads));
    }
    keys.set("attention.head_count_kv", key_heads);
    keys.set("attention.key_length_swa", head_size);
    keys.set("attention.key_length", global_size);
    keys.set("attention.keys_as_values", false);
    keys.copy(config, &[("hidden_size_per_layer_input", "embedding_length_per_layer_input")])?;
    keys.has_modules("layer_output_scale", true);

    let [global, windowed] = rope::by_layer_type(config)?;
    rope::convert(&rope::completed(global, config), global_size, keys)?;
    rope::convert_windowed(windowed, 1e4, keys)
}

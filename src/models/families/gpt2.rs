//! GPT-2: learned positions, layer norms and a feed-forward network without a gate.
//!
//! A checkpoint holds the matrices of its layers transposed.

use super::family::Family;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_core::plan::Lookup;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, TensorNames, convert_gelu};

pub const FAMILY: Family = Family::new("gpt2", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (attention, gelu) = (g.attention()?, g.gelu(Gelu)?);

    let mut x = g.embed()?;
    x.add_in_place(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    for _ in g.layers()? {
        x.add_in_place(x.layer_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.layer_norm("ffn_norm")?.feed_forward(gelu)?)?;
    }
    g.lm_head(x.layer_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["gpt2"],
    defaults: r#"{
        "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
        "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true
    }"#,
    convert,
    names: &NAMES,
};

const SIZES: &[(&str, &str)] = &[
    ("n_layer", "block_count"),
    ("n_embd", "embedding_length"),
    ("n_positions", "context_length"),
    ("n_head", "attention.head_count"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["transformer."],
    layers: "h.",
    modules: &[&[
        ("wte", "token_embd"),
        ("wpe", "position_embd"),
        ("ln_f", "output_norm"),
        ("lm_head", "output"),
        ("ln_1", "attn_norm"),
        ("attn.c_attn", "attn_qkv"),
        ("attn.c_proj", "attn_output"),
        ("ln_2", "ffn_norm"),
        ("mlp.c_fc", "ffn_up"),
        ("mlp.c_proj", "ffn_down"),
    ]],
    layout: |module| match module {
        "attn_qkv" | "attn_output" | "ffn_up" | "ffn_down" => TensorLayout::Transposed,
        _ => TensorLayout::Plain,
    },
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("scale_attn_weights", true)?;
    config.refuse_unless("scale_attn_by_inverse_layer_idx", false)?;
    // The first only widens 16-bit floats, and the second belongs to a head that Weft refuses.
    config.ignore("reorder_and_upcast_attn summary_activation");
    convert_gelu(config, "activation_function", keys)?;
    keys.has_biases(ArchitectureKeys::ALL);
    keys.copy(config, SIZES)?;
    // `transformers` also accepts the usual names of these settings, so both names must agree.
    for (usual, own) in [("num_attention_heads", "n_head"), ("max_position_embeddings", "n_positions")] {
        config.refuse_unless(usual, config.require::<u32>(own)?)?;
    }
    let width: u32 = config.require("n_embd")?;
    keys.set("feed_forward_length", config.get("n_inner")?.unwrap_or(width.saturating_mul(4)));
    keys.set("attention.layer_norm_epsilon", config.require::<f32>("layer_norm_epsilon")?);
    Ok(())
}

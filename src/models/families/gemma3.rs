//! Gemma 3: Gemma 2 with norms on queries and keys in place of a cap, and with few global layers. EmbeddingGemma is the same
//! model as an encoder.
//!
//! A checkpoint may be the text model alone, or one that also sees.

use super::family::Family;
use super::gemma2;
use crate::models::graph::{Graph, QkNorm, Tensor};
use serde_json::Value as Json;
use weft_core::error::Result;
use weft_core::plan::{GridAttention, Pairing};
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, convert_encoder, convert_windowed_layers, rope};

pub const FAMILY: Family = Family::new("gemma3", forward, &[CONVERTER]);
pub const EMBEDDER: Family = Family::new("gemma-embedding", encode, &[]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let global = gemma2::scaled_by_depth(g, g.rotary_attention(Pairing::Halves)?, 62)?.with_qk_norm(QkNorm::EachHead);
    g.set_grid_attention(GridAttention::AllLayers);
    gemma2::layers(g, [global, g.windowed_attention(global, Pairing::Halves)?], 6)
}

fn encode<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    g.require_dense_modules()?;
    forward(g)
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
    names: &gemma2::NAMES,
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    if config.is_on("use_bidirectional_attention")? {
        keys.architecture = EMBEDDER.architecture;
        convert_encoder(config, keys)?;
    }
    config.refuse_unless("attn_logit_softcapping", Json::Null)?;
    if keys.is_tower {
        // `transformers` applies it only to a model that does not see.
        config.refuse_any("final_logit_softcapping")?;
    }
    if let Some(cap) = config.get::<f32>("final_logit_softcapping")? {
        keys.set("final_logit_softcapping", cap);
    }
    keys.set("attention.scale", config.require::<f32>("query_pre_attn_scalar")?.sqrt().recip());

    let [global, windowed] = rope::by_layer_type(config)?;
    let global = match (config.section("rope_scaling")?, global) {
        (Some(scaling), Some(global)) => Some(scaling.or(&global)),
        (scaling, global) => scaling.or(global),
    };
    rope::convert(&rope::completed(global, config), gemma2::convert_blocks(config, keys)?, keys)?;
    rope::convert_windowed(windowed, config.require("rope_local_base_freq")?, keys)?;
    // The list of the layers' types overrules the older number.
    keys.copy(config, &[("sliding_window_pattern", "attention.sliding_window_pattern")])?;
    if config.get::<Json>("layer_types")?.is_some() {
        convert_windowed_layers(config, keys, &|_| true)?;
    }
    Ok(())
}

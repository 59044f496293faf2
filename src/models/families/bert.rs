//! BERT: an encoder that sees a whole text at once, with a layer norm after each branch.
//!
//! It embeds or, if it has a classifier, labels a text or each of its tokens.

use super::family::Family;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::{ExactGelu, Relu, Tanh};
use weft_core::plan::{Activation, Lookup};
use weft_formats::checkpoint::{
    ArchitectureKeys, COMMON_SIZES, Config, Converter, ModuleNames, TensorNames, convert_encoder, convert_gelu,
};

pub const FAMILY: Family = Family::new("bert", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let gelu = g.gelu(ExactGelu)?;
    let x = layers(g, embed(g, true)?, g.attention()?, &|x| x.feed_forward(gelu))?;
    // GGUF files call DistilBERT "bert" too. It has no token types.
    classify(g, x, if g.has("token_types.weight") { Tanh } else { Relu })
}

pub fn embed<'g>(g: &'g Graph<'g>, has_positions: bool) -> Result<Tensor<'g>> {
    let mut x = g.embed()?;
    if g.has("token_types.weight") {
        x.add_in_place(g.look_up("token_types", Lookup::TokenType, x.width)?)?;
    }
    if has_positions {
        x.add_in_place(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    }
    x.layer_norm("token_embd_norm")
}

pub fn layers<'g>(
    g: &'g Graph<'g>,
    mut x: Tensor<'g>,
    attention: AttentionConfig,
    feed_forward: &dyn Fn(&Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    for _ in g.layers()? {
        x.add_in_place(x.attention(attention)?)?;
        x = x.layer_norm("attn_output_norm")?;
        x.add_in_place(feed_forward(&x)?)?;
        x = x.layer_norm("layer_output_norm")?;
    }
    Ok(x)
}

/// Adds the model's classifier, if it has one. That of a whole text comes after a *pooler*, which has this activation.
pub fn classify<'g>(g: &Graph<'g>, x: Tensor<'g>, pooler: Activation) -> Result<Tensor<'g>> {
    if g.classifies_tokens()? {
        g.classify(&x)?;
    } else if g.is_classifier() {
        // llama.cpp's converter drops BERT's pooler, and llama.cpp then scores without it.
        let whole = g.has("cls.weight");
        ensure!(
            whole,
            InvalidModel,
            "the classifier lacks its pooler, cls.weight, and would score wrongly; load its checkpoint"
        );
        g.classify(&x.linear("cls")?.activate(pooler))?;
    }
    Ok(x)
}

pub const DEFAULTS: &str = r#"{
    "vocab_size": 30522, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
    "num_attention_heads": 12, "max_position_embeddings": 512, "hidden_act": "gelu", "layer_norm_eps": 1e-12
}"#;

const CONVERTER: Converter = Converter { model_types: &["bert"], defaults: DEFAULTS, convert, names: &NAMES };

pub const MODULES: ModuleNames = &[
    ("embeddings.word_embeddings", "token_embd"),
    ("embeddings.position_embeddings", "position_embd"),
    ("embeddings.token_type_embeddings", "token_types"),
    ("embeddings.LayerNorm", "token_embd_norm"),
    ("attention.self.query", "attn_q"),
    ("attention.self.key", "attn_k"),
    ("attention.self.value", "attn_v"),
    ("attention.output.dense", "attn_output"),
    ("attention.output.LayerNorm", "attn_output_norm"),
    ("intermediate.dense", "ffn_up"),
    ("output.dense", "ffn_down"),
    ("output.LayerNorm", "layer_output_norm"),
    ("classifier", "cls.output"),
];

pub const POOLER: ModuleNames = &[("pooler.dense", "cls")];

pub const NAMES: TensorNames =
    TensorNames { wrappers: &["bert."], layers: "encoder.layer.", ..TensorNames::plain(&[MODULES, POOLER]) };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    // Google's multilingual and Chinese models have this setting, and no code reads it.
    config.ignore("pooler_num_attention_heads");
    convert_layers(config, true, keys)
}

/// Converts the settings that BERT's close kin have too.
pub fn convert_layers(config: &Config, has_types: bool, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("position_embedding_type", "absolute")?;
    config.refuse_unless("is_decoder", false)?;
    convert_gelu(config, "hidden_act", keys)?;
    keys.copy(config, COMMON_SIZES)?;
    keys.copy_floats(config, &[("layer_norm_eps", "attention.layer_norm_epsilon")])?;
    keys.has_biases(ArchitectureKeys::ALL);
    keys.has_modules("token_types", has_types);
    convert_encoder(config, keys).map(drop)
}

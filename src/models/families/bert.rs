//! BERT: an encoder that sees a whole text at once, with a layer norm after each branch.
//!
//! A checkpoint loads as an embedding model or, if it has a classifier, as a reranker.

use super::family::Family;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::{ExactGelu, Tanh};
use weft_core::plan::Lookup;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{
    ArchitectureKeys, COMMON_SIZES, Config, Converter, ModuleNames, TensorNames, convert_gelu,
};
use weft_formats::keys::pooling_type::{MEAN, RANK};

pub const FAMILY: Family = Family::new("bert", forward, Some(CONVERTER));

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let (attention, gelu) = (g.attention()?, g.gelu(ExactGelu)?);
    // No keys or values are needed after a pass, so all layers share one layer of the KV cache.
    let kv_layer = g.add_kv_layer(attention)?;

    let mut x = g.embed()?;
    if g.has("token_types.weight") {
        x.add_in_place(g.look_up("token_types", Lookup::TokenType, x.width)?)?;
    }
    x.add_in_place(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    x = x.layer_norm("token_embd_norm")?;
    for _ in g.layers()? {
        x.add_in_place(x.attention_with_kv_layer(kv_layer, attention)?)?;
        x = x.layer_norm("attn_output_norm")?;
        x.add_in_place(x.feed_forward(gelu)?)?;
        x = x.layer_norm("layer_output_norm")?;
    }
    if g.is_classifier() {
        // llama.cpp's converter drops the pooler, and llama.cpp then scores without it.
        let whole = g.has("cls.weight");
        ensure!(
            whole,
            InvalidModel,
            "the reranker lacks its pooler, cls.weight, and would score wrongly; load its checkpoint"
        );
        g.classify(&x.linear("cls")?.activate(Tanh))?;
    }
    Ok(x)
}

const CONVERTER: Converter = Converter {
    model_types: &["bert"],
    defaults: r#"{
        "vocab_size": 30522, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
        "num_attention_heads": 12, "max_position_embeddings": 512,
        "hidden_act": "gelu", "layer_norm_eps": 1e-12, "architectures": []
    }"#,
    convert,
};

const MODULES: ModuleNames = &[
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
];

const EMBEDDER: TensorNames = TensorNames {
    wrappers: &["bert."],
    layers: "encoder.layer.",
    modules: &[MODULES],
    layout: |_| TensorLayout::Plain,
};

const RERANKER: TensorNames =
    TensorNames { modules: &[MODULES, &[("pooler.dense", "cls"), ("classifier", "cls.output")]], ..EMBEDDER };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames> {
    config.refuse_unless("position_embedding_type", "absolute")?;
    config.refuse_unless("is_decoder", false)?;
    // Google's multilingual and Chinese models have this setting, and no code reads it.
    config.ignore("pooler_num_attention_heads");
    convert_gelu(config, "hidden_act", keys)?;
    keys.copy(config, COMMON_SIZES)?;
    keys.set("attention.layer_norm_epsilon", config.require::<f32>("layer_norm_eps")?);
    keys.set("attention.causal", false);
    let ranks =
        config.require::<Vec<String>>("architectures")?.iter().any(|class| class == "BertForSequenceClassification");
    // `sentence-transformers` pools by the mean where a model does not say how.
    keys.set("pooling_type", if ranks { RANK } else { MEAN });
    Ok(if ranks { &RERANKER } else { &EMBEDDER })
}

//! BERT, as an embedding model or, with a classifier, as a reranker.

use super::{Family, SIZES, gelu};
use crate::error::Result;
use crate::format::Layout;
use crate::format::checkpoint::config::{Config, Keys};
use crate::format::checkpoint::names::{Modules, Names};
use crate::format::checkpoint::sentence_transformers::{MEAN, RANK};

pub const BERT: Family = Family {
    architecture: "bert",
    defaults: r#"{
        "vocab_size": 30522, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
        "num_attention_heads": 12, "max_position_embeddings": 512,
        "hidden_act": "gelu", "layer_norm_eps": 1e-12, "architectures": []
    }"#,
    restate,
};

const MODULES: Modules = &[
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

const EMBEDDER: Names = Names {
    wrappers: &["bert."],
    layers: "encoder.layer.",
    modules: &[MODULES],
    // `cls` has the heads of pre-training.
    unused: &["embeddings.position_ids", "embeddings.token_type_ids", "pooler.", "cls."],
    layout: |_| Layout::Plain,
};

const RERANKER: Names = Names {
    modules: &[MODULES, &[("pooler.dense", "cls"), ("classifier", "cls.output")]],
    unused: &["embeddings.position_ids", "embeddings.token_type_ids"],
    ..EMBEDDER
};

fn restate(config: &Config, keys: &mut Keys<'_>) -> Result<&'static Names> {
    config.refuse_unless("position_embedding_type", "absolute")?;
    config.refuse_unless("is_decoder", false)?;
    // Google's multilingual and Chinese models have this, and no code reads it.
    config.pass_over("pooler_num_attention_heads");
    gelu(config, "hidden_act", keys)?;
    keys.copy(config, SIZES)?;
    keys.set("attention.layer_norm_epsilon", config.require::<f32>("layer_norm_eps")?);
    keys.set("attention.causal", false);
    let ranks =
        config.require::<Vec<String>>("architectures")?.iter().any(|class| class == "BertForSequenceClassification");
    // The mean is what `sentence-transformers` takes of a model that does not say.
    keys.set("pooling_type", if ranks { RANK } else { MEAN });
    Ok(if ranks { &RERANKER } else { &EMBEDDER })
}

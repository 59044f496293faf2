//! ModernBERT: an encoder with a norm before each branch, RoPE, a gated feed-forward network, and mostly windowed layers.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::ExactGelu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{
    ArchitectureKeys, Config, Converter, TensorNames, convert_encoder, convert_windowed_layers, rope,
};
use weft_formats::keys::pooling_type;

pub const FAMILY: Family = Family::new("modern-bert", forward, &[CONVERTER]).with_pooled_head(pooled_head);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let (global, activation) = (g.rotary_attention(Pairing::Halves)?, g.activation("hidden_activation", ExactGelu)?);
    let windowed = g.windowed_attention(global, Pairing::Halves)?;

    let mut x = g.embed()?.layer_norm("token_embd_norm")?;
    for layer in g.layers()? {
        let attention = if g.is_windowed_from(0, 3)? { windowed } else { global };
        // The embeddings' norm serves the first layer too.
        x.add_in_place(if layer == 0 {
            x.attention(attention)?
        } else {
            x.layer_norm("attn_norm")?.attention(attention)?
        })?;
        x.add_in_place(x.layer_norm("ffn_norm")?.fused_feed_forward(activation)?)?;
    }
    let hidden = x.layer_norm("output_norm")?;
    if g.classifies_tokens()? {
        g.classify(&features(g, hidden.linear("cls")?)?)?;
    }
    Ok(hidden)
}

fn pooled_head<'g>(g: &'g Graph<'g>) -> Result<Option<Tensor<'g>>> {
    if !g.is_classifier() || g.classifies_tokens()? {
        // A model that was only trained to fill in masks has the first half of a classifier.
        g.ignore("cls");
        g.ignore_setting("classifier.activation");
        return Ok(None);
    }
    features(g, g.pooled()?.dense("cls")?)?.label_logits().map(Some)
}

fn features<'g>(g: &Graph<'g>, projected: Tensor<'g>) -> Result<Tensor<'g>> {
    projected.activate(g.activation("classifier.activation", ExactGelu)?).layer_norm("cls.norm")
}

const CONVERTER: Converter = Converter {
    model_types: &["modernbert"],
    defaults: r#"{
        "max_position_embeddings": 8192, "norm_eps": 1e-5, "hidden_activation": "gelu", "local_attention": 128,
        "global_attn_every_n_layers": 3, "global_rope_theta": 160000, "local_rope_theta": 1e4,
        "classifier_pooling": "cls", "classifier_activation": "gelu"
    }"#,
    convert,
    names: &NAMES,
};

const NAMES: TensorNames = TensorNames::plain(&[&[
    ("embeddings.tok_embeddings", "token_embd"),
    ("embeddings.norm", "token_embd_norm"),
    ("attn_norm", "attn_norm"),
    ("attn.Wqkv", "attn_qkv"),
    ("attn.Wo", "attn_output"),
    ("mlp_norm", "ffn_norm"),
    ("mlp.Wi", "ffn_up"),
    ("mlp.Wo", "ffn_down"),
    ("final_norm", "output_norm"),
    ("head.dense", "cls"),
    ("head.norm", "cls.norm"),
    ("classifier", "cls.output"),
]]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    // No code reads the first, and the others belong to the head that fills in masks.
    config.ignore("position_embedding_type decoder_bias sparse_prediction sparse_pred_ignore_index");
    convert_encoder(config, keys)?;
    keys.set("hidden_activation", config.require::<String>("hidden_activation")?);
    keys.set("classifier.activation", config.require::<String>("classifier_activation")?);
    let takes_mean = config.require::<String>("classifier_pooling")? == "mean";
    keys.set("classifier.pooling_type", if takes_mean { pooling_type::MEAN } else { pooling_type::CLS });
    keys.copy_floats(config, &[("norm_eps", "attention.layer_norm_epsilon")])?;
    keys.has_biases("cls.output");
    keys.has_biases_if(config, "classifier_bias", "cls")?;
    keys.has_biases_if(config, "norm_bias", "token_embd_norm attn_norm ffn_norm output_norm cls.norm")?;
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    keys.has_biases_if(config, "mlp_bias", ArchitectureKeys::FEED_FORWARD)?;

    let period = config.require("global_attn_every_n_layers")?;
    convert_windowed_layers(config, keys, &|layer| !layer.is_multiple_of(period))?;
    keys.copy(config, &[("local_attention", "attention.sliding_window")])?;
    let [global, windowed] = rope::by_layer_type(config)?;
    let global = rope::completed(global, &config.renamed(&[("global_rope_theta", "rope_theta")]));
    rope::convert(&global, llama::convert_sizes(config, keys)?, keys)?;
    rope::convert_windowed(windowed, config.require("local_rope_theta")?, keys)
}

//! MPNet: RoBERTa without token types, whose scores get a bias for the distance between two tokens.

use super::family::Family;
use super::{bert, roberta};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{ExactGelu, Tanh};
use weft_core::plan::Scores;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const FAMILY: Family = Family::new(
    "mpnet",
    forward,
    &[Converter { model_types: &["mpnet"], defaults: bert::DEFAULTS, convert, names: &NAMES }],
);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let (x, gelu) = (bert::embed(g, true)?, g.gelu(ExactGelu)?);
    bert::classify(g, bert::layers(g, x, g.with_relative_bias(g.attention()?)?, &|x| x.feed_forward(gelu))?, Tanh)
}

const MODULES: ModuleNames = &[
    ("encoder.relative_attention_bias", "attn_rel_b"),
    ("attention.attn.q", "attn_q"),
    ("attention.attn.k", "attn_k"),
    ("attention.attn.v", "attn_v"),
    ("attention.attn.o", "attn_output"),
    ("attention.LayerNorm", "attn_output_norm"),
];

const NAMES: TensorNames =
    TensorNames { wrappers: &["mpnet."], modules: &[MODULES, bert::MODULES, roberta::CLASSIFIER], ..bert::NAMES };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("relative_attention_num_buckets", Scores::BUCKETS)?;
    keys.first_position = 2;
    bert::convert_layers(config, false, keys)
}

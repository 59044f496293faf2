//! DistilBERT: BERT without token types, under names of its own. GGUF files call it "bert".

use super::bert;
use weft_core::error::Result;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const CONVERTER: Converter =
    Converter { model_types: &["distilbert"], defaults: bert::DEFAULTS, convert, names: &NAMES };

const SETTINGS: &[(&str, &str)] = &[
    ("dim", "hidden_size"),
    ("hidden_dim", "intermediate_size"),
    ("n_layers", "num_hidden_layers"),
    ("n_heads", "num_attention_heads"),
    ("activation", "hidden_act"),
];

const MODULES: ModuleNames = &[
    ("attention.q_lin", "attn_q"),
    ("attention.k_lin", "attn_k"),
    ("attention.v_lin", "attn_v"),
    ("attention.out_lin", "attn_output"),
    ("sa_layer_norm", "attn_output_norm"),
    ("ffn.lin1", "ffn_up"),
    ("ffn.lin2", "ffn_down"),
    ("output_layer_norm", "layer_output_norm"),
    ("pre_classifier", "cls"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["distilbert."],
    layers: "transformer.layer.",
    ..TensorNames::plain(&[MODULES, bert::MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    bert::convert_layers(&config.renamed(SETTINGS), false, keys)?;
    keys.set("attention.layer_norm_epsilon", 1e-12f32);
    Ok(())
}

//! Nomic's embedders: BERT with RoPE and a gated feed-forward network. The second version has GELU in its place, and experts
//! in every other layer.

use super::family::Family;
use super::{bert, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{ExactGelu, Silu, Tanh};
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_encoder, rope};

pub const FAMILY: Family = Family::new("nomic-bert", forward, &[CONVERTER]);
pub const WITH_EXPERTS: Family = Family::new("nomic-bert-moe", forward_with_experts, &[]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    layers(g, &|x| x.gated_feed_forward(Silu))
}

fn forward_with_experts<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // The tensors show which layers have them.
    g.ignore_setting("moe_every_n_layers");
    layers(g, &|x| if g.has_experts() { x.experts(ExactGelu) } else { x.feed_forward(ExactGelu) })
}

fn layers<'g>(g: &'g Graph<'g>, feed_forward: &dyn Fn(&Tensor<'g>) -> Result<Tensor<'g>>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let x = bert::layers(g, bert::embed(g, false)?, g.rotary_attention(Pairing::Halves)?, feed_forward)?;
    bert::classify(g, x, Tanh)
}

const CONVERTER: Converter = Converter {
    model_types: &["nomic_bert"],
    defaults: r#"{"vocab_size": 30528, "max_position_embeddings": 2048, "layer_norm_eps": 1e-12, "rope_theta": 1000}"#,
    convert,
};

/// The names in Nomic's own code.
const SETTINGS: &[(&str, &str)] = &[
    ("n_embd", "hidden_size"),
    ("n_inner", "intermediate_size"),
    ("n_layer", "num_hidden_layers"),
    ("n_head", "num_attention_heads"),
    ("max_trained_positions", "max_position_embeddings"),
    ("layer_norm_epsilon", "layer_norm_eps"),
    ("rotary_emb_base", "rope_theta"),
    ("rotary_emb_fraction", "partial_rotary_factor"),
];

const MODULES: ModuleNames = &[
    ("emb_ln", "token_embd_norm"),
    ("attn.Wqkv", "attn_qkv"),
    ("attn.out_proj", "attn_output"),
    ("norm1", "attn_output_norm"),
    ("mlp.fc11", "ffn_up"),
    ("mlp.fc12", "ffn_gate"),
    ("mlp.fc2", "ffn_down"),
    ("norm2", "layer_output_norm"),
    ("post_attention_layernorm", "attn_output_norm"),
    ("post_mlp_layernorm", "layer_output_norm"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["nomic_bert.", "bert.", "encoder."],
    ..TensorNames::plain(&[MODULES, bert::MODULES, bert::POOLER, llama::MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<&'static TensorNames> {
    keys.known_code = Some("modeling_hf_nomic_bert.");
    config.refuse_unless("activation_function", "swiglu")?;
    config.refuse_unless("scale_attn_weights", true)?;
    config.refuse_any("prenorm parallel_block")?;
    llama::require_silu(config, keys)?;
    let config = &config.renamed(SETTINGS);
    keys.copy_floats(config, &[("layer_norm_eps", "attention.layer_norm_epsilon")])?;
    keys.has_biases("token_embd_norm attn_output_norm layer_output_norm cls cls.output");
    keys.has_modules("token_types", true);
    convert_encoder(config, keys)?;
    // Dynamic scaling only starts past the trained length, and Weft takes no such text.
    config.ignore("rotary_scaling_factor");
    let rope = rope::parameters(config)?;
    let rope =
        if rope::scaling(&rope)? == "dynamic" { rope.only(&["rope_theta", "partial_rotary_factor"]) } else { rope };
    rope::convert(&rope, llama::convert_sizes(config, keys)?, keys)?;
    Ok(&NAMES)
}

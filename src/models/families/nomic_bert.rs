//! Nomic's embedders: BERT with RoPE and a gated feed-forward network. The second version has GELU in its place, and experts
//! in every other layer.

use super::family::Family;
use super::{bert, llama};
use crate::models::graph::{Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{ExactGelu, Silu, Tanh};
use weft_core::plan::{Lookup, Pairing};
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_encoder, rope};

pub const FAMILY: Family = Family::new("nomic-bert", forward, &[CONVERTER]);
pub const WITH_EXPERTS: Family = Family::new("nomic-bert-moe", forward_with_experts, &[]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    layers(g, &|x| x.gated_feed_forward(Silu))
}

fn forward_with_experts<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // The tensors show which layers have them.
    g.ignore_setting("moe_every_n_layers");
    layers(g, &|x| if g.has_experts() { experts(g, x) } else { x.feed_forward(ExactGelu) })
}

/// The experts' sum has a bias, which llama.cpp's converter drops.
fn experts<'g>(g: &'g Graph<'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    let mut sum = x.experts(ExactGelu)?;
    if g.has("ffn_sum_bias.weight") {
        sum.add_in_place(g.look_up("ffn_sum_bias", Lookup::FirstRow, x.width)?)?;
    }
    Ok(sum)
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
    names: &NAMES,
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
    ("mlp.fc1", "ffn_up"),
    ("mlp.fc2", "ffn_down"),
    ("mlp.router.layer", "ffn_gate_inp"),
    ("mlp.experts.mlp.w1", "ffn_up_exps.weight"),
    ("mlp.experts.mlp.w2", "ffn_down_exps.weight"),
    ("mlp.experts.bias", "ffn_sum_bias.weight"),
    ("norm2", "layer_output_norm"),
    ("post_attention_layernorm", "attn_output_norm"),
    ("post_mlp_layernorm", "layer_output_norm"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["nomic_bert.", "bert.", "encoder."],
    layout: |module| if module == "ffn_down_exps" { TensorLayout::Transposed } else { TensorLayout::Plain },
    ..TensorNames::plain(&[MODULES, bert::MODULES, bert::POOLER, llama::MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.known_code = Some("modeling_hf_nomic_bert.");
    if config.get("moe_every_n_layers")?.unwrap_or(0u32) > 0 {
        convert_second_version(config, keys)?;
    } else {
        config.refuse_unless("activation_function", "swiglu")?;
        llama::require_silu(config, keys)?;
    }
    config.refuse_unless("scale_attn_weights", true)?;
    config.refuse_any("prenorm parallel_block")?;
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
    rope::convert(&rope, llama::convert_sizes(config, keys)?, keys)
}

fn convert_second_version(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.architecture = WITH_EXPERTS.architecture;
    config.refuse_unless("activation_function", "gelu")?;
    config.refuse_unless("ffn_div", 1)?;
    config.refuse_any("moe_normalize_expert_weights num_shared_experts expert_choice_router")?;
    // These are for training.
    config.ignore("moe_impl moe_resid_pdrop router_aux_loss_coef");
    keys.copy(config, &[("num_experts", "expert_count"), ("moe_top_k", "expert_used_count")])?;
    keys.stacked_experts = config.require("num_experts")?;
    keys.has_modules("ffn_sum_bias", true);
    keys.has_biases_if(config, "qkv_proj_bias", ArchitectureKeys::ATTENTION)?;
    keys.has_biases_if(config, "mlp_fc1_bias", "ffn_up")?;
    keys.has_biases_if(config, "mlp_fc2_bias", "ffn_down")
}

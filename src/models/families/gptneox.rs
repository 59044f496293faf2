//! GPT-NeoX and Pythia: layer norms, RoPE on a part of each head, and mostly two branches that read the same input.

use super::family::{Family, Transposition};
use super::llama;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::ExactGelu;
use weft_core::plan::{Pairing, Plan};
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu, rope};
use weft_formats::keys::INTERLEAVES_HEADS;

pub const FAMILY: Family = Family::new("gptneox", forward, &[CONVERTER]).with_reorder(reorder);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (attention, gelu) = (g.rotary_attention(Pairing::Halves)?, g.gelu(ExactGelu)?);
    layers(g, attention, g.required("use_parallel_residual")?, &|x| x.feed_forward(gelu))
}

/// Goes from tokens to logits, in any decoder with layer norms and RoPE. Parallel branches may share one norm.
pub fn layers<'g>(
    g: &'g Graph<'g>,
    attention: AttentionConfig,
    is_parallel: bool,
    feed_forward: &dyn Fn(&Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let shares_norm = is_parallel && !g.layers_have("ffn_norm")?;
    let mut x = g.embed()?;
    for _ in g.layers()? {
        let normed = x.layer_norm("attn_norm")?;
        let before = (is_parallel && !shares_norm).then(|| x.layer_norm("ffn_norm")).transpose()?;
        x.add_in_place(normed.attention(attention)?)?;
        let input = if is_parallel { before.unwrap_or(normed) } else { x.layer_norm("ffn_norm")? };
        x.add_in_place(feed_forward(&input)?)?;
    }
    g.lm_head(x.layer_norm("output_norm")?)
}

/// A checkpoint has each head's query, key and value together.
fn reorder(module: &str, plan: &Plan) -> Option<Transposition> {
    let layer = plan.kv_layers.first().filter(|_| module == "attn_qkv")?;
    Some(Transposition::of_rows(layer.heads, 3, layer.head_size))
}

const CONVERTER: Converter = Converter {
    model_types: &["gpt_neox"],
    defaults: r#"{
        "max_position_embeddings": 2048, "layer_norm_eps": 1e-5, "hidden_act": "gelu", "rope_theta": 1e4,
        "partial_rotary_factor": 0.25, "use_parallel_residual": true, "attention_bias": true
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[
    ("embed_in", "token_embd"),
    ("embed_out", "output"),
    ("final_layer_norm", "output_norm"),
    ("attention.query_key_value", "attn_qkv"),
    ("attention.dense", "attn_output"),
    ("mlp.dense_h_to_4h", "ffn_up"),
    ("mlp.dense_4h_to_h", "ffn_down"),
];

const NAMES: TensorNames = TensorNames { wrappers: &["gpt_neox."], ..TensorNames::plain(&[MODULES, llama::MODULES]) };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.metadata.set(INTERLEAVES_HEADS, true);
    keys.set("use_parallel_residual", config.is_on("use_parallel_residual")?);
    keys.has_modules("ffn_norm", true);
    keys.has_biases(ArchitectureKeys::FEED_FORWARD);
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    convert_gelu(config, "hidden_act", keys)?;
    convert_layers(&config.renamed(&[("rotary_emb_base", "rope_theta"), ("rotary_pct", "partial_rotary_factor")]), keys)
}

/// Converts the sizes, the norms and RoPE of a model that [`layers`] runs.
pub fn convert_layers(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.has_biases("attn_norm ffn_norm output_norm");
    keys.copy_floats(config, &[("layer_norm_eps", "attention.layer_norm_epsilon")])?;
    rope::convert_partial(&rope::parameters(config)?, llama::convert_sizes(config, keys)?, keys)
}

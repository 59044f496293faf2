//! LFM3: LFM2 with a norm after each branch too, a gate on each head, and a window in half of its attention layers.

use super::family::Family;
use super::{lfm2, llama};
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, layer_types, rope};

pub const FAMILY: Family = Family::new("lfm3", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let global = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
    let windowed = g.windowed_attention(global, Pairing::Halves)?;
    let (has_gates, has_post_norms) = (g.layers_have("attn_gate")?, g.layers_have("post_ffw_norm")?);
    let after = |branch: Tensor<'g>, norm| if has_post_norms { branch.rms_norm(norm) } else { Ok(branch) };

    let mut x = g.embed()?;
    for _ in g.layers()? {
        let (normed, attention) = (x.rms_norm("attn_norm")?, if g.is_windowed(0)? { windowed } else { global });
        let mixed = match (g.attends()?, has_gates) {
            (false, _) => lfm2::short_convolution(g, &normed)?,
            (true, false) => normed.attention(attention)?,
            (true, true) => normed
                .attended(attention)?
                .gate_heads(&normed, "attn_gate", attention.head_size)?
                .linear("attn_output")?,
        };
        x.add_in_place(after(mixed, "post_attention_norm")?)?;
        x.add_in_place(after(x.rms_norm("ffn_norm")?.gated_feed_forward(Silu)?, "post_ffw_norm")?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["lfm3"],
    defaults: r#"{
        "max_position_embeddings": 128000, "num_key_value_heads": 4, "head_dim": 128, "norm_eps": 1e-5,
        "conv_L_cache": 7, "sliding_window": 256, "use_sandwich_norm": true, "use_attention_gate": true,
        "tie_word_embeddings": true,
        "rope_parameters": {"full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}}
    }"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames = &[
    ("embedding_norm", "output_norm"),
    ("self_attn.g_proj", "attn_gate"),
    ("self_attn.gate_proj", "attn_gate"),
    ("post_operator_norm", "post_attention_norm"),
    ("post_ffn_norm", "post_ffw_norm"),
];

const NAMES: TensorNames = TensorNames::plain(&[MODULES, lfm2::MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let config = &config.renamed(&[("rms_norm_eps", "norm_eps")]);
    let (head_size, [global, windowed]) = (lfm2::convert_layers(config, keys)?, rope::by_layer_type(config)?);
    rope::convert(&rope::completed(global, config), head_size, keys)?;
    rope::convert_windowed(windowed, 1e4, keys)?;

    let usual = |layer: usize| if layer > 0 { [2, 0, 1, 0][layer % 4] } else { 0 };
    let types = layer_types(config, &["conv", "full_attention", "sliding_attention"], &usual)?;
    llama::convert_hybrid(config, &types, keys)?;
    keys.set("attention.sliding_window_pattern", Vec::from_iter(types.iter().map(|&kind| i32::from(kind == 2))));
    keys.copy(config, &[("sliding_window", "attention.sliding_window")])?;
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    keys.has_modules("attn_gate", config.is_on("use_attention_gate")?);
    keys.has_modules("post_attention_norm post_ffw_norm", config.is_on("use_sandwich_norm")?);
    Ok(())
}

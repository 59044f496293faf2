//! Gemma 4: layers like its text model's, with 2-D RoPE, on a picture of any shape. Its patches are averaged.

use super::family::VisionFamily;
use super::positions::Positions;
use super::siglip;
use crate::models::graph::{AttentionConfig, Graph, Merge, Patching, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{Gelu, Identity};
use weft_core::plan::{Axis, Lookup, Scores};
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, convert_gelu, rope};

pub const FAMILY: VisionFamily = VisionFamily {
    projector: "gemma4v",
    text_models: &["gemma4"],
    markers: "<|image> <image|>",
    merge_size: 3,
    positions: Positions::ByAxis,
    forward,
    converter: Converter {
        model_types: &["gemma4"],
        defaults: r#"{"hidden_size": 768, "num_hidden_layers": 16, "num_attention_heads": 12, "num_key_value_heads": 12,
            "head_dim": 64, "patch_size": 16, "pooling_kernel_size": 3, "rms_norm_eps": 1e-6,
            "hidden_activation": "gelu_pytorch_tanh"}"#,
        convert,
        names: &NAMES,
    },
};

fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Vec<Tensor<'g>>> {
    let attention = g.attention_2d([Axis::Column, Axis::Row], 100.0, true)?.with_qk_norm(QkNorm::EachHead);
    let attention = AttentionConfig { scores: Scores::scaled(1.0), ..attention };
    let clamps = g.setting("clamps")?.unwrap_or(true);
    let linear = |x: &Tensor<'g>, module| if clamps { x.clamped_linear(module) } else { x.linear(module) };

    let mut x = g.embed_patches(patching)?;
    for _ in g.layers()? {
        let normed = x.rms_norm("ln1")?;
        let [queries, keys, values] = ["attn_q", "attn_k", "attn_v"].map(|module| linear(&normed, module));
        let values = values?.rms_norm_each(attention.head_size, None)?;
        let attended = queries?.attend(Some([keys?, values]), g.add_kv_layer(attention)?, attention)?;
        x.add_in_place(linear(&attended, "attn_output")?.rms_norm("attn_post_norm")?)?;

        let normed = x.rms_norm("ln2")?;
        let inner = linear(&normed, "ffn_gate")?.gate(g.gelu(Gelu)?, &linear(&normed, "ffn_up")?)?;
        x.add_in_place(linear(&inner, "ffn_down")?.rms_norm("ffn_post_norm")?)?;
    }

    let width = x.width;
    let mut x = x.merged(Merge::Average, patching)?.scale((width as f32).sqrt());
    if g.has("std_bias.weight") {
        x.add_in_place(g.look_up("std_bias", Lookup::FirstRow, width)?.scale(-1.0))?;
        x = x.gate(Identity, &g.look_up("std_scale", Lookup::FirstRow, width)?)?;
    }
    Ok(vec![x.rms_norm_each(width, None)?.linear("mm.input_projection")?])
}

const MODULES: ModuleNames = &[
    ("patch_embedder.input_proj", "patch_embd"),
    ("patch_embedder.position_embedding_table", "position_embd.weight"),
    ("input_layernorm", "ln1"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "attn_post_norm"),
    ("pre_feedforward_layernorm", "ln2"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("post_feedforward_layernorm", "ffn_post_norm"),
    ("std_bias", "std_bias.weight"),
    ("std_scale", "std_scale.weight"),
    ("embed_vision.embedding_projection", "mm.input_projection"),
];

const NAMES: TensorNames = siglip::names(&[MODULES, siglip::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.copy(config, siglip::SIZES)?;
    keys.copy(
        config,
        &[
            ("num_key_value_heads", "attention.head_count_kv"),
            ("head_dim", "attention.key_length"),
            ("pooling_kernel_size", "projector.scale_factor"),
        ],
    )?;
    keys.copy_floats(config, &[("rms_norm_eps", "attention.layer_norm_epsilon")])?;
    keys.set("clamps", config.is_on("use_clipped_linears")?);
    keys.has_modules("std_bias std_scale", config.is_on("standardize")?);
    // The table shows the first, and `transformers` does not read the second.
    config.ignore("position_embedding_size attention_bias");
    rope::convert_axial(config, keys)?;
    convert_gelu(config, "hidden_activation", keys)
}

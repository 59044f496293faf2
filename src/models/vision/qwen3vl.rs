//! Qwen3-VL and Qwen 3.5: SigLIP's layers with 2-D RoPE, on a picture of any shape.
//!
//! Qwen3-VL also has *DeepStack*: the states after some of the layers are projected too, and become further parts of
//! each vector.

use super::family::VisionFamily;
use super::positions::Positions;
use super::siglip;
use crate::models::graph::{Graph, Merge, Patching, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::ExactGelu;
use weft_core::plan::Axis;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, rope};

pub const FAMILY: VisionFamily = VisionFamily {
    projector: "qwen3vl_merger",
    text_models: &["qwen3vl", "qwen3vlmoe", "qwen35"],
    markers: "<|vision_start|> <|vision_end|>",
    merge_size: 2,
    positions: Positions::CornersAligned,
    forward,
    converter: Converter {
        model_types: &["qwen3_vl", "qwen3_5"],
        defaults: r#"{"hidden_size": 1152, "num_hidden_layers": 27, "num_attention_heads": 16, "patch_size": 16,
            "hidden_act": "gelu_pytorch_tanh", "spatial_merge_size": 2}"#,
        convert,
        names: &NAMES,
    },
};

fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Vec<Tensor<'g>>> {
    let (mut x, attention) = (g.embed_patches(patching)?, g.attention_2d([Axis::Row, Axis::Column], 1e4, false)?);
    let (mut states, mut deepstack_layers) = (Vec::new(), Vec::new());
    for layer in g.layers()? {
        siglip::layer(g, &mut x, attention)?;
        if g.listed_for_layer("is_deepstack_layers")?.is_some_and(|flag| flag != 0) {
            states.push(x.columns(0, x.width)?);
            deepstack_layers.push(layer);
        }
    }
    states.insert(0, x.layer_norm("post_ln")?);

    let merged = g.merge_patches(&states, Merge::Stack, patching)?;
    let mut parts = vec![merged[0].linear("mm.0")?.activate(ExactGelu).linear("mm.2")?];
    for (nth, (x, layer)) in merged[1..].iter().zip(deepstack_layers).enumerate() {
        let in_checkpoint = g.is_from_checkpoint()?;
        let module = |name| if in_checkpoint { format!("{name}.{nth}") } else { format!("deepstack.{layer}.{name}") };
        parts.push(x.layer_norm(&module("norm"))?.linear(&module("fc1"))?.activate(ExactGelu).linear(&module("fc2"))?);
    }
    Ok(parts)
}

const MODULES: ModuleNames = &[
    ("patch_embed.proj", "patch_embd"),
    ("pos_embed", "position_embd"),
    ("norm1", "ln1"),
    ("attn.qkv", "attn_qkv"),
    ("attn.proj", "attn_output"),
    ("norm2", "ln2"),
    ("mlp.linear_fc1", "ffn_up"),
    ("mlp.linear_fc2", "ffn_down"),
    ("merger.norm", "post_ln"),
    ("merger.linear_fc1", "mm.0"),
    ("merger.linear_fc2", "mm.2"),
    ("deepstack_merger_list.*.norm", "norm"),
    ("deepstack_merger_list.*.linear_fc1", "fc1"),
    ("deepstack_merger_list.*.linear_fc2", "fc2"),
];

const NAMES: TensorNames =
    TensorNames { wrappers: &["model.", "visual."], layers: "blocks.", ..TensorNames::plain(&[MODULES]) };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let config = config.renamed(&[("depth", "num_hidden_layers"), ("num_heads", "num_attention_heads")]);
    siglip::convert(&config, keys)?;
    keys.copy(&config, &[("spatial_merge_size", "spatial_merge_size")])?;
    keys.has_biases(ArchitectureKeys::ALL);
    config.ignore("num_position_embeddings");
    rope::convert_axial(&config, keys)?;

    let count = config.require::<u32>("num_hidden_layers")?.min(u16::MAX.into()) as i32;
    let is_qwen3_vl = config.require::<String>("model_type")? == "qwen3_vl";
    let layers = if is_qwen3_vl {
        config.get::<Vec<i32>>("deepstack_visual_indexes")?.unwrap_or(vec![8, 16, 24])
    } else {
        Vec::new()
    };
    ensure!(layers.is_sorted(), Unsupported, "deepstack_visual_indexes must ascend");
    keys.set("is_deepstack_layers", Vec::from_iter((0..count).map(|layer| i32::from(layers.contains(&layer)))));
    Ok(())
}

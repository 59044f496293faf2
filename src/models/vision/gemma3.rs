//! Gemma 3: SigLIP, whose patches are averaged, normalised and projected.

use super::family::VisionFamily;
use super::positions::Positions;
use super::siglip;
use crate::models::graph::{Graph, Merge, Patching, Tensor};
use weft_core::error::Result;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const FAMILY: VisionFamily = VisionFamily {
    projector: "gemma3",
    text_models: &["gemma3"],
    markers: "<start_of_image> <end_of_image>",
    merge_size: 4,
    positions: Positions::Resampled,
    forward,
    converter: Converter {
        model_types: &["gemma3"],
        defaults: r#"{"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224,
            "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "mm_tokens_per_image": 256}"#,
        convert,
        names: &NAMES,
    },
};

fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Vec<Tensor<'g>>> {
    let x = siglip::forward(g, patching)?.merged(Merge::Average, patching)?;
    Ok(vec![x.rms_norm("mm.soft_emb_norm")?.linear("mm.input_projection")?])
}

const MODULES: ModuleNames = &[
    ("multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm"),
    ("multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight"),
];

const NAMES: TensorNames = TensorNames {
    layout: |module| if module == "mm.soft_emb_norm" { TensorLayout::MinusOne } else { TensorLayout::Plain },
    ..siglip::names(&[siglip::MODULES, MODULES])
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let [size, patch, vectors] =
        ["image_size", "patch_size", "mm_tokens_per_image"].map(|key| config.require::<u32>(key));
    keys.set("projector.scale_factor", size? / patch?.max(1) / vectors?.isqrt().max(1));
    keys.copy(config, &[("image_size", "image_size")])?;
    siglip::convert(config, keys)
}

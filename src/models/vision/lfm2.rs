//! LFM2-VL and LFM2.5-VL: SigLIP 2 on tiles of any shape, whose patches are stacked and go through two matrices.

use super::family::VisionFamily;
use super::positions::Positions;
use super::siglip;
use crate::models::graph::{Graph, Merge, Patching, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::ExactGelu;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const FAMILY: VisionFamily = VisionFamily {
    projector: "lfm2",
    text_models: &["lfm2", "lfm2moe"],
    markers: "<|image_start|> <|image_end|>",
    merge_size: 2,
    positions: Positions::Resampled,
    forward,
    converter: Converter {
        model_types: &["lfm2_vl"],
        defaults: r#"{"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "patch_size": 16,
            "hidden_act": "gelu_pytorch_tanh", "downsample_factor": 2, "projector_bias": true,
            "projector_use_layernorm": true}"#,
        convert,
        names: &NAMES,
    },
};

/// PyTorch's default, which the projector's norm has whatever the encoder's have.
const NORM_EPSILON: f32 = 1e-5;

fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Vec<Tensor<'g>>> {
    let mut x = siglip::forward(g, patching)?.merged(Merge::Stack, patching)?;
    if g.has("mm.input_norm.weight") {
        x = x.layer_norm_with("mm.input_norm", NORM_EPSILON)?;
    }
    Ok(vec![x.linear("mm.1")?.activate(ExactGelu).linear("mm.2")?])
}

const MODULES: ModuleNames = &[
    ("multi_modal_projector.layer_norm", "mm.input_norm"),
    ("multi_modal_projector.linear_1", "mm.1"),
    ("multi_modal_projector.linear_2", "mm.2"),
];

const NAMES: TensorNames = siglip::names(&[siglip::MODULES, MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("projector_hidden_act", "gelu")?;
    keys.copy(config, &[("downsample_factor", "projector.scale_factor")])?;
    keys.has_modules("mm.input_norm", config.is_on("projector_use_layernorm")?);
    keys.has_biases("mm.input_norm");
    keys.has_biases_if(config, "projector_bias", "mm.1 mm.2")?;
    siglip::convert(config, keys)
}

//! SmolVLM, SmolVLM2 and Idefics3: SigLIP, whose patches are stacked and go through one matrix.

use super::family::VisionFamily;
use super::positions::Positions;
use super::siglip;
use crate::models::graph::{Graph, Merge, Patching, Tensor};
use weft_core::error::Result;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, TensorNames};

pub const FAMILY: VisionFamily = VisionFamily {
    projector: "idefics3",
    text_models: &["llama"],
    markers: "<fake_token_around_image>",
    merge_size: 2,
    positions: Positions::Resampled,
    forward,
    converter: Converter {
        model_types: &["idefics3", "smolvlm"],
        defaults: r#"{"hidden_size": 1152, "num_hidden_layers": 12, "num_attention_heads": 16, "image_size": 224,
            "patch_size": 32, "hidden_act": "gelu_pytorch_tanh", "scale_factor": 2}"#,
        convert,
        names: &NAMES,
    },
};

fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Vec<Tensor<'g>>> {
    Ok(vec![siglip::forward(g, patching)?.merged(Merge::Stack, patching)?.linear("mm.model.fc")?])
}

const NAMES: TensorNames = siglip::names(&[siglip::MODULES, &[("connector.modality_projection.proj", "mm.model.fc")]]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.copy(config, &[("image_size", "image_size"), ("scale_factor", "projector.scale_factor")])?;
    siglip::convert(config, keys)
}

//! Finds the family of an image encoder.

use super::family::VisionFamily;
use super::{gemma3, gemma4, idefics3, lfm2, qwen3vl};
use weft_core::error::{Result, error};
use weft_formats::checkpoint::Converter;

const FAMILIES: &[VisionFamily] = &[gemma3::FAMILY, gemma4::FAMILY, idefics3::FAMILY, lfm2::FAMILY, qwen3vl::FAMILY];

/// The family for a projector file's type.
pub fn named(projector: &str) -> Result<&'static VisionFamily> {
    FAMILIES.iter().find(|family| family.projector == projector).ok_or_else(|| {
        let names = Vec::from_iter(FAMILIES.iter().map(|family| family.projector)).join(", ");
        error!(Unsupported, "projectors of the type \"{projector:.100}\" are not supported; Weft runs {names}")
    })
}

/// The projector's type and the converter for a checkpoint's `model_type`.
pub fn find_encoder_converter(model_type: &str) -> Result<(&'static str, &'static Converter)> {
    let family = FAMILIES.iter().find(|family| family.converter.model_types.contains(&model_type));
    let missing =
        || error!(Unsupported, "a checkpoint of the type \"{model_type:.100}\" has no image encoder that Weft runs");
    family.map(|family| (family.projector, &family.converter)).ok_or_else(missing)
}

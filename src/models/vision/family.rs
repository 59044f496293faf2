//! What Weft knows of one kind of image encoder. How its pictures are cut into tiles is in `crates/images`.

use super::positions::Positions;
use crate::models::graph::EncoderForward;
use weft_formats::checkpoint::Converter;

pub struct VisionFamily {
    /// Its `clip.projector_type` in a GGUF file.
    pub projector: &'static str,
    /// The architectures that it feeds.
    pub text_models: &'static [&'static str],
    /// Tokens that their vocabulary must have, with spaces between them.
    pub markers: &'static str,
    /// The side of a square of patches that becomes one vector, unless the file states it.
    pub merge_size: u32,
    pub positions: Positions,
    pub forward: EncoderForward,
    pub converter: Converter,
}

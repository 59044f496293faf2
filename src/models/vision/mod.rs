//! Image encoders: one file for each family, with its forward pass and the names that its checkpoints have.

mod encoder;
mod family;
mod file;
mod gemma3;
mod gemma4;
mod idefics3;
mod lfm2;
mod positions;
mod qwen3vl;
mod registry;
mod siglip;

pub use encoder::{ImageEncoder, Tile};
pub use file::EncoderFile;
pub use registry::find_encoder_converter;

//! Gets a model's weights from its files into a back end, as the bytes arrive.

mod encoder;
mod fingerprint;
mod kept_metadata;
mod loader;
mod quantization;
mod split_blocks;
mod tensors;
mod tied_weights;
mod vocabularies;
mod weight_reader;

pub use encoder::EncoderLoader;
pub use loader::Loader;
pub use quantization::Quantize;
pub use weight_reader::WeightReader;

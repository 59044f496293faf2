//! Models: which operations a family runs, and how its weights get from files into a back end.

mod adapters;
mod audio_encoder;
mod families;
mod graph;
mod head;
mod loading;
mod model;
mod preprocessor;
mod sentence_transformers;
mod vectors;
mod vision;

pub use adapters::{AdapterLoader, ControlVectorLoader};
pub use audio_encoder::AudioEncoder;
pub use families::find_converter;
pub use graph::PooledHead;
pub use head::{Classifier, Pooling, Scoring, TaskHead};
pub use loading::{EncoderLoader, Loader, Quantize, WeightReader};
pub use model::Model;
pub use preprocessor::{ModelKind, ModelTraits, Preprocessor};
pub use sentence_transformers::L2Normalization;
pub use vision::{ImageEncoder, Tile, find_encoder_converter};

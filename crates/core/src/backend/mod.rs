//! What a back end must do, and the plain data that the engine fills in for it.

mod either;
mod kv_format;
mod pass;
mod probes;
mod traits;

pub use either::EitherBackend;
pub use kv_format::{ByteScale, Cache, KvFormat, KvType, WORD_BITS, word_scale};
pub use pass::{Pass, PassEntry, PassProgress, PassSize, Transition};
pub use probes::{Probe, Probes};
pub use traits::{Allocations, Backend, InputSquares, Limits, PASS, ROW_RUN, Session, WeightShape, WeightUse};

//! What a back end must do, and the plain data that the engine fills in for it.

mod either;
mod pass;
mod traits;

pub use either::EitherBackend;
pub use pass::{Pass, PassEntry, Transition};
pub use traits::{Allocations, Backend, InputSquares, Limits, PASS, ROW_RUN, Session, WeightShape, WeightUse};

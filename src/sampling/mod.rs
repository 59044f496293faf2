//! From a row of logits to a token, to the candidates that filters leave, or to log-probabilities.
//!
//! A sampler is read in `spec.rs`, becomes a stage of a chain in `chain.rs`, and is run in `sampler.rs`. The loops over
//! whole rows are in `crates/cpu/src/sampling`. `offload.rs` hands the first stages of a chain to a GPU, and
//! `shortlist.rs` spares the CPU the tokens that a chain would drop anyway.

mod chain;
mod constraint;
mod dry;
mod healing;
mod history;
mod offload;
mod row;
mod sampler;
mod shortlist;
mod spec;

pub use chain::{Chain, Selector};
pub use healing::Healing;
pub use offload::Offload;
pub use row::Row;
pub use sampler::{Sampled, Sampler, USUAL_MASK_STEPS};
pub use spec::read_chain;

//! The loops of sampling and scoring that go over whole rows of logits. They are here to be compiled for speed.

mod candidates;
pub mod distribution;
pub mod noise;
pub mod shortlist;

pub use candidates::{Candidate, Candidates};

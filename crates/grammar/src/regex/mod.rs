//! Regular expressions: the patterns that users write, and the expressions over bytes that all terminals are made of.

mod arena;
mod assertions;
mod case_folding;
mod dialect;
mod escaping;
mod names;
mod pattern;

pub use arena::{Regex, RegexArena, UNBOUNDED};
pub use escaping::Escaping;
pub use names::name_matcher;
pub use pattern::{ClassCounts, Pattern};

//! Weft's engine. `docs/architecture.md` explains how the modules fit together.

pub mod error;
pub mod format;
pub mod text;

//! The GPU memory of one session. The `workspace` holds all the rest.

pub mod cells;
pub mod pass;
pub mod records;
pub mod squares;
pub mod workspace;

//! The GPU memory of one session. The `workspace` holds all the rest.

pub mod arena;
pub mod cells;
pub mod interventions;
pub mod pass;
pub mod readings;
pub mod records;
pub mod squares;
pub mod workspace;

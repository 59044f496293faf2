//! What a GPU goes through before a model is trusted to it: `tuning` times its kernels' variants, `check` compares those
//! that won with the CPU, and `race` finds out which back end is faster. `pkg/src/engine/gpu.ts` takes these steps.

mod check;
mod race;
mod samplers;
mod stopwatch;
mod tuning;

pub use check::check;
pub use race::race;
pub use tuning::time_kernels;

//! The WebGPU back end.

mod commands;
mod device;

pub use commands::Commands;
pub use device::{Binding, Buffer, Counters, Device, Features, Kernel};

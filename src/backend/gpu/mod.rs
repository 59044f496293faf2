//! The WebGPU back end.

mod adapter;
mod commands;
mod device;
mod failure;

pub use adapter::Request;
pub use commands::Commands;
pub use device::{Binding, Buffer, Counters, Device, Features, Kernel};
pub use failure::Failure;

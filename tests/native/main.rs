//! The engine without wasm or the package: whole models on the CPU back end, with emulated SIMD.

mod allocations;
mod conformance;
mod damage;
mod drafts;
mod loading;
mod shortlists;
mod support;
mod synthetic;
mod tasks;
mod vectors;

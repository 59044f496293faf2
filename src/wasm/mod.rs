//! The bindings that the package's worker calls. Each instance of the wasm module runs one model.

mod adapters;
mod allocator;
mod backend;
mod collector;
mod context;
mod delta_coding;
mod embedding;
mod evaluation;
mod generation;
mod gpu;
mod images;
mod inspection;
mod loading;
mod model;
mod preprocessor;
mod saved_state;
mod task;
mod values;

use wasm_bindgen::prelude::*;

#[wasm_bindgen(start)]
fn start() {
    // Only a build with `WEFT_SYMBOLS` has messages in its panics.
    #[cfg(panic = "abort")]
    console_error_panic_hook::set_once();
}

/// Whether the heap could give this many more bytes.
#[wasm_bindgen(js_name = canAllocate)]
pub fn can_allocate(bytes: f64) -> bool {
    weft_core::heap::can_allocate(bytes as u64)
}

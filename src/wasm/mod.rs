//! The bindings that the package's worker calls. Each instance of the wasm module runs one model.

mod backend;
mod collector;
mod context;
mod embedding;
mod evaluation;
mod generation;
mod gpu;
mod loading;
mod model;
mod preprocessor;
mod saved_state;
mod task;
mod values;

use wasm_bindgen::prelude::*;

#[wasm_bindgen(start)]
fn start() {
    #[cfg(panic = "abort")]
    console_error_panic_hook::set_once();
    // A text worker checks nothing beforehand, since it can be thrown away. It must only tell this from other traps.
    std::alloc::set_alloc_error_hook(|_| wasm_bindgen::throw_str("out of memory"));
}

/// Whether the heap could give this many more bytes.
#[wasm_bindgen(js_name = canAllocate)]
pub fn can_allocate(bytes: f64) -> bool {
    weft_core::heap::can_allocate(bytes as u64)
}

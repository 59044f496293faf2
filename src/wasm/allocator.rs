//! The system's allocator, which also remembers whether it has just failed.
//!
//! A text worker checks nothing beforehand, since it can be thrown away. It must only tell a lack of memory from other traps,
//! and all traps look alike.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wasm_bindgen::prelude::*;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

#[wasm_bindgen(js_name = lastAllocationFailed)]
pub fn last_allocation_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

fn noted(block: *mut u8) -> *mut u8 {
    HAS_FAILED.store(block.is_null(), Relaxed);
    block
}

struct Noting;

#[global_allocator]
static ALLOCATOR: Noting = Noting;

// SAFETY: every call goes to `System` as it came, and its result comes back unchanged.
#[allow(unsafe_op_in_unsafe_fn, reason = "each method has the contract of the one that it calls")]
unsafe impl GlobalAlloc for Noting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        noted(System.alloc(layout))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        noted(System.alloc_zeroed(layout))
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        noted(System.realloc(block, layout, size))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout);
    }
}

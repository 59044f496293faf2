//! Counts the heap allocations of a decode.

use crate::support::*;
use serde_json::json;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use weft::batch::{Entry, Request};
use weft::models::Quantize;
use weft::sampling::read_chain;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn once_memory_has_grown_no_kind_of_decode_allocates() {
    let mut context = open(PLAIN, Quantize::Q4_0, cpu(), 16);
    let samplers = json!([
        { "type": "logit-bias", "fields": { "bias": [["3", 1]] } },
        { "type": "penalties", "fields": { "repeat": 1.2 } },
        { "type": "dry", "fields": { "multiplier": 1 } },
        { "type": "top-k", "fields": { "k": 20 } },
        { "type": "typical", "fields": { "p": 0.9 } },
        { "type": "top-p", "fields": { "p": 0.9 } },
        { "type": "dist", "fields": { "seed": 1 } },
    ]);
    context.set_chain(1, Some(finish(read_chain(&samplers.to_string(), &context.model.grammar_compiler)).unwrap()));
    let mut mixed = batch(0..30, |index| index % 2);
    mixed.push(Entry {
        requests: &[Request::Top(5), Request::Logprob(1), Request::Logprob(2), Request::Embedding],
        ..Entry::new(4)
    });
    let batches = [batch(0..1, |_| 0), batch(0..1, |_| 1), mixed];

    // This batch only grows the KV cache. It asks for no output, so it cannot allocate buffers for the later batches'
    // outputs.
    let mut growth = weft::batch::Batch::default();
    (0..80).for_each(|index| growth.push(Entry { sequences: &[index % 2], ..Entry::new(1) }));
    let mut rows = Rows(Vec::with_capacity(1 << 16));
    finish(context.decode(&growth, &mut rows)).unwrap();
    context.kv_cache.keep(None);

    let before = ALLOCATIONS.get();
    batches.iter().for_each(|batch| finish(context.decode(batch, &mut rows)).unwrap());
    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(rows.0.len(), 16 * VOCAB_SIZE as usize);
}

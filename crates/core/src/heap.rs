//! Keeps allocations from failing. In wasm an ordinary one that fails is a trap, which would end the model.
//!
//! A buffer of a known size comes from [`zeroed`]. Work that makes many allocations first calls [`require`] with the
//! most that it can take. That holds only until the work's next pause, when other calls may allocate.

use crate::error::{Error, Result, error};

/// What buffers leave of the heap, so that a model whose memory is full still takes small calls.
const SPARE_BYTES: u64 = 4 << 20;
/// What [`require`] adds for the allocations that nobody counts, such as a future or an error's message.
const UNCOUNTED_BYTES: u64 = 1 << 20;

/// The most that a byte of JSON takes once it is parsed, which is for a list of small numbers or objects.
pub const PER_JSON_BYTE: u64 = 96;

/// Whether the heap could give so many bytes more. This touches none of them.
pub fn can_allocate(bytes: u64) -> bool {
    let piece = bytes.min(1 << 30);
    let mut probe = Vec::<u8>::new();
    let found = probe.try_reserve_exact(piece as usize).is_ok() && (piece == bytes || can_allocate(bytes - piece));
    // An allocation that nobody uses may be optimised into a success.
    std::hint::black_box(probe);
    found
}

/// Fails with "out-of-memory" unless the heap could give `bytes` more. The allocator is asked, since a device may stop
/// the memory from growing long before its maximum.
pub fn require(bytes: u64, purpose: &str) -> Result<()> {
    let bytes = bytes.saturating_add(UNCOUNTED_BYTES);
    if can_allocate(bytes) { Ok(()) } else { Err(out_of_memory(bytes, purpose)) }
}

/// Like [`require`], for the [`growth`] of lists. Most of the time there is none to speak of, and the allocator is not asked.
pub fn require_growth(bytes: u64, purpose: &str) -> Result<()> {
    if bytes < UNCOUNTED_BYTES / 16 { Ok(()) } else { require(bytes, purpose) }
}

/// The most that a list allocates while it grows by `more` items. It doubles, and is copied as it does.
pub fn growth<T>(list: &Vec<T>, more: usize) -> u64 {
    let len = list.len() as u64 + more as u64;
    if len <= list.capacity() as u64 { 0 } else { 4 * len * size_of::<T>() as u64 }
}

/// A zeroed buffer, or "out-of-memory".
pub fn zeroed<T: bytemuck::Zeroable>(len: u64, purpose: &str) -> Result<Box<[T]>> {
    let buffer = usize::try_from(len).ok().and_then(|len| bytemuck::try_zeroed_slice_box(len).ok());
    buffer
        .filter(|_| can_allocate(SPARE_BYTES))
        .ok_or_else(|| out_of_memory(len.saturating_mul(size_of::<T>() as u64), purpose))
}

/// An empty list with room for `len` items, which are not touched yet, or "out-of-memory".
pub fn reserved<T>(len: u64, purpose: &str) -> Result<Vec<T>> {
    let mut list = Vec::new();
    let fits = usize::try_from(len).is_ok_and(|len| list.try_reserve_exact(len).is_ok()) && can_allocate(SPARE_BYTES);
    if fits { Ok(list) } else { Err(out_of_memory(len.saturating_mul(size_of::<T>() as u64), purpose)) }
}

fn out_of_memory(bytes: u64, purpose: &str) -> Error {
    error!(OutOfMemory, "cannot allocate {} MB for {purpose}", bytes.div_ceil(1_000_000))
}

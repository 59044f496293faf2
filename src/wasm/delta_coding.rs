//! Restores the tables that `scripts/delta-code.mjs` has stored as differences.

/// Adds to each of `length` words the one that lies `stride` before it.
///
/// # Safety
/// Only the calls that the script puts into the module are valid. They come before anything has read the tables.
#[unsafe(no_mangle)]
unsafe extern "C" fn add_up_deltas(words: *mut u32, length: usize, stride: usize) {
    for at in 0..length {
        // SAFETY: the script names only runs within the data, and none that begins within a stride of its start.
        unsafe { *words.add(at) = (*words.add(at)).wrapping_add(*words.add(at).sub(stride)) };
    }
}

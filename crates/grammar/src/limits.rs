//! The limits that all kinds of grammar share, and their errors.
//!
//! Compiling and matching go in *steps*. Each is short enough to keep the worker responsive, and so can only take so much
//! memory, which is checked before it.

use std::fmt::Display;
use weft_core::error::{Error, Result, ensure, error};
use weft_core::heap;
use weft_core::pause::pause;

/// The most that one schema, regular expression or grammar may take as text.
const MAX_SOURCE_BYTES: usize = 256 << 10;

/// Optional items in a sequence take time in the square of their number, and none of llguidance's limits interrupts
/// that.
pub const MAX_SEQUENCE_ITEMS: usize = 2000;

/// The parser compares each item of a row with all before it, and nothing can pause it within a row.
pub const MAX_ROW_ITEMS: usize = 8000;

/// The most work on regular expressions from one pause to the next, in derivre's units. It does some ten thousand in a
/// millisecond.
pub const STEP_FUEL: u64 = 800_000;
/// The most that such a step allocates, apart from the tables that it doubles.
const STEP_BYTES: u64 = 12 << 20;

/// Makes sure of the memory for one step of work on tables that now hold so many bytes.
pub fn require_step(table_bytes: usize) -> Result<()> {
    heap::require(STEP_BYTES + 4 * table_bytes as u64, "the grammar")
}

/// Lets other calls in before the next step.
pub async fn next_step(table_bytes: usize) -> Result<()> {
    pause().await;
    require_step(table_bytes)
}

pub fn check_size(what: &str, bytes: usize) -> Result<()> {
    let limit = MAX_SOURCE_BYTES >> 10;
    ensure!(bytes <= MAX_SOURCE_BYTES, InvalidArgument, "{what} takes {bytes} bytes; the limit is {limit} KiB");
    Ok(())
}

pub fn parse_schema(text: &str, what: &str) -> Result<serde_json::Value> {
    check_size(what, text.len())?;
    heap::require(heap::PER_JSON_BYTE * text.len() as u64, what)?;
    serde_json::from_str(text).map_err(|cause| error!(InvalidArgument, "{what} cannot be read: {cause}"))
}

/// The error for one of llguidance's own limits, which is all that can go wrong once the source has been checked.
pub fn too_complex(cause: impl Display) -> Error {
    let cause = cause.to_string();
    if cause.contains("Current row has") {
        return error!(
            InvalidArgument,
            "the grammar is too complex: it is ambiguous, or many of its rules end in one another; use * and +"
        );
    }
    // The later lines quote rules that the user never saw.
    let cause = cause.lines().next().unwrap_or_default();
    error!(InvalidArgument, "the grammar is too complex: {cause}")
}

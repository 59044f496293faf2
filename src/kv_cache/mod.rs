//! The KV cache's bookkeeping: which cells each sequence has.
//!
//! A *cell* holds the keys and values of one entry. The back end stores them under the cell's number, and knows nothing
//! else of it. A *sequence* is a list of cells, and sequences with a common prefix share that prefix's cells.

mod append;
mod cache;
mod edit;
mod grids;
mod recurrent;
mod refresh;
mod saved_cell;
mod saved_state;
mod swa;
mod windows;

pub use cache::KvCache;
pub use saved_state::{StateReader, StateWriter};

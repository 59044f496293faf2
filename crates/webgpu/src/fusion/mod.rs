//! Fuses a plan's ops into few kernels, since on a GPU each dispatch costs as much as a small mat-vec.
//!
//! An op that treats each row by itself, such as a norm or a sum, gets no dispatch. The kernel before it computes it as it
//! stores its result, or else the kernel after it does as it reads its input. `graph` gives each result a name of its own,
//! so that ops can be put off like that, and `fuser` decides which go where.

mod fuser;
mod graph;

pub use fuser::{Branch, FusedOp, fuse};
pub use graph::{Graph, MAX_HEAD_SIZE, RowSet};

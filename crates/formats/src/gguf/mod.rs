//! The GGUF container, versions 2 and 3, little-endian.

mod constants;
mod read;
mod split;
mod write;

pub use read::read_header;
pub use split::Parts;
pub use write::{Writer, write_metadata};

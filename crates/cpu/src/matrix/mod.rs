//! Weight matrices, and their products with activations.
//!
//! `packed` holds a matrix, with the `kernels` that suit its type and the processor. `product` shares a mat-mul out among
//! threads, which call those kernels `panel` by panel. The kernels for `quantized` weights unpack them as `packing` says,
//! and multiply them by eight-bit `operands` with one kind of `dot` product. Adapters add their `low_rank` terms.

mod dot;
mod float;
mod kernels;
mod lookups;
mod low_rank;
mod operands;
mod packed;
mod packing;
mod panel;
mod product;
mod quantized;
mod rotated;
mod screening;
mod split;
#[cfg(test)]
mod tests;
mod unpacker;

pub use low_rank::{LowRankScratch, Term};
pub use operands::scratch_len;
pub use packed::PackedMatrix;
pub use product::{Finish, Linear, MAX_FUSED, multiply, multiply_scattered, multiply_slots};
pub use screening::quads_of;

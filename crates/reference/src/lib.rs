//! A plain scalar back end that sums in double precision, for the tests to compare the others with.

mod backend;
mod dequantize;
mod experts;
mod ops;
mod weights;

pub use dequantize::dequantize;
pub use weights::Reference;

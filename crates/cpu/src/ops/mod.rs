//! The kernels of all ops but the mat-mul.

pub mod activation;
pub mod attention;
pub mod elementwise;
pub mod recurrent;
pub mod rope;

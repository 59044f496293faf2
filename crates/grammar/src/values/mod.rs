//! From the shapes of a schema to the grammar of the texts that fit it, in JSON or in a notation of tool calls.

mod any_order;
pub mod notation;
mod numbers;
mod objects;
mod scalars;
mod writer;

//! A reply consists of reasoning, and then text or tool calls. A request's `spec` becomes one `structure`, which gives both the `grammar` that holds the
//! model to that and the `parser` that takes the reply apart.
//!
//! Both see only text. A marker that is a control token counts as its spelling, so it makes no difference to them
//! whether a vocabulary has that token, or whether the model uses it.

mod arguments;
mod format;
mod grammar;
mod literals;
mod options;
mod parser;
mod pending;
mod spec;
mod structure;
mod tools;
mod xml;

pub use format::ReplyFormat;
pub use options::ReplyOptions;
pub use parser::{ReplyParser, ReplyPart};
pub use spec::ReplySpec;
pub use tools::Unenforced;

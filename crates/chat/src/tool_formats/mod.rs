//! How each family of models writes tool calls, and which of those formats a template has.

mod recognition;
mod table;
mod writing;

pub use recognition::TemplateTools;
pub use table::{ToolFormat, is_in_name};
pub use writing::{function_of, to_json};

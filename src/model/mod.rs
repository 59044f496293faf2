//! Models: which operations a family runs, and how its weights get from files into a back end.

mod graph;
mod llama;
mod load;

pub use load::{Loader, Quantize};

use crate::backend::Plan;
use crate::error::{Result, bail};
use crate::text::Tokenizer;
use graph::Graph;
use std::rc::Rc;

pub struct Model<B> {
    pub backend: Rc<B>,
    pub plan: Rc<Plan>,
    pub tokenizer: Tokenizer,
    pub name: String,
    pub architecture: String,
    pub trained_context_size: usize,
    pub chat_template: Option<String>,
    /// By [`Weight`](crate::backend::Weight).
    pub tensor_names: Vec<String>,
    /// Tells models apart whose saved states would not fit each other.
    pub fingerprint: u64,
}

fn family(architecture: &str) -> Result<fn(&mut Graph<'_>) -> Result<Plan>> {
    match architecture {
        "llama" => Ok(llama::plan),
        _ => bail!(Unsupported, "the architecture \"{architecture}\" is not supported; Weft runs llama"),
    }
}

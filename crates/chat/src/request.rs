//! A chat request in OpenAI's shape.

use serde::Deserialize;
use serde_json::{Map, Value as Json};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ChatRequest {
    pub messages: Vec<Json>,
    pub tools: Option<Vec<Json>>,
    #[serde(default)]
    pub ending: Ending,
    /// A template to use in place of the model's.
    pub template: Option<String>,
    pub variables: Option<Map<String, Json>>,
    /// Local time in seconds since the epoch, for `strftime_now`: wasm has no clock.
    #[serde(default)]
    pub now: f64,
}

/// How the prompt ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// Open the assistant's turn.
    #[default]
    NewTurn,
    /// Leave the last message open.
    Continue,
    /// End after the last message.
    None,
}

impl ChatRequest {
    pub fn has_tools(&self) -> bool {
        self.tools.as_ref().is_some_and(|tools| !tools.is_empty())
    }

    /// Whether a new turn is opened, in which the model is not to reason.
    pub fn forbids_reasoning(&self) -> bool {
        let switch = self.variables.as_ref().and_then(|variables| variables.get("enable_thinking"));
        self.ending == Ending::NewTurn && switch == Some(&Json::Bool(false))
    }
}

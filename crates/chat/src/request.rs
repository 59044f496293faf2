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
    /// Present if the model takes pictures. Each is then a part `{"type": "image"}` of a message's content.
    pub pictures: Option<Pictures>,
}

/// What a prompt has in the place of each of the first picture's entries. Each further picture has one less.
pub const PICTURE_TOKEN: u32 = u32::MAX;

#[derive(Clone, Debug, Deserialize)]
pub struct Pictures {
    /// What the model's template writes for a picture.
    pub placeholder: String,
    /// The text that the publisher's processor puts on either side of that.
    pub margin: String,
    /// The entries that each picture takes, in the order of the messages.
    pub lengths: Vec<usize>,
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

    /// `None` if its messages have none.
    pub fn pictures(&self) -> Option<&Pictures> {
        self.pictures.as_ref().filter(|pictures| !pictures.lengths.is_empty())
    }

    /// Whether a new turn is opened, in which the model is not to reason.
    pub fn forbids_reasoning(&self) -> bool {
        let switch = self.variables.as_ref().and_then(|variables| variables.get("enable_thinking"));
        self.ending == Ending::NewTurn && switch == Some(&Json::Bool(false))
    }
}

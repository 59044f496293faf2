//! What a request asks of its replies, without the conversation. It is plain data, so it can pass from the worker that
//! rendered the prompt to the one that has the model.

use super::options::{ReplyOptions, response_language};
use super::tools::{Callable, ToolChoice};
use crate::markers::{REASONING_MARKERS, ReasoningMarkers};
use crate::request::{ChatRequest, Ending};
use crate::tool_formats::ToolFormat;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use weft_core::error::{Result, error};
use weft_tokenizer::Tokenizer;

#[derive(Default, Serialize, Deserialize)]
pub struct ReplySpec {
    /// It has been checked, but not compiled.
    pub(super) response_format: Option<Json>,
    /// The part of the answer that the request has written, where a `response_format` holds for that too.
    pub(super) begun: String,
    /// Whether the reply is nothing but text, as in `completions`. The other fields are then unused.
    pub(super) is_plain: bool,
    pub(super) reasoning: Option<Reasoning>,
    /// Whether a new turn is opened, in which the model is not to reason.
    pub forbids_reasoning: bool,
    /// The tools, if the request has any, and the [number](ToolFormat::number) of the format for their calls.
    pub(super) tools: Option<(Callable, usize)>,
    /// These three are as in `ReplyStructure`.
    pub(super) is_exact: bool,
    pub(super) drops_space: bool,
    pub(super) has_raw_reasoning: bool,
}

impl ReplySpec {
    pub fn plain(response_format: Option<&Json>) -> Result<Self> {
        if let Some(language) = response_language(response_format)? {
            language.check_size().map_err(|error| error.at("response_format"))?;
        }
        Ok(Self { response_format: response_format.cloned(), is_plain: true, ..Self::default() })
    }

    pub(crate) fn of_chat(
        tokenizer: &Tokenizer,
        (template, tool_format): (&str, &'static ToolFormat),
        request: &ChatRequest,
        prompt: &str,
        options: &ReplyOptions,
    ) -> Result<Self> {
        let Self { response_format, .. } = Self::plain(options.response_format.as_ref())?;
        let callable = Callable::new(request.tools.as_deref().unwrap_or_default(), options)?;
        let is_exact =
            response_language(response_format.as_ref())?.is_some() || callable.choice == ToolChoice::Required;
        // A model without a token for the marker was not trained to reason so, and would only stray into it.
        let is_possible = |reasoning: &Reasoning| {
            reasoning.is_open || !is_exact || tokenizer.single_token(reasoning.markers().tokens[0]).is_some()
        };
        let reasoning = Reasoning::new(tokenizer, template, request, prompt).filter(is_possible);
        let begun = match continued_content(request).filter(|_| is_exact && reasoning.is_none()) {
            None => String::new(),
            Some(Json::String(text)) if !request.has_tools() || callable.choice == ToolChoice::None => text.clone(),
            Some(_) => {
                let message = "a message that is continued cannot be held to a forced call, nor to a response_format \
                               unless it is one string and no tool may be called; open a new turn";
                return Err(error!(Unsupported, "{message}").at("continue_final_message"));
            }
        };
        Ok(Self {
            response_format,
            begun,
            is_plain: false,
            reasoning,
            forbids_reasoning: request.forbids_reasoning(),
            tools: request.has_tools().then(|| (callable, tool_format.number())),
            is_exact,
            drops_space: tokenizer.adds_space() && continued_content(request).is_none(),
            has_raw_reasoning: options.raw_reasoning,
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reasoning {
    /// An index into [`REASONING_MARKERS`].
    kind: usize,
    /// Whether the prompt has opened the reasoning already.
    pub is_open: bool,
}

impl Reasoning {
    /// Returns `None` if the model does not reason, or the prompt is past the reasoning.
    fn new(tokenizer: &Tokenizer, template: &str, request: &ChatRequest, prompt: &str) -> Option<Self> {
        let (prompt, all) = (prompt.trim_end(), || REASONING_MARKERS.iter());
        let is_opened = |markers: &ReasoningMarkers| prompt.ends_with(markers.open.trim_end());
        let in_template = all().position(|markers| template.contains(markers.close) || is_opened(markers));
        let kind = in_template.or_else(|| all().position(|markers| tokenizer.single_token(markers.close).is_some()))?;
        let markers = &REASONING_MARKERS[kind];
        if let Some(content) = continued_content(request).map(Json::to_string) {
            let is_open = content.contains(markers.tokens[0]) && !content.contains(markers.close);
            return is_open.then_some(Self { kind, is_open });
        }
        (!prompt.ends_with(markers.close)).then(|| Self { kind, is_open: is_opened(markers) })
    }

    pub fn markers(self) -> &'static ReasoningMarkers {
        &REASONING_MARKERS[self.kind]
    }
}

/// The content that the reply continues, if any.
fn continued_content(request: &ChatRequest) -> Option<&Json> {
    let content = &request.messages.last().filter(|_| request.ending == Ending::Continue)?["content"];
    (!content.is_null() && *content != "").then_some(content)
}

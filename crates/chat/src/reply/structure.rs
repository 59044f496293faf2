//! What a reply may consist of, given its request and its template. The grammar and the parser both follow this.

use super::options::ReplyOptions;
use super::tools::{Callable, Tool, ToolChoice};
use crate::markers::{REASONING_MARKERS, ReasoningMarkers};
use crate::request::{ChatRequest, Ending};
use crate::tool_formats::ToolFormat;
use serde_json::Value as Json;
use weft_core::error::Result;
use weft_tokenizer::Tokenizer;

#[derive(Clone, Default)]
pub struct ReplyStructure {
    pub reasoning: Option<Reasoning>,
    pub calls: Option<ToolCalls>,
    /// Whether the answer is held to a grammar from its first byte, so that none of its whitespace is padding.
    pub is_exact: bool,
    pub is_content_json: bool,
    /// Whether one space at the start is the tokenizer's, which puts it before each text, and no part of the reply.
    pub drops_space: bool,
    pub has_raw_reasoning: bool,
}

#[derive(Clone, Copy)]
pub struct Reasoning {
    pub markers: &'static ReasoningMarkers,
    /// Whether the prompt has opened the reasoning already.
    pub is_open: bool,
}

#[derive(Clone)]
pub struct ToolCalls {
    pub format: &'static ToolFormat,
    pub openers: Vec<&'static str>,
    /// Whether a call can only be the whole answer.
    pub opens_only_answers: bool,
    /// The texts up to a tool's name that also begin a call within reasoning, which models do not always close first. An
    /// opener alone may only be a mention.
    pub interruptions: Vec<String>,
    /// What free text cannot hold: the openers, and the markers that are control tokens.
    pub reserved: Vec<&'static str>,
    /// The tools that may be called.
    pub tools: Vec<Tool>,
    pub choice: ToolChoice,
    pub is_parallel: bool,
}

/// The content that the reply continues, if any.
pub fn continued_content(request: &ChatRequest) -> Option<&Json> {
    let content = &request.messages.last().filter(|_| request.ending == Ending::Continue)?["content"];
    (!content.is_null() && *content != "").then_some(content)
}

impl Reasoning {
    /// Returns `None` if the model does not reason, or the prompt is past the reasoning.
    pub fn new(tokenizer: &Tokenizer, template: &str, request: &ChatRequest, prompt: &str) -> Option<Self> {
        let prompt = prompt.trim_end();
        let is_opened = |markers: &ReasoningMarkers| prompt.ends_with(markers.open.trim_end());
        let in_template =
            REASONING_MARKERS.iter().find(|markers| template.contains(markers.close) || is_opened(markers));
        let in_vocabulary = || REASONING_MARKERS.iter().find(|markers| tokenizer.single_token(markers.close).is_some());
        let markers = in_template.or_else(in_vocabulary)?;
        if let Some(content) = continued_content(request).map(Json::to_string) {
            let is_open = content.contains(markers.tokens[0]) && !content.contains(markers.close);
            return is_open.then_some(Self { markers, is_open });
        }
        (!prompt.ends_with(markers.close)).then(|| Self { markers, is_open: is_opened(markers) })
    }
}

impl ToolCalls {
    pub fn new(
        tokenizer: &Tokenizer,
        format: &'static ToolFormat,
        request: &ChatRequest,
        options: &ReplyOptions,
        has_language: bool,
    ) -> Result<Option<Self>> {
        let Callable { tools, choice, is_parallel } =
            Callable::new(request.tools.as_deref().unwrap_or_default(), options)?;
        // An answer in JSON could begin like Llama's bare call.
        let is_ambiguous = |opener: &str| has_language && choice == ToolChoice::Auto && opener.starts_with('{');
        let marked = if format.opens_only_answers { &[] } else { format.openers };
        let interruptions = marked.iter().filter(|_| choice != ToolChoice::None);
        let is_control =
            |marker: &&str| tokenizer.single_token(marker).is_some_and(|token| tokenizer.is_control(token));
        Ok(request.has_tools().then(|| Self {
            format,
            openers: format.openers.iter().copied().filter(|opener| !is_ambiguous(opener)).collect(),
            opens_only_answers: format.opens_only_answers || has_language,
            interruptions: interruptions
                .flat_map(|opener| format.firsts.iter().map(move |first| [opener, *first, format.before_name].concat()))
                .collect(),
            reserved: format.tokens.iter().copied().filter(is_control).chain(marked.iter().copied()).collect(),
            tools,
            choice,
            is_parallel,
        }))
    }

    pub fn are_forced(&self) -> bool {
        self.choice == ToolChoice::Required
    }
}

//! What a reply may consist of, given its request and its template. The grammar and the parser both follow this.

use super::spec::Reasoning;
use super::tools::{Callable, Tool, ToolChoice};
use crate::tool_formats::ToolFormat;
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

impl ToolCalls {
    /// Reads the tools' schemas.
    pub async fn new(
        tokenizer: &Tokenizer,
        format: &'static ToolFormat,
        Callable { tools: unread, choice, is_parallel }: Callable,
        has_language: bool,
    ) -> Result<Self> {
        let mut tools = Vec::new();
        for tool in unread {
            tools.push(Tool::new(tool).await?);
        }
        // An answer in JSON could begin like Llama's bare call.
        let is_ambiguous = |opener: &str| has_language && choice == ToolChoice::Auto && opener.starts_with('{');
        let marked = if format.opens_only_answers { &[] } else { format.openers };
        let interruptions = marked.iter().filter(|_| choice != ToolChoice::None);
        let is_control =
            |marker: &&str| tokenizer.single_token(marker).is_some_and(|token| tokenizer.is_control(token));
        Ok(Self {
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
        })
    }

    pub fn are_forced(&self) -> bool {
        self.choice == ToolChoice::Required
    }
}

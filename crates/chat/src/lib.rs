//! From a conversation to tokens through the model's chat template, and from the model's reply back to its parts.
//!
//! `prompt` renders a request with the engine in `jinja`. `reply` constrains and parses what the model writes. Both
//! know the `markers` of reasoning, and the `tool_formats`.

mod jinja;
mod markers;
mod prompt;
mod reply;
mod request;
mod tool_formats;

pub use jinja::Budget;
pub use markers::ReasoningMarkers;
pub use reply::{ReplyFormat, ReplyOptions, ReplyParser, ReplyPart, ReplySpec, Unenforced};
pub use request::{ChatRequest, Ending, PICTURE_TOKEN, Pictures};

use prompt::{RenderedPrompt, Renderer};
use tool_formats::TemplateTools;
use weft_core::error::{Result, error};
use weft_formats::Metadata;
use weft_tokenizer::Tokenizer;

/// The chat templates in a model's file.
#[derive(Clone, Debug, Default)]
pub struct ChatTemplates {
    pub default: Option<String>,
    /// The template for requests with tools, if the model has a separate one.
    pub tool_use: Option<String>,
}

impl ChatTemplates {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        // An empty file or key stands for none.
        let named = |key: &str| {
            metadata.get::<&str>(key).map(|found| found.filter(|it| !it.trim().is_empty()).map(String::from))
        };
        Ok(Self { default: named("tokenizer.chat_template")?, tool_use: named("tokenizer.chat_template.tool_use")? })
    }

    /// Renders a request with the template that suits it. `reads_reply` is as for [`Renderer::prompt`].
    fn render<'a>(
        &'a self,
        tokenizer: &Tokenizer,
        request: &'a ChatRequest,
        reads_reply: bool,
        budget: &'a Budget,
    ) -> Result<(RenderedPrompt, &'a str, TemplateTools)> {
        let own = self.tool_use.as_deref().filter(|_| request.has_tools()).or(self.default.as_deref());
        let mut template = request.template.as_deref().or(own).ok_or_else(|| {
            let way_out = "pass one as `chat_template`, or to tokenizeChat as `template`";
            error!(Unsupported, "the model has no chat template; {way_out}").at("chat_template")
        })?;
        jinja::check_size(template)?;
        let has_calls = request.messages.iter().any(|message| message["tool_calls"].is_array());
        let tools =
            if request.has_tools() || has_calls { TemplateTools::of(template, budget) } else { TemplateTools::PLAIN };
        // A template for tools in an unknown format would only contradict the one that Weft describes.
        if let Some(default) =
            self.default.as_deref().filter(|_| reads_reply && !tools.is_native && request.template.is_none())
        {
            template = default;
            jinja::check_size(template)?;
        }
        Renderer::new(tokenizer, template, tools, request, budget)
            .prompt(reads_reply)
            .map(|prompt| (prompt, template, tools))
    }
}

/// The prompt for a conversation. All of the conversation is in it, or the request is refused. Control tokens come from
/// the template alone, and what a user or a tool wrote never becomes a marker either.
pub fn tokenize_chat(
    tokenizer: &Tokenizer,
    templates: &ChatTemplates,
    request: &ChatRequest,
    budget: &Budget,
) -> Result<Vec<u32>> {
    Ok(templates.render(tokenizer, request, false, budget)?.0.tokens(tokenizer))
}

/// The prompt of [`prepare_chat`], as its text and its tokens.
pub fn render_chat(
    tokenizer: &Tokenizer,
    templates: &ChatTemplates,
    request: &ChatRequest,
    budget: &Budget,
) -> Result<(String, Vec<u32>)> {
    let (prompt, ..) = templates.render(tokenizer, request, true, budget)?;
    let tokens = prompt.tokens(tokenizer);
    Ok((prompt.text, tokens))
}

/// A prompt, and what its reply may consist of. It is that of [`tokenize_chat`], unless the template has a format for tools
/// that Weft cannot read.
pub fn prepare_chat(
    tokenizer: &Tokenizer,
    templates: &ChatTemplates,
    request: &ChatRequest,
    options: &ReplyOptions,
    budget: &Budget,
) -> Result<(Vec<u32>, ReplySpec)> {
    let (prompt, template, tools) = templates.render(tokenizer, request, true, budget)?;
    let spec = ReplySpec::of_chat(tokenizer, (template, tools.format), request, &prompt.text, options)?;
    Ok((prompt.tokens(tokenizer), spec))
}

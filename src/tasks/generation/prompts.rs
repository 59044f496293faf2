//! Renders and tokenises a request's prompts, and checks that they fit the context.

use crate::models::Preprocessor;
use crate::tasks::TokenLists;
use crate::tasks::text::{Text, common_prefix_length};
use serde::Deserialize;
use weft_chat::{Budget, ChatRequest, Ending, ReplyOptions, ReplySpec, prepare_chat, render_chat};
use weft_core::error::{Error, Result, ensure};
use weft_tokenizer::{EncodeOptions, Tokenizer};

/// The part of a request that the preprocessor reads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptRequest {
    input: PromptSource,
    reply: ReplyOptions,
    context_size: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PromptSource {
    Chat(Box<ChatRequest>),
    Prompts(Vec<Text>),
}

impl PromptRequest {
    /// Returns the prompts, each with its [`Prompt::snapshot_at`](super::Prompt::snapshot_at) or 0, and what their replies may
    /// consist of.
    pub fn encode(self, preprocessor: &Preprocessor, budget: &Budget) -> Result<(TokenLists, ReplySpec)> {
        let Preprocessor { tokenizer, chat_templates, model, .. } = preprocessor;
        model.require_generation()?;
        let positions = model.positions.map_or(usize::MAX, |positions| positions as usize);
        let context_size = self.context_size.unwrap_or(model.default_context_size());
        let check = |tokens: &[u32], param| {
            check_length(tokens.len(), positions, context_size).map_err(|error| error.at(param))
        };
        let mut prompts = TokenLists::default();
        let spec = match self.input {
            PromptSource::Chat(chat) => {
                let (tokens, spec) = prepare_chat(tokenizer, chat_templates, &chat, &self.reply, budget)?;
                check(&tokens, "messages")?;
                // What opens the reply, such as a tag for reasoning, may be missing when the next request renders this
                // turn again. So the snapshot ends before it.
                let closed = ChatRequest { ending: Ending::None, ..*chat };
                let closed = (!model.can_rewind).then(|| render_chat(tokenizer, chat_templates, &closed, budget).ok());
                prompts.push(&tokens, closed.flatten().map_or(0, |(_, closed)| common_prefix_length(&tokens, &closed)));
                spec
            }
            PromptSource::Prompts(texts) => {
                for text in texts {
                    let tokens = prompt_tokens(&text, tokenizer).map_err(|error| error.at("prompt"))?;
                    check(&tokens, "prompt")?;
                    prompts.push(&tokens, if model.can_rewind { 0 } else { tokens.len() });
                }
                ReplySpec::plain(self.reply.response_format.as_ref())?
            }
        };
        Ok((prompts, spec))
    }
}

fn check_length(length: usize, positions: usize, context_size: usize) -> Result<()> {
    ensure!(length > 0, InvalidArgument, "the prompt has no tokens, so nothing predicts what follows");
    let message = format_args!(
        "the prompt has {length} tokens, but the model has learned only {positions} positions, the reply included"
    );
    Error::unless_fits(length + 1, positions, message)?;
    let message = format_args!(
        "the prompt has {length} tokens, but the context holds {context_size}, the reply included; shorten it, or load \
         the model with a larger context.contextSize"
    );
    Error::unless_fits(length + 1, context_size, message)
}

/// Tokenises a prompt of `completions`. Its caller writes the template, so control tokens are parsed, and BOS is added
/// only if it is not there already. An empty prompt is the start of a new document.
fn prompt_tokens(text: &Text, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    let mut tokens = match text {
        Text::String(text) => tokenizer.encode(text, EncodeOptions { add_special: false, parse_special: true }),
        Text::Tokens(_) => text.tokens(tokenizer, true)?,
    };
    let adds_bos =
        matches!(text, Text::String(_)) && tokenizer.adds_bos() && tokens.first().copied() != tokenizer.bos();
    let first =
        if tokens.is_empty() { tokenizer.bos().or(tokenizer.eos()) } else { tokenizer.bos().filter(|_| adds_bos) };
    tokens.splice(0..0, first);
    Ok(tokens)
}

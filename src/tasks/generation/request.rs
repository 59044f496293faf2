//! A request as the package sends it, and how it is turned into prompts and choices.

use super::choice::{Choice, ChoiceSettings, Prompt};
use super::event::{Accepted, RequestId};
use super::reasoning::ReasoningSuppressor;
use super::reply_processor::ReplyProcessor;
use crate::models::Model;
use crate::sampling::Chain;
use crate::tasks::text::{Text, common_prefix_length};
use serde::Deserialize;
use std::rc::Rc;
use weft_chat::{ChatRequest, Ending, ReplyFormat, ReplyOptions, prepare_chat, render_chat};
use weft_core::Input;
use weft_core::error::{Result, ensure};
use weft_tokenizer::{EncodeOptions, Tokenizer};

#[derive(Deserialize)]
pub struct GenerationRequest {
    #[serde(rename = "input")]
    pub source: PromptSource,
    reply: ReplyOptions,
    stop: Vec<String>,
    settings: ChoiceSettings,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PromptSource {
    Chat(ChatRequest),
    Prompts(Vec<Text>),
    /// One prompt that may hold vectors. It cannot be sent as JSON.
    #[serde(skip)]
    Inputs(Vec<Input>),
}

impl GenerationRequest {
    /// Returns the `n` choices of one prompt after the other.
    pub(super) fn into_choices<B>(
        self,
        id: RequestId,
        chain: &Chain,
        model: &Model<B>,
        context_size: usize,
    ) -> Result<(Vec<Choice>, Accepted)> {
        let forbids_reasoning = matches!(&self.source, PromptSource::Chat(chat) if chat.forbids_reasoning());
        let param = if let PromptSource::Chat(_) = self.source { "messages" } else { "prompt" };
        let (prompts, format) = self.source.prepare(model, &self.reply)?;
        let suppressor = forbids_reasoning.then(|| ReasoningSuppressor::new(&format, &model.tokenizer));
        let (stops, mut choices) = (Rc::<[String]>::from(self.stop), Vec::new());
        let positions = model.plan.positions.map_or(usize::MAX, |positions| positions as usize);
        let limit = context_size.min(positions);
        for prompt in &prompts {
            let length = prompt.inputs.len();
            check_length(length, positions, context_size).map_err(|error| error.at(param))?;
            let chain = Rc::new(match format.grammar() {
                Some(grammar) => chain.clone().constrained(grammar, length as u32),
                None => chain.clone(),
            });
            for _ in 0..self.settings.n {
                let processor = ReplyProcessor::new(format.clone(), stops.clone(), suppressor.clone());
                choices.push(Choice::new((id, choices.len()), prompt, chain.clone(), processor, self.settings, limit));
            }
        }
        let prompt_lengths = prompts.iter().map(|prompt| prompt.inputs.len()).collect();
        Ok((choices, Accepted { prompt_lengths, unenforced: format.unenforced() }))
    }
}

fn check_length(length: usize, positions: usize, context_size: usize) -> Result<()> {
    ensure!(length > 0, InvalidArgument, "the prompt has no tokens, so nothing predicts what follows");
    ensure!(
        length < positions,
        ContextFull,
        "the prompt has {length} tokens, but the model has learned only {positions} positions, the reply included"
    );
    ensure!(
        length < context_size,
        ContextFull,
        "the prompt has {length} tokens, but the context holds {context_size}, the reply included; shorten it, or load \
         the model with a larger context.contextSize"
    );
    Ok(())
}

impl PromptSource {
    /// Renders and tokenises the prompts, and says in which format their replies are to be read.
    fn prepare<B>(self, model: &Model<B>, options: &ReplyOptions) -> Result<(Vec<Prompt>, ReplyFormat)> {
        let (tokenizer, needs_snapshot) = (&model.tokenizer, !model.plan.can_rewind());
        let prompt = |snapshot_at, inputs: Vec<Input>| Prompt {
            is_long: model.plan.long_above.is_some_and(|limit| inputs.len() > limit),
            inputs,
            snapshot_at,
        };
        let plain = |prompts: Vec<Vec<Input>>| {
            let prompt = |inputs: Vec<_>| prompt(needs_snapshot.then_some(inputs.len()), inputs);
            let format = ReplyFormat::plain(&model.grammar_compiler, options.response_format.as_ref())?;
            Ok((prompts.into_iter().map(prompt).collect(), format))
        };
        match self {
            Self::Chat(chat) => {
                let (tokens, format) = prepare_chat(&model.grammar_compiler, &model.chat_templates, &chat, options)?;
                // What opens the reply, such as a tag for reasoning, may be missing when the next request renders this
                // turn again. So the snapshot ends before it.
                let closed = ChatRequest { ending: Ending::None, ..chat };
                let closed = needs_snapshot.then(|| render_chat(tokenizer, &model.chat_templates, &closed).ok());
                let snapshot_at = closed.flatten().map(|(_, closed)| common_prefix_length(&tokens, &closed));
                Ok((vec![prompt(snapshot_at, tokens.into_iter().map(Input::Token).collect())], format))
            }
            Self::Prompts(texts) => {
                let inputs = |text| Ok(prompt_tokens(text, tokenizer)?.into_iter().map(Input::Token).collect());
                plain(texts.iter().map(inputs).collect::<Result<_>>().map_err(|error| error.at("prompt"))?)
            }
            Self::Inputs(inputs) => plain(vec![inputs]),
        }
    }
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

//! A request whose prompts are tokens, and how it is turned into choices.

use super::choice::{Choice, ChoiceSettings, Prompt};
use super::event::RequestId;
use super::reasoning::ReasoningSuppressor;
use super::reply_processor::ReplyProcessor;
use crate::models::Model;
use crate::sampling::{Chain, Healing};
use serde::Deserialize;
use std::rc::Rc;
use weft_chat::{ReplyFormat, ReplySpec, Unenforced};
use weft_core::error::Result;
use weft_core::heap;
use weft_core::pause::pause;

/// What a waiting choice takes, apart from its prompt.
const HEAP_PER_CHOICE: u64 = 4096;

#[derive(Deserialize)]
pub struct GenerationSettings {
    stop: Vec<String>,
    choice: ChoiceSettings,
    /// With token healing: the tokens that have been taken from the end of each prompt.
    #[serde(default)]
    healed: Vec<Vec<u32>>,
}

pub struct GenerationRequest {
    /// Each is shorter than the context.
    pub prompts: Vec<Prompt>,
    pub reply: ReplySpec,
    pub chain: Chain,
    pub settings: GenerationSettings,
}

impl GenerationRequest {
    /// Returns the `n` choices of one prompt after the other, and what their calls of tools are not held to.
    pub(super) async fn into_choices<B>(
        self,
        id: RequestId,
        model: &Model<B>,
        context_size: usize,
    ) -> Result<(Vec<Choice>, Vec<Unenforced>)> {
        let Self { prompts, reply, chain, settings: GenerationSettings { stop, choice: settings, healed } } = self;
        let (forbids_reasoning, format) =
            (reply.forbids_reasoning, ReplyFormat::new(&model.grammar_compiler, reply).await?);
        heap::require(HEAP_PER_CHOICE * (prompts.len() * settings.n) as u64, "the request")?;
        let suppressor = forbids_reasoning.then(|| ReasoningSuppressor::new(&format, &model.tokenizer));
        let (stops, mut choices) = (Rc::<[String]>::from(stop), Vec::new());
        let limit = context_size.min(model.plan.positions.map_or(usize::MAX, |positions| positions as usize));
        for (index, prompt) in prompts.iter().enumerate() {
            let (mut chain, start, mut repeated) = (chain.clone(), prompt.inputs.len() as u32, 0);
            if let Some(grammar) = format.grammar() {
                chain = chain.constrained(grammar, start);
            }
            if let Some(tokens) = healed.get(index).filter(|tokens| !tokens.is_empty()) {
                pause().await;
                heap::require((tokens.len() * model.plan.vocab_size) as u64, "the request")?;
                let healing = Healing::new(&model.tokenizer, start, tokens);
                (repeated, chain) = (healing.bytes, chain.healed(healing));
            }
            let chain = Rc::new(chain);
            // A prompt past this length takes LongRoPE's long factors.
            let is_long = model.plan.long_above.is_some_and(|limit| prompt.inputs.len() > limit);
            for _ in 0..settings.n {
                let processor = ReplyProcessor::new(format.clone(), stops.clone(), suppressor.clone(), repeated);
                choices.push(Choice::new(
                    (id, choices.len()),
                    (prompt, is_long),
                    chain.clone(),
                    processor,
                    settings,
                    limit,
                ));
            }
        }
        Ok((choices, format.unenforced()))
    }
}

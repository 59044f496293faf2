//! Turns a reply's tokens into its reasoning, content and tool calls, and watches for stop strings.

use super::event::{CallDelta, ReplyDelta};
use super::reasoning::ReasoningSuppressor;
use super::stop_strings::StopStrings;
use std::rc::Rc;
use weft_chat::{ReplyFormat, ReplyParser, ReplyPart};
use weft_tokenizer::Tokenizer;

pub struct ReplyProcessor {
    format: ReplyFormat,
    parser: ReplyParser,
    /// Stop strings apply only to the content, so they cannot cut reasoning or a tool call short.
    stops: StopStrings,
    /// Only a request that forbids reasoning has one.
    suppressor: Option<ReasoningSuppressor>,
    /// How many tool calls have begun.
    calls: usize,
    /// How many of the next bytes only repeat what token healing has taken from the prompt.
    repeated: usize,
}

impl ReplyProcessor {
    pub fn new(
        format: ReplyFormat,
        stops: Rc<[String]>,
        suppressor: Option<ReasoningSuppressor>,
        repeated: usize,
    ) -> Self {
        Self { parser: format.parser(), format, stops: StopStrings::new(stops), suppressor, calls: 0, repeated }
    }

    /// The token that must come next, in place of the one that is drawn.
    pub fn take_forced(&mut self) -> Option<u32> {
        self.suppressor.as_mut()?.take_forced()
    }

    /// The stop string that has ended the reply.
    pub fn stop(&self) -> Option<&str> {
        self.stops.found()
    }

    pub fn is_reasoning(&self) -> bool {
        self.parser.is_reasoning()
    }

    pub fn has_calls(&self) -> bool {
        self.calls > 0
    }

    /// Returns what the next token adds to the reply.
    pub fn read(&mut self, tokenizer: &Tokenizer, token: u32) -> ReplyDelta {
        if tokenizer.is_control(token)
            && let Some(index) = self.stops.position(tokenizer.piece(token, true))
        {
            let rest = self.finish();
            self.stops.stop(index);
            return rest;
        }
        let whole = self.format.piece(tokenizer, token);
        let piece = whole.get(self.repeated..).unwrap_or_default();
        self.repeated = self.repeated.saturating_sub(whole.len());
        self.suppressor.iter_mut().for_each(|suppressor| suppressor.read(piece));
        let parts = self.parser.push(piece);
        self.collect_delta(parts)
    }

    /// Ends the reply, and returns the text that was withheld in case more would follow.
    pub fn finish(&mut self) -> ReplyDelta {
        if self.stop().is_some() {
            return ReplyDelta::default();
        }
        let parts = self.parser.finish();
        let mut delta = self.collect_delta(parts);
        self.stops.flush(&mut delta.content);
        delta
    }

    fn collect_delta(&mut self, parts: Vec<ReplyPart>) -> ReplyDelta {
        let mut delta = ReplyDelta::default();
        for part in parts {
            match part {
                _ if self.stop().is_some() => break,
                // The token that opened a forbidden block may also have held the start of its text.
                ReplyPart::Reasoning(_) if self.suppressor.is_some() => {}
                ReplyPart::Reasoning(text) => delta.reasoning.push_str(&text),
                ReplyPart::Content(text) => self.stops.push(&text, &mut delta.content),
                ReplyPart::Call { name } => {
                    self.stops.flush(&mut delta.content);
                    delta.calls.push(CallDelta { index: self.calls, name: Some(name), arguments: String::new() });
                    self.calls += 1;
                }
                ReplyPart::Arguments(arguments) => match delta.calls.last_mut() {
                    Some(call) => call.arguments.push_str(&arguments),
                    None => delta.calls.push(CallDelta { index: self.calls - 1, name: None, arguments }),
                },
            }
        }
        delta
    }
}

//! From a reply's tokens to its reasoning, content and tool calls.

use super::event::{CallDelta, Delta};
use super::stops::Stops;
use crate::text::{ReplyFormat, ReplyParser, ReplyPart, Tokenizer};
use std::rc::Rc;

pub struct Reader {
    format: ReplyFormat,
    parser: ReplyParser,
    /// These see only the content, so they cannot cut reasoning or a call.
    stops: Stops,
    calls: usize,
}

impl Reader {
    pub fn new(format: ReplyFormat, stops: Rc<[String]>) -> Self {
        Self { parser: format.parser(), format, stops: Stops::new(stops), calls: 0 }
    }

    pub fn has_stopped(&self) -> bool {
        self.stops.is_met()
    }

    pub fn has_calls(&self) -> bool {
        self.calls > 0
    }

    pub fn read(&mut self, tokenizer: &Tokenizer, token: u32) -> Delta {
        if tokenizer.is_control(token) && self.stops.contains(tokenizer.piece(token, true)) {
            let rest = self.finish();
            self.stops.meet();
            return rest;
        }
        let parts = self.parser.push(self.format.piece(tokenizer, token));
        self.gather(parts)
    }

    /// What was held back in case more would follow.
    pub fn finish(&mut self) -> Delta {
        if self.has_stopped() {
            return Delta::default();
        }
        let parts = self.parser.finish();
        let mut delta = self.gather(parts);
        self.stops.flush(&mut delta.content);
        delta
    }

    fn gather(&mut self, parts: Vec<ReplyPart>) -> Delta {
        let mut delta = Delta::default();
        for part in parts {
            match part {
                _ if self.has_stopped() => break,
                ReplyPart::Reasoning(text) => delta.reasoning.push_str(&text),
                ReplyPart::Content(text) => self.stops.pass(&text, &mut delta.content),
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

//! Takes a reply apart as it arrives. However its bytes are cut, the parts add up to the same.

use super::arguments::ArgumentsParser;
use super::pending::PendingText;
use super::structure::{ReplyStructure, ToolCalls};
use super::tools::ToolChoice;
use crate::tool_formats::is_in_name;
use std::rc::Rc;
use weft_grammar::JsonExtractor;

const PADDING: [char; 4] = [' ', '\t', '\r', '\n'];

/// A part of a reply. Its text is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplyPart {
    Reasoning(String),
    Content(String),
    /// Opens the next call.
    Call {
        name: String,
    },
    /// More of the open call's JSON.
    Arguments(String),
}

#[derive(Clone)]
pub struct ReplyParser {
    structure: Rc<ReplyStructure>,
    state: ParserState,
    pending: PendingText,
    parts: Vec<ReplyPart>,
}

#[derive(Clone)]
enum ParserState {
    /// Before the space that a SentencePiece tokenizer may have put first.
    BeforeSpace,
    Start,
    ReasoningStart,
    Reasoning,
    AfterReasoning,
    AnswerStart,
    Content,
    BeforeName,
    Name,
    Arguments(ArgumentsParser),
}

impl ReplyParser {
    pub(super) fn new(structure: Rc<ReplyStructure>) -> Self {
        Self { structure, state: ParserState::BeforeSpace, pending: PendingText::default(), parts: Vec::new() }
    }

    /// Takes the reply's next bytes, and returns the parts that are certain by now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<ReplyPart> {
        self.pending.push(bytes);
        loop {
            let is_at_reasoning =
                self.is_reasoning() || matches!(self.state, ParserState::Start | ParserState::AfterReasoning);
            let (parts, len) = (self.parts.len(), self.pending.text().len());
            let next = self.advance();
            if is_at_reasoning && self.structure.has_raw_reasoning {
                let taken = self.pending.taken(len - self.pending.text().len());
                self.parts.splice(parts.., (!taken.is_empty()).then(|| ReplyPart::Reasoning(taken.into())));
            }
            let Some(state) = next else { return std::mem::take(&mut self.parts) };
            self.state = state;
        }
    }

    /// Whether the reply is between the markers of its reasoning.
    pub fn is_reasoning(&self) -> bool {
        matches!(self.state, ParserState::ReasoningStart | ParserState::Reasoning)
    }

    /// Ends the reply, and releases the text that was held back in case it began a marker. The arguments of an
    /// unfinished call stay unfinished.
    pub fn finish(&mut self) -> Vec<ReplyPart> {
        self.pending.is_finished = true;
        self.push(&[])
    }

    /// Returns the next state, or `None` if more text is needed.
    fn advance(&mut self) -> Option<ParserState> {
        let structure = self.structure.clone();
        let markers = structure.reasoning.map(|reasoning| reasoning.markers());
        let calls = structure.calls.as_ref().filter(|calls| calls.choice != ToolChoice::None);
        let spaces = self.pending.text().len() - self.pending.text().trim_start_matches(PADDING).len();
        let padding = if structure.is_exact { 0 } else { spaces };
        match &mut self.state {
            ParserState::BeforeSpace if structure.drops_space => {
                self.pending.accept(0, &[" "]).map(|_| ParserState::Start)
            }
            ParserState::BeforeSpace => Some(ParserState::Start),
            ParserState::Start if structure.reasoning.is_some_and(|reasoning| reasoning.is_open) => {
                Some(ParserState::ReasoningStart)
            }
            ParserState::Start => match markers {
                Some(markers) if self.pending.accept(padding, &[markers.open])? => Some(ParserState::ReasoningStart),
                _ => Some(ParserState::AnswerStart),
            },
            ParserState::ReasoningStart => self.skip(spaces).then_some(ParserState::Reasoning),
            ParserState::Reasoning => {
                let interruptions = calls.iter().flat_map(|calls| &calls.interruptions).map(String::as_str);
                let ends = Vec::from_iter(interruptions.chain([markers?.close]));
                if self.text_before(&ends, ReplyPart::Reasoning)? != markers?.close {
                    return Some(ParserState::BeforeName);
                }
                self.pending.through(markers?.close).map(|_| ParserState::AfterReasoning)
            }
            ParserState::AfterReasoning if structure.is_exact => {
                self.pending.accept(0, &[markers?.gap]).map(|_| ParserState::AnswerStart)
            }
            ParserState::AfterReasoning => self.skip(spaces).then_some(ParserState::AnswerStart),
            ParserState::AnswerStart => match calls {
                Some(calls) if self.pending.accept(padding, &calls.openers)? => Some(ParserState::BeforeName),
                // The reply was cut within the opener.
                Some(calls) if calls.are_forced() => None,
                _ => Some(ParserState::Content),
            },
            ParserState::Content => match calls.filter(|calls| !calls.opens_only_answers) {
                Some(calls) => {
                    let opener = self.text_before(&calls.openers, ReplyPart::Content)?;
                    self.pending.through(opener).map(|_| ParserState::BeforeName)
                }
                None => {
                    self.emit(self.pending.text().len(), ReplyPart::Content);
                    None
                }
            },
            ParserState::BeforeName => self.pending.through(calls?.format.before_name).map(|_| ParserState::Name),
            ParserState::Name => self.name(calls?),
            ParserState::Arguments(arguments) => {
                let mut json = String::new();
                let is_done = arguments.read(&mut self.pending, &mut json);
                self.parts.extend((!json.is_empty()).then_some(ReplyPart::Arguments(json)));
                is_done.then_some(ParserState::BeforeName)
            }
        }
    }

    /// Drops `len` bytes, and tells whether any text is left.
    fn skip(&mut self, len: usize) -> bool {
        self.pending.take(len);
        !self.pending.text().is_empty()
    }

    fn emit(&mut self, len: usize, part: fn(String) -> ReplyPart) {
        self.parts.extend((len > 0).then(|| part(self.pending.take(len).into())));
    }

    /// Emits the text up to the first of some markers, without the whitespace before that. Returns the marker once it has
    /// come.
    fn text_before<'m>(&mut self, markers: &[&'m str], part: fn(String) -> ReplyPart) -> Option<&'m str> {
        let ((len, is_found), marker) = markers
            .iter()
            .map(|&marker| (self.pending.before(marker), marker))
            .min_by_key(|&((len, is_found), _)| (len, !is_found))?;
        let trimmed = self.pending.text()[..len].trim_end_matches(PADDING).len();
        self.emit(if self.pending.is_finished && !is_found { len } else { trimmed }, part);
        is_found.then_some(marker)
    }

    fn name(&mut self, calls: &ToolCalls) -> Option<ParserState> {
        let head = self.pending.through(calls.format.after_name)?;
        let name = head.rsplit(|c| !is_in_name(c)).next().unwrap_or_default();
        let schema = calls.tools.iter().find(|tool| tool.name == name).map(|tool| tool.parameters.clone());
        self.parts.push(ReplyPart::Call { name: name.into() });
        let mut json = String::new();
        let arguments = ArgumentsParser::new(calls.format.notation, schema, &mut json);
        self.parts.extend((!json.is_empty()).then_some(ReplyPart::Arguments(json)));
        Some(ParserState::Arguments(arguments))
    }
}

impl JsonExtractor for ReplyParser {
    fn json(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut json = Vec::new();
        for part in self.push(bytes) {
            match part {
                ReplyPart::Arguments(text) => json.extend(text.bytes()),
                ReplyPart::Content(text) if self.structure.is_content_json => json.extend(text.bytes()),
                _ => {}
            }
        }
        json
    }

    fn fork(&self) -> Box<dyn JsonExtractor> {
        Box::new(self.clone())
    }
}

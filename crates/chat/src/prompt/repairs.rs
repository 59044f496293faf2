//! The ways to adapt a conversation to a template that fails on it, or has no place for some part of it.

use super::loss::FieldKind;
use crate::tool_formats::TemplateTools;

/// `variables.rs` makes the first four, and `rearranging.rs` the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    /// A content of null stays null, and does not become an empty string.
    KeepNull,
    /// A content in parts stays a list, and is not joined.
    KeepParts,
    /// A picture's placeholder is written into the content, for a template that has no place for it.
    WritePictures,
    /// A call's arguments stay a string of JSON, as OpenAI sends them.
    KeepArguments,
    /// Arguments that were cut short are closed, so that they can become an object.
    CloseArguments,
    /// Each content becomes a list of parts.
    WrapParts,
    /// A tool gets the fields that OpenAI lets it leave out, and no tools become an empty list.
    FillTools,
    /// The definitions in a tool's schema take the place of the references to them.
    InlineDefinitions,
    /// The ids of calls get nine letters and digits, as Mistral's templates demand.
    ShortenIds,
    /// A speaker's name goes before the content.
    WriteNames,
    /// The system message lists the tools, and shows how to call them.
    DescribeTools,
    /// Tool calls go into the content, as the model wrote them.
    WriteCalls,
    /// Tool results become a user's message.
    QuoteResults,
    /// The text beside tool calls becomes a message of its own.
    SplitCalls,
    /// All system messages become one, at the start.
    MergeSystem,
    /// The one system message goes before the text of the first user message.
    FoldSystem,
    /// The user and the assistant take turns, and the user begins.
    Alternate,
}

impl Repair {
    /// What to try, the mildest first, after the template has lost a kind of field or, with `None`, has failed.
    pub fn candidates(lost: Option<FieldKind>) -> &'static [Self] {
        use Repair::*;
        match lost {
            Some(FieldKind::System) => &[MergeSystem, FoldSystem, WrapParts],
            Some(FieldKind::TextBesideCalls) => &[SplitCalls, WriteCalls, WrapParts],
            Some(FieldKind::Call) => &[CloseArguments, WriteCalls],
            Some(FieldKind::Result) => &[QuoteResults, WrapParts],
            Some(FieldKind::Name) => &[WriteNames],
            Some(FieldKind::Tool) => &[DescribeTools, FoldSystem, WrapParts],
            Some(FieldKind::Text) => &[WrapParts],
            Some(FieldKind::Other) => &[],
            None => &[
                MergeSystem,
                ShortenIds,
                FillTools,
                CloseArguments,
                Alternate,
                KeepArguments,
                FoldSystem,
                WriteCalls,
                QuoteResults,
                DescribeTools,
                WrapParts,
            ],
        }
    }
}

/// The repairs that are in force. By default the messages stay as they are.
#[derive(Clone, Copy, Default)]
pub struct Repairs(u32);

impl Repairs {
    pub fn has(self, repair: Repair) -> bool {
        self.0 & 1 << repair as u32 != 0
    }

    /// Adds a repair, and those that go with it. The plain format is only of use with all of its parts.
    pub fn with(self, repair: Repair, tools: TemplateTools) -> Self {
        let more = Self(self.0 | 1 << repair as u32);
        match repair {
            Repair::DescribeTools if !tools.is_native => more.with(Repair::WriteCalls, tools),
            Repair::WriteCalls if !tools.is_native => more.with(Repair::QuoteResults, tools),
            Repair::WrapParts => more.with(Repair::KeepParts, tools),
            _ => more,
        }
    }
}

//! The grammar of a whole reply.

use super::options::ToolChoice;
use super::{Calls, Reasoning, Shape, values};
use crate::error::Result;
use crate::text::grammar::{Language, Lark, literal};

const ANY_TEXT: &str = "/(?s:.*)/";
/// What the parser passes over before a marker that must come first.
const PADDING: &str = r"/[ \t\r\n]*/";

/// With its start. `None` where any text will do.
pub fn of(shape: &Shape, language: Option<Language<'_>>) -> Result<Option<(Lark, String)>> {
    let mut lark = Lark::default();
    let content = language.map(|language| language.add_to(&mut lark)).transpose()?;
    let answer = match (&shape.calls, content) {
        (None, None) => return Ok(None),
        (Some(calls), _) if calls.are_forced() => format!("{} {}", openers(calls), after_opener(&mut lark, calls)?),
        (Some(calls), Some(content)) if calls.choice == ToolChoice::Auto => {
            format!("{content} | {} {}", openers(calls), after_opener(&mut lark, calls)?)
        }
        (_, Some(content)) => content,
        (Some(calls), None) => free_answer(&mut lark, calls, shape.reasoning)?,
    };
    let Some(Reasoning { markers, is_open }) = shape.reasoning else { return Ok(Some((lark, answer))) };

    let (padding, gap) = if shape.is_exact { ("", markers.gap) } else { (PADDING, "") };
    let open = if is_open { String::new() } else { format!("{padding} {}", literal(markers.open)) };
    let text = lark.text_without(&[markers.close])?;
    let thought = lark.terminal(&format!("{open} {text} {}", literal(&[markers.close, gap].concat())))?;
    Ok(Some((lark, format!("{thought}{} ({answer})", if is_open { "" } else { "?" }))))
}

fn openers(calls: &Calls) -> String {
    format!("({})", Vec::from_iter(calls.openers.iter().copied().map(literal)).join(" | "))
}

/// Text that is free until a call begins.
fn free_answer(lark: &mut Lark, calls: &Calls, reasoning: Option<Reasoning>) -> Result<String> {
    let openers = openers(calls);
    // A marker has no place in the text, where it would show if it is a control token.
    let mut text = lark.text_without(calls.dialect.tokens)?;
    let mut starts = Vec::from_iter(calls.opens_only_answers.then(|| openers.clone()));
    starts.extend(reasoning.filter(|reasoning| !reasoning.is_open).map(|reasoning| literal(reasoning.markers.open)));
    if !starts.is_empty() {
        text = lark.terminal(&format!("{text} & ~({PADDING} ({}) {ANY_TEXT})", starts.join(" | ")))?;
    }
    if calls.choice == ToolChoice::None {
        return Ok(text);
    }
    let lead = lark.terminal(&format!("{} {openers}", if calls.opens_only_answers { PADDING } else { &text }))?;
    Ok(format!("{text} | {lead} {}", after_opener(lark, calls)?))
}

fn after_opener(lark: &mut Lark, calls: &Calls) -> Result<String> {
    let (dialect, mut options) = (calls.dialect, Vec::new());
    let (tools, is_parallel) = match calls.choice {
        ToolChoice::Named(index) => (&calls.tools[index..=index], false),
        _ => (&calls.tools[..], calls.is_parallel),
    };
    for tool in tools {
        let head = literal(&[dialect.before_name, &tool.name, dialect.after_name].concat());
        options.push(format!("{head} {}", values::arguments(lark, dialect.notation, tool)?));
    }
    let call = lark.rule(&options.join(" | "))?;
    let more = dialect.between.filter(|_| is_parallel).map(|between| format!("({} {call})*", literal(between)));
    Ok(format!("{} {call} {} {}", literal(dialect.first), more.unwrap_or_default(), literal(dialect.last)))
}

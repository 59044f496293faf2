//! The grammar of a whole reply.

use super::spec::Reasoning;
use super::structure::{ReplyStructure, ToolCalls};
use super::tools::ToolChoice;
use weft_core::error::Result;
use weft_grammar::{Escaping, Language, Regex, RuleSet, Symbol, UNBOUNDED};

/// The rules with their start symbol, or `None` where any text will do.
pub async fn rules(structure: &ReplyStructure, language: Option<Language<'_>>) -> Result<Option<(RuleSet, Symbol)>> {
    let (mut rules, mut content, mut from_name) = (RuleSet::default(), None, None);
    if let Some(language) = language {
        content = Some(language.add_to(&mut rules).await.map_err(|error| error.at("response_format"))?);
    }
    let callable = structure.calls.as_ref().filter(|calls| calls.choice != ToolChoice::None);
    if let Some(calls) = callable {
        from_name = Some(calls_from_name(&mut rules, calls).await?);
    }
    let mut answers = Vec::new();
    let lead = match (&structure.calls, content) {
        (None, None) => return Ok(None),
        (Some(calls), _) if calls.are_forced() => Regex::EMPTY_STRING,
        (_, Some(content)) => {
            answers.push(content);
            Regex::EMPTY_STRING
        }
        (Some(calls), None) => {
            let text = free_text(&mut rules, calls, structure.reasoning);
            answers.push(rules.terminal(text));
            if calls.opens_only_answers { padding(&mut rules) } else { text }
        }
    };
    if let Some((calls, from_name)) = callable.zip(from_name) {
        let arena = &mut rules.regexes;
        let opener = arena.any_text_of(&calls.openers);
        let up_to_name = [arena.any_text_of(calls.format.firsts), arena.text(calls.format.before_name)];
        let parts = [rules.terminal_of(&[lead, opener]), rules.terminal_of(&up_to_name), from_name];
        answers.push(rules.sequence(&parts));
    }
    let answer = rules.any_of(&answers);
    let Some(reasoning) = structure.reasoning else { return Ok(Some((rules, answer))) };
    let (markers, is_open) = (reasoning.markers(), reasoning.is_open);

    let (padding, gap) =
        if structure.is_exact { (Regex::EMPTY_STRING, markers.gap) } else { (padding(&mut rules), "") };
    let interruptions = Vec::from_iter(callable.iter().flat_map(|calls| &calls.interruptions).map(String::as_str));
    let arena = &mut rules.regexes;
    let parts =
        [padding, arena.text(markers.open), arena.text_without(&[&interruptions[..], &[markers.close]].concat())];
    let thought = arena.sequence(&parts[if is_open { 2 } else { 0 }..]);
    let (close, interruption) = (arena.text(&[markers.close, gap].concat()), arena.any_text_of(&interruptions));
    let closed = rules.terminal_of(&[thought, close]);
    let closed = rules.repeat(closed, is_open.into(), 1);
    let start = rules.sequence(&[closed, answer]);
    if let Some(from_name) = from_name.filter(|_| !interruptions.is_empty()) {
        let interrupted = rules.terminal_of(&[thought, interruption]);
        rules.define(start, &[interrupted, from_name]);
    }
    Ok(Some((rules, start)))
}

/// The whitespace that the parser skips before a marker that must come first.
fn padding(rules: &mut RuleSet) -> Regex {
    let blank = rules.regexes.byte(b" \t\r\n");
    rules.regexes.repeat(blank, 0, UNBOUNDED)
}

/// Text that begins neither reasoning nor a call.
fn free_text(rules: &mut RuleSet, calls: &ToolCalls, reasoning: Option<Reasoning>) -> Regex {
    let mut starts = if calls.opens_only_answers { calls.openers.clone() } else { Vec::new() };
    starts.extend(reasoning.filter(|reasoning| !reasoning.is_open).map(|reasoning| reasoning.markers().open));
    let (padding, arena) = (padding(rules), &mut rules.regexes);
    let parts = [padding, arena.any_text_of(&starts), arena.any_text(Escaping::Raw)];
    let (unmarked, opened) = (arena.text_without(&calls.reserved), arena.sequence(&parts));
    arena.except(unmarked, opened)
}

/// The calls of a turn, from the first tool's name on.
async fn calls_from_name(rules: &mut RuleSet, calls: &ToolCalls) -> Result<Symbol> {
    let (format, call) = (calls.format, rules.symbol());
    for tool in &calls.tools {
        let parts =
            [rules.literal(&[&tool.name, format.after_name].concat()), tool.add_to(rules, format.notation).await?];
        rules.define(call, &parts);
    }
    let mut parts = vec![call];
    if let Some(between) = format.between.filter(|_| calls.is_parallel) {
        let between = rules.literal(&[between, format.before_name].concat());
        let further = rules.sequence(&[between, call]);
        parts.push(rules.repeat(further, 0, UNBOUNDED));
    }
    parts.push(rules.literal(format.last));
    Ok(rules.sequence(&parts))
}

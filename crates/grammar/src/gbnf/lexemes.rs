//! Chooses the parts of a grammar that llguidance's lexer matches whole.
//!
//! GBNF has no lexer. Single characters as lexemes would keep its meaning, but make every mask slow. So lexemes start as
//! large as they can be, and one is split wherever greed would change the meaning: where it could go on past the end
//! of a lexeme with a byte that can also follow that lexeme.

use super::followers::followers;
use super::syntax::{Node, NodeId};
use crate::limits::{STEP_FUEL, next_step, too_complex};
use llguidance::derivre::raw::RelevanceCache;
use llguidance::derivre::{ExprRef, RegexAst as Ast, RegexBuilder};
use std::ops::RangeInclusive;
use weft_core::error::{Result, ensure};

/// After so many rounds of splitting, or so much work, all that is left is split into characters.
const MAX_ROUNDS: usize = 12;
const FUEL: u64 = 2_000_000;

/// Takes the nodes that could be lexemes, and returns for each node whether it is one. A text that must be split
/// becomes a sequence of its characters.
pub async fn choose(nodes: &mut Vec<Node>, mut is_lexeme: Vec<bool>) -> Result<Vec<bool>> {
    let mut fuel = FUEL;
    for round in 0.. {
        let splittable = |&id: &NodeId| is_lexeme[id] && !is_character(&nodes[id]);
        let greedy = match round < MAX_ROUNDS {
            true => overrunning(nodes, &is_lexeme, &mut fuel).await?,
            false => None,
        };
        let greedy =
            Vec::from_iter(greedy.unwrap_or_else(|| (0..nodes.len()).collect()).into_iter().filter(splittable));
        if greedy.is_empty() {
            break;
        }
        for id in greedy {
            is_lexeme[id] = false;
            if let Node::Text(text) = nodes[id].clone() {
                let first = nodes.len();
                nodes.extend(text.chars().map(|c| Node::Text(c.into())));
                nodes[id] = Node::Sequence((first..nodes.len()).collect());
                is_lexeme.resize(nodes.len(), true);
            }
        }
    }
    Ok(is_lexeme)
}

fn is_character(node: &Node) -> bool {
    matches!(node, Node::Class { .. }) || matches!(node, Node::Text(text) if text.chars().nth(1).is_none())
}

/// The lexemes that could match on past the end of a lexeme, into what follows that. `None` if the fuel does not last.
async fn overrunning(nodes: &[Node], is_lexeme: &[bool], fuel: &mut u64) -> Result<Option<Vec<NodeId>>> {
    next_step(size_of_val(nodes)).await?;
    let mut order = Vec::new();
    children_first(nodes, 0, &mut vec![false; nodes.len()], &mut order);
    let Some(followers) = followers(nodes, is_lexeme, &order) else { return Ok(None) };
    let lexemes = Vec::from_iter(order.iter().copied().filter(|&id| is_lexeme[id] && followers[id].is_some()));

    let (mut builder, mut known) = (RegexBuilder::new(), vec![None; nodes.len()]);
    let (mut regexes, mut endings) = (Vec::new(), Vec::new());
    for &id in &lexemes {
        next_step(builder.exprset().num_bytes()).await?;
        let regex = Ast::ExprRef(regex(nodes, id, &mut builder, &mut known)?);
        let not_empty = Ast::And(vec![regex.clone(), Ast::Not(Ast::EmptyString.into())]);
        endings.push(Ast::Concat(vec![not_empty, Ast::ByteSet(followers[id].unwrap_or_default().0.into())]));
        regexes.push(regex);
    }
    let past_an_end = builder.mk(&Ast::Concat(vec![Ast::Or(endings), Ast::Not(Ast::NoMatch.into())]));
    let past_an_end = Ast::ExprRef(past_an_end.map_err(too_complex)?);
    let overruns = regexes.into_iter().map(|regex| builder.mk(&Ast::And(vec![regex, past_an_end.clone()])));
    let overruns = overruns.collect::<Result<Vec<_>, _>>().map_err(too_complex)?;

    let (mut regexes, mut relevance, mut found) = (builder.into_exprset(), RelevanceCache::new(), Vec::new());
    for (id, overrun) in lexemes.into_iter().zip(overruns).filter(|&(id, _)| !is_character(&nodes[id])) {
        next_step(regexes.num_bytes() + relevance.num_bytes()).await?;
        let (cost_before, step_fuel) = (regexes.cost(), STEP_FUEL.min(*fuel));
        let Ok(is_possible) = relevance.is_non_empty_limited(&mut regexes, overrun, step_fuel) else { return Ok(None) };
        *fuel = fuel.saturating_sub(regexes.cost() - cost_before);
        found.extend(is_possible.then_some(id));
    }
    Ok(Some(found))
}

fn children_first(nodes: &[Node], id: NodeId, seen: &mut [bool], order: &mut Vec<NodeId>) {
    if !std::mem::replace(&mut seen[id], true) {
        nodes[id].children().iter().for_each(|&child| children_first(nodes, child, seen, order));
        order.push(id);
    }
}

/// The expression for a node that leads to no cycle. `known` holds those that have been built, by node.
pub fn regex(nodes: &[Node], id: NodeId, builder: &mut RegexBuilder, known: &mut [Option<ExprRef>]) -> Result<ExprRef> {
    if let Some(regex) = known[id] {
        return Ok(regex);
    }
    let children = nodes[id].children().iter().map(|&child| regex(nodes, child, builder, known).map(Ast::ExprRef));
    let mut children = children.collect::<Result<Vec<_>>>()?;
    ensure!(
        builder.exprset().cost() <= FUEL,
        InvalidArgument,
        "the GBNF grammar is too large with its rules written out"
    );
    let ast = match &nodes[id] {
        Node::Text(text) => Ast::Literal(text.clone()),
        Node::Class { is_negated, ranges } => Ast::Regex(class_regex(*is_negated, ranges)),
        Node::Sequence(_) => Ast::Concat(children),
        Node::Alternatives(_) => Ast::Or(children),
        Node::Repeat(_, min, max) => Ast::Repeat(children.remove(0).into(), *min, max.unwrap_or(u32::MAX)),
    };
    builder.mk(&ast).map_err(too_complex).inspect(|&regex| known[id] = Some(regex))
}

fn class_regex(is_negated: bool, ranges: &[RangeInclusive<char>]) -> String {
    let ranges =
        ranges.iter().map(|range| format!(r"\x{{{:x}}}-\x{{{:x}}}", *range.start() as u32, *range.end() as u32));
    match String::from_iter(ranges) {
        ranges if ranges.is_empty() => "(?s:.)".into(),
        ranges => format!("[{}{ranges}]", if is_negated { "^" } else { "" }),
    }
}

//! GBNF, llama.cpp's notation for grammars: checks a grammar's size, and writes it as rules.

mod followers;
mod lexemes;
mod syntax;
mod tail_recursion;

use crate::limits::{MAX_SEQUENCE_ITEMS, check_size, next_step, require_step};
use crate::regex::{Regex, UNBOUNDED};
use crate::rules::{RuleSet, Symbol};
use syntax::{MAX_DEPTH, Node, NodeId};
use weft_core::error::{Result, ensure};

/// Each character may become a node, and that node a symbol.
const HEAP_PER_BYTE: usize = 64;

/// Adds the grammar's rules, and returns the symbol for its rule `root`.
pub async fn add_to(rules: &mut RuleSet, source: &str) -> Result<Symbol> {
    check_size("the GBNF grammar", source.len())?;
    require_step(HEAP_PER_BYTE * source.len())?;
    let mut nodes = syntax::parse(source)?;
    rules.regexes.has_bare_patterns = true;
    let visits = visit_all(&nodes)?;
    next_step(HEAP_PER_BYTE * nodes.len()).await?;
    tail_recursion::remove(&mut nodes, (0..visits.len()).filter(|&id| matches!(visits[id], Visit::LeadsToCycle)));
    let is_regular = visit_all(&nodes)?.into_iter().map(|visit| matches!(visit, Visit::Regular { .. })).collect();
    let is_lexeme = lexemes::choose(&mut nodes, is_regular).await?;
    next_step(HEAP_PER_BYTE * nodes.len()).await?;
    GbnfWriter {
        rules,
        symbols: vec![None; nodes.len()],
        known_regexes: vec![None; nodes.len()],
        nodes: &nodes,
        is_lexeme,
        options: 0,
    }
    .symbol(0)
}

/// What the search for cycles knows of a node. One that leads to no cycle is regular, so it can be a lexeme.
#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    /// A node has this while it is being visited too: whatever meets it then has found a cycle.
    LeadsToCycle,
    Regular {
        height: usize,
        /// The length of its longest sequence, with the rules in that written out.
        parts: usize,
    },
}

fn visit_all(nodes: &[Node]) -> Result<Vec<Visit>> {
    let mut visits = vec![Visit::NotYet; nodes.len()];
    visit(nodes, 0, 1, &mut visits)?;
    Ok(visits)
}

fn visit(nodes: &[Node], id: NodeId, depth: usize, visits: &mut [Visit]) -> Result<Visit> {
    let height = if let Visit::Regular { height, .. } = visits[id] { height } else { 0 };
    ensure!(depth + height <= MAX_DEPTH, InvalidArgument, "the GBNF grammar is nested more than {MAX_DEPTH} deep");
    if let Visit::NotYet = visits[id] {
        visits[id] = Visit::LeadsToCycle;
        if let Node::Sequence(children) = &nodes[id] {
            check_sequence(children.len())?;
        }
        let mut result = Visit::Regular { height: 0, parts: usize::from(nodes[id].children().is_empty()) };
        for &child in nodes[id].children() {
            result = match (result, visit(nodes, child, depth + 1, visits)?) {
                (Visit::Regular { height, parts }, Visit::Regular { height: below, parts: more }) => {
                    let parts = if let Node::Sequence(_) = nodes[id] { parts + more } else { parts.max(more) };
                    check_sequence(parts)?;
                    Visit::Regular { height: height.max(below + 1), parts }
                }
                _ => Visit::LeadsToCycle,
            };
        }
        visits[id] = result;
    }
    Ok(visits[id])
}

fn check_sequence(parts: usize) -> Result<()> {
    ensure!(
        parts <= MAX_SEQUENCE_ITEMS,
        InvalidArgument,
        "the GBNF grammar has over {MAX_SEQUENCE_ITEMS} parts in a row"
    );
    Ok(())
}

struct GbnfWriter<'a> {
    rules: &'a mut RuleSet,
    nodes: &'a [Node],
    is_lexeme: Vec<bool>,
    symbols: Vec<Option<Symbol>>,
    known_regexes: Vec<Option<Regex>>,
    /// The options of all rules so far. Rules may begin with one another, so the parser may have to list them all at once.
    options: usize,
}

impl GbnfWriter<'_> {
    fn symbol(&mut self, id: NodeId) -> Result<Symbol> {
        if let Some(symbol) = self.symbols[id] {
            return Ok(symbol);
        }
        self.rules.check_size()?;
        let nodes = self.nodes;
        if self.is_lexeme[id] {
            let regex = lexemes::regex(nodes, id, &mut self.rules.regexes.builder, &mut self.known_regexes)?;
            return Ok(self.rules.terminal(regex));
        }
        let symbol = *self.symbols[id].insert(self.rules.symbol());
        let children = nodes[id].children().iter().map(|&child| self.symbol(child)).collect::<Result<Vec<_>>>()?;
        match nodes[id] {
            Node::Alternatives(_) => {
                self.options += children.len();
                self.rules.note_options(self.options);
                children.iter().for_each(|&child| self.rules.define(symbol, &[child]));
            }
            Node::Repeat(_, min, max) => {
                let repeated = self.rules.repeat(children[0], min, max.unwrap_or(UNBOUNDED));
                self.rules.define(symbol, &[repeated]);
            }
            _ => self.rules.define(symbol, &children),
        }
        Ok(symbol)
    }
}

//! Turns right recursion into left recursion. An Earley parser takes the same time for each round of the latter, but keeps
//! an item for every round of the former.
//!
//! A rule `a ::= step a | end` becomes `a ::= steps end`, with `steps ::= steps step | ""`.

use super::syntax::{Node, NodeId};

/// The search is only worth so many visits and levels. Whatever it does not reach stays as it is.
const MAX_VISITS: usize = 50_000;
const MAX_DEPTH: usize = 24;

/// A node, restated as `step rule | end`. Either option may be missing.
#[derive(Clone, Copy)]
struct Split {
    step: Option<NodeId>,
    end: Option<NodeId>,
}

/// Rewrites those of the `candidates` that can end in themselves.
pub fn remove(nodes: &mut Vec<Node>, candidates: impl Iterator<Item = NodeId>) {
    let mut rewriter = Rewriter { nodes, rule: 0, known: Vec::new(), visits: 0 };
    for rule in candidates {
        rewriter.rule = rule;
        rewriter.known.resize(rewriter.nodes.len(), None);
        let Split { step: Some(step), end: Some(end) } = rewriter.split_children(rule, 0) else { continue };
        let (empty, steps) = (rewriter.empty(), rewriter.empty());
        let more = rewriter.add(Node::Sequence(vec![steps, step]));
        rewriter.nodes[steps] = Node::Alternatives(vec![more, empty]);
        rewriter.nodes[rule] = Node::Sequence(vec![steps, end]);
    }
}

struct Rewriter<'a> {
    nodes: &'a mut Vec<Node>,
    rule: NodeId,
    /// Each node's last split, and the rule that it was for.
    known: Vec<Option<(NodeId, Split)>>,
    visits: usize,
}

impl Rewriter<'_> {
    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn empty(&mut self) -> NodeId {
        self.add(Node::Sequence(Vec::new()))
    }

    fn any_of(&mut self, options: Vec<NodeId>) -> Option<NodeId> {
        if options.len() > 1 { Some(self.add(Node::Alternatives(options))) } else { options.first().copied() }
    }

    fn split(&mut self, id: NodeId, depth: usize) -> Split {
        if id == self.rule {
            return Split { step: Some(self.empty()), end: None };
        }
        if let Some((_, split)) = self.known[id].filter(|&(rule, _)| rule == self.rule) {
            return split;
        }
        // A node is always its own end, which serves for a cycle that does not pass through the rule.
        self.known[id] = Some((self.rule, Split { step: None, end: Some(id) }));
        let split = self.split_children(id, depth + 1);
        self.known[id] = Some((self.rule, split));
        split
    }

    fn split_children(&mut self, id: NodeId, depth: usize) -> Split {
        let whole = Split { step: None, end: Some(id) };
        self.visits += self.nodes[id].children().len();
        if depth > MAX_DEPTH || self.visits > MAX_VISITS {
            return whole;
        }
        let children = self.nodes[id].children().to_vec();
        let (before, is_optional) = match self.nodes[id] {
            Node::Sequence(_) => (children.len().saturating_sub(1), false),
            Node::Alternatives(_) => (0, false),
            Node::Repeat(_, min @ (0 | 1), Some(1)) => (0, min == 0),
            _ => return whole,
        };
        let (mut steps, mut ends) = (Vec::new(), Vec::new());
        for &last in &children[before..] {
            let Split { step, end } = self.split(last, depth);
            steps.extend(step);
            ends.extend(end);
        }
        if steps.is_empty() {
            return whole;
        }
        ends.extend(is_optional.then(|| self.empty()));
        let [step, end] = [steps, ends].map(|options| {
            let last = self.any_of(options)?;
            Some(if before == 0 { last } else { self.add(Node::Sequence([&children[..before], &[last]].concat())) })
        });
        Split { step, end }
    }
}

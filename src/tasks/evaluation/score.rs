//! The log-probabilities of several continuations of a prompt. The context stays, so the next prompt is only decoded from
//! where it differs, and short calls that wait together share batches.

use super::branches::{Branch, Tree};
use super::workspace::{BATCH_ENTRIES, HEAP_PER_TOKEN, KEPT_PROMPTS, Scoring, TokenScore, Workspace};
use crate::context::{ContextOptions, MAX_CONTEXT_SIZE, MAX_SEQUENCES};
use crate::models::Model;
use crate::tasks::TokenLists;
use crate::tasks::progress::ReportProgress;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::Result;
use weft_core::heap;

/// How many prompts or continuations share a batch, unless `sequences` says otherwise.
const DEFAULT_PARALLEL: usize = 16;
/// The same for a model that has a recurrent state for each, which takes megabytes.
const RECURRENT_PARALLEL: usize = 4;
/// A context only takes memory for the cells that it uses. With room to spare, a longer prompt seldom needs a new one.
const MIN_CONTEXT_SIZE: usize = 4096;

pub struct Scorer<B: Backend> {
    model: Rc<Model<B>>,
    workspace: Option<Box<Workspace<B>>>,
}

impl<B: Backend> Scorer<B> {
    pub fn new(model: Rc<Model<B>>) -> Self {
        Self { model, workspace: None }
    }

    /// Scores the first of the `calls`, and those after it that fit into its batches. Each call is a list with its
    /// prompt, whose number says how many lists of continuations follow. At least one of those has a token.
    ///
    /// Returns the scores of one continuation after the other. Progress is only reported for a call that runs alone.
    pub async fn score(
        &mut self,
        calls: &TokenLists,
        options: ContextOptions,
        report: ReportProgress<'_>,
    ) -> Result<Box<[TokenScore]>> {
        let model = self.model.clone();
        let plan = &model.plan;
        heap::require(HEAP_PER_TOKEN * calls.0.len() as u64, "the texts")?;
        let mut waiting = Tree::all_of(calls, plan.can_rewind());
        let mut trees = Vec::from_iter(waiting.next());
        let workspace = self.workspace_for(&trees[0], options)?;

        let mut entries = workspace.new_entries(&trees[0]);
        for tree in waiting.take(workspace.parallel - 1) {
            entries += workspace.new_entries(&tree);
            if entries > BATCH_ENTRIES || trees.iter().any(|earlier| workspace.could_reuse(earlier, &tree)) {
                break;
            }
            trees.push(tree);
        }

        // LongRoPE rotates the prompt differently in a long text and in a short one, so each group decodes it for itself.
        let groups = [false, true].map(|is_long| {
            let limit = plan.long_above.unwrap_or(usize::MAX);
            let is_wanted = |branch: &Branch| (branch.text_length() > limit) == is_long;
            Vec::from_iter(trees.iter().filter_map(|tree| tree.with_branches(is_wanted)))
        });
        let total = groups.iter().flatten().map(|tree| tree.entries() as u64).sum();
        let count = trees.iter().map(Tree::scored_tokens).sum();
        let mut scoring = Scoring::new(count, total, if trees.len() == 1 { report } else { &|_, _| () })?;
        for trees in groups.iter().filter(|trees| !trees.is_empty()) {
            if let Err(error) = workspace.read(trees, &mut scoring).await {
                // The call may have failed for lack of memory, so all is given back.
                self.workspace = None;
                return Err(error);
            }
        }
        Ok(scoring.scores)
    }

    /// Without a `context_size`, the context is sized to fit.
    fn workspace_for(&mut self, tree: &Tree, options: ContextOptions) -> Result<&mut Workspace<B>> {
        let longest = tree.branches.iter().map(Branch::entries).max().unwrap_or(0);
        let needed = (tree.prompt.len() + longest + BATCH_ENTRIES).min(MAX_CONTEXT_SIZE);
        let size = options.context_size.unwrap_or(needed.next_power_of_two().max(MIN_CONTEXT_SIZE));
        let kept = self.workspace.take().filter(|workspace| workspace.capacity() >= size);
        let default = if self.model.plan.can_rewind() { DEFAULT_PARALLEL } else { RECURRENT_PARALLEL };
        let parallel = options.sequences.unwrap_or(default).clamp(1, (MAX_SEQUENCES - KEPT_PROMPTS) / 2);
        let options = ContextOptions { context_size: Some(size), ..options };
        Ok(self.workspace.insert(kept.map_or_else(|| Workspace::new(self.model.clone(), parallel, options), Ok)?))
    }
}

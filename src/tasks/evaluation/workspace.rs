//! The context on which scores are computed. A prompt is decoded once, and each continuation goes on in a copy of it.

use super::branches::Tree;
use crate::batch::{Batch, Entry, Output, Request};
use crate::context::{Context, ContextOptions};
use crate::models::Model;
use crate::tasks::prefix_cache::{MIN_SHARED_TOKENS, Prefix, PrefixCache, PrefixMatch};
use crate::tasks::progress::{ProgressSink, ReportProgress};
use crate::tasks::text::common_prefix_length;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::{Code, Result};
use weft_core::{Input, heap};

/// A batch of this many entries runs at full speed, so no more join it.
pub const BATCH_ENTRIES: usize = 256;
/// How many prompts are kept for later calls.
pub const KEPT_PROMPTS: usize = 4;
/// The most heap that a call takes for each token of its texts, apart from its context and its batch.
pub const HEAP_PER_TOKEN: u64 = 192;

/// A token's log-probability, and 1 if it was the likeliest token for its place, or else 0.
pub type TokenScore = [f32; 2];

/// The work of the calls that run together, and their results.
pub struct Scoring<'a> {
    pub scores: Box<[TokenScore]>,
    batch: Batch,
    /// For each log-probability that the batch asks for: its place in `scores`, and its token.
    targets: Vec<(usize, u32)>,
    report: ReportProgress<'a>,
    done: u64,
    total: u64,
}

impl<'a> Scoring<'a> {
    /// `total` is the number of entries, if no prompt is kept.
    pub fn new(tokens: usize, total: u64, report: ReportProgress<'a>) -> Result<Self> {
        let (targets, scores) = (Vec::with_capacity(tokens), heap::zeroed(tokens as u64, "the scores")?);
        Ok(Self { scores, batch: Batch::default(), targets, report, done: 0, total })
    }

    /// Adds an entry that scores these tokens, each for its place in `scores`.
    fn push(&mut self, input: Input, sequence: usize, targets: &[(usize, u32)]) -> Result<()> {
        self.batch.reserve(1, 1 + targets.len())?;
        let likeliest = (!targets.is_empty()).then_some(Request::Top(1));
        let requests =
            Vec::from_iter(likeliest.into_iter().chain(targets.iter().map(|&(_, token)| Request::Logprob(token))));
        self.batch.push(Entry { sequences: &[sequence as u32], requests: &requests, ..Entry::new(input) });
        self.targets.extend(targets);
        Ok(())
    }
}

/// Of the context's sequences, prompts have the first `parallel`, continuations as many again, and `prefixes` the rest.
pub struct Workspace<B: Backend> {
    pub parallel: usize,
    context: Context<B>,
    prefixes: PrefixCache,
}

impl<B: Backend> Workspace<B> {
    pub fn new(model: Rc<Model<B>>, parallel: usize, options: ContextOptions) -> Result<Box<Self>> {
        let kept = 2 * parallel..2 * parallel + KEPT_PROMPTS;
        let context = Context::new(model, ContextOptions { sequences: Some(kept.end), ..options })?;
        Ok(Self { prefixes: PrefixCache::new(kept, context.plan.can_rewind()), context, parallel }.into())
    }

    pub fn capacity(&self) -> usize {
        self.context.kv_cache.capacity()
    }

    fn find(&self, tree: &Tree) -> PrefixMatch {
        self.prefixes.find(Prefix::plain(tree.reusable()), std::iter::empty())
    }

    /// How many entries a tree takes, beyond what is kept of its prompt.
    pub fn new_entries(&self, tree: &Tree) -> usize {
        tree.entries() - self.find(tree).reusable
    }

    /// Whether `tree` should wait until `earlier` has been read, since it then finds much more of its prompt.
    pub fn could_reuse(&self, earlier: &Tree, tree: &Tree) -> bool {
        common_prefix_length(earlier.trunk(), tree.reusable()) >= self.find(tree).reusable + MIN_SHARED_TOKENS
    }

    /// Scores up to `parallel` trees. Each has its index as the sequence of its trunk.
    pub async fn read(&mut self, trees: &[Tree], scoring: &mut Scoring<'_>) -> Result<()> {
        // A call that was aborted has left its sequences.
        (0..2 * self.parallel).for_each(|sequence| self.context.kv_cache.clear(sequence));
        for (sequence, tree) in trees.iter().enumerate() {
            self.add_trunk(sequence, tree, scoring).await?;
        }
        self.decode(scoring).await?;
        if self.context.plan.can_rewind() {
            trees.iter().enumerate().try_for_each(|(sequence, tree)| self.keep(sequence, tree.trunk()))?;
        }
        self.read_branches(trees, scoring).await?;
        (0..trees.len()).for_each(|sequence| self.context.kv_cache.clear(sequence));
        Ok(())
    }

    fn keep(&mut self, sequence: usize, prompt: &[Input]) -> Result<()> {
        heap::require(HEAP_PER_TOKEN * prompt.len() as u64, "the prompt")?;
        self.prefixes.insert(&mut self.context.kv_cache, (sequence, Prefix::plain(prompt)));
        Ok(())
    }

    /// Adds the entries that `sequence` lacks up to the last fork. The one before each fork scores that branch's first token.
    async fn add_trunk(&mut self, sequence: usize, tree: &Tree, scoring: &mut Scoring<'_>) -> Result<()> {
        let found = self.find(tree);
        heap::require(HEAP_PER_TOKEN * found.reusable as u64, "the prompt")?;
        self.prefixes.restore(&mut self.context.kv_cache, &found, sequence);
        self.context.kv_cache.expect_length(sequence, tree.branches[0].text_length());
        scoring.total -= found.reusable as u64;

        // A model that cannot rewind needs snapshots: where this prompt parts from an earlier one, and before its end.
        let snapshots = if self.context.plan.can_rewind() { [0; 2] } else { [found.matched, tree.reusable().len()] };
        let mut firsts = tree.branches.iter().filter(|branch| branch.unscored == 0).peekable();
        for (length, input) in (1..).zip(tree.trunk()).skip(found.reusable) {
            let forking = std::iter::from_fn(|| firsts.next_if(|branch| branch.shared == length));
            let targets = Vec::from_iter(forking.map(|branch| (branch.first_score, branch.tokens[0])));
            scoring.push(input.clone(), sequence, &targets)?;
            if length >= found.reusable + MIN_SHARED_TOKENS && snapshots.contains(&length) {
                self.decode(scoring).await?;
                self.keep(sequence, &tree.prompt[..length])?;
            }
        }
        Ok(())
    }

    async fn read_branches(&mut self, trees: &[Tree], scoring: &mut Scoring<'_>) -> Result<()> {
        let room = self.capacity().saturating_sub(trees.iter().map(|tree| tree.trunk().len()).sum());
        let sequences = self.parallel..2 * self.parallel;
        let all = (0..).zip(trees).flat_map(|(trunk, tree)| tree.branches.iter().map(move |branch| (trunk, branch)));
        let mut waiting = all.filter(|(_, branch)| branch.entries() > 0).peekable();
        while waiting.peek().is_some() {
            for sequence in sequences.clone() {
                let len = scoring.batch.len();
                let fits = |entries| len == 0 || (len < BATCH_ENTRIES && len + entries <= room);
                let Some((trunk, branch)) = waiting.next_if(|(_, branch)| fits(branch.entries())) else { break };
                self.context.kv_cache.require_heap_to_copy(trunk)?;
                self.context.kv_cache.copy(trunk, sequence, 0..branch.shared as u32)?;
                self.context.kv_cache.expect_length(sequence, trees[trunk].branches[0].text_length());
                for (next, pair) in (1..).zip(branch.tokens.windows(2)) {
                    let target =
                        usize::checked_sub(next, branch.unscored).map(|nth| (branch.first_score + nth, pair[1]));
                    scoring.push(pair[0].into(), sequence, target.as_slice())?;
                }
            }
            self.decode(scoring).await?;
            sequences.clone().for_each(|sequence| self.context.kv_cache.clear(sequence));
        }
        Ok(())
    }

    /// Decodes the batch and empties it. Kept prompts give way if cells or memory are short.
    async fn decode(&mut self, scoring: &mut Scoring<'_>) -> Result<()> {
        let Scoring { batch, targets, scores, report, done, total } = scoring;
        self.prefixes.free_cells(&mut self.context.kv_cache, batch.len());
        loop {
            // Outputs come in the order of their requests.
            let (mut unanswered, mut likeliest) = (targets.iter(), 0);
            let mut sink = ProgressSink::new(*report, *done, *total, |_, output| match output {
                Output::Top(top) => likeliest = top[0].token,
                Output::Logprob(logprob) => {
                    let &(place, token) = unanswered.next().expect("it was asked for");
                    scores[place] = [logprob, (token == likeliest).into()];
                }
                _ => {}
            });
            match self.context.decode(batch, &mut sink).await {
                Err(error)
                    if error.code == Code::OutOfMemory && self.prefixes.evict_all(&mut self.context.kv_cache) => {}
                outcome => break outcome?,
            }
        }
        targets.clear();
        *done += batch.len() as u64;
        batch.clear();
        Ok(())
    }
}

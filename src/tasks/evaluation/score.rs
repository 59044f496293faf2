//! The log-probabilities of several continuations of one prompt. The prompt is decoded once, in sequence 0, and each
//! continuation goes on in a copy of it. The context stays, so the next prompt is only decoded from where it differs.

use super::branches::{Branch, branches};
use crate::batch::{Batch, Entry, Output, Request};
use crate::context::{Context, ContextOptions, MAX_CONTEXT_SIZE, MAX_SEQUENCES};
use crate::models::Model;
use crate::tasks::TokenLists;
use crate::tasks::prefix_cache::{MIN_SHARED_TOKENS, PrefixCache};
use crate::tasks::progress::{ProgressSink, ReportProgress};
use std::cell::Cell;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::{Code, Result};
use weft_core::heap::zeroed;
use weft_core::{Input, heap};

/// How many continuations share a batch, unless `sequences` says otherwise.
const DEFAULT_PARALLEL: usize = 4;
/// How many prompts are kept for later calls.
const KEPT_PROMPTS: usize = 4;
/// A context only takes memory for the cells that it uses. With room to spare, a longer prompt seldom needs a new one.
const MIN_CONTEXT_SIZE: usize = 4096;

/// The most heap that a call takes for each token of its texts, apart from its context and its batch.
const HEAP_PER_TOKEN: u64 = 96;

/// A token's log-probability, and 1 if it was the likeliest token for its place, or else 0.
pub type TokenScore = [f32; 2];

pub struct Scorer<B: Backend> {
    model: Rc<Model<B>>,
    /// A call takes this for as long as it runs, and only puts it back if it succeeds.
    idle: Cell<Option<Box<Workspace<B>>>>,
}

/// Of the context's sequences, the prompt has the first, the continuations the next `parallel`, and `prefixes` the rest.
struct Workspace<B: Backend> {
    context: Context<B>,
    parallel: usize,
    prefixes: PrefixCache,
}

/// One call's work and its results.
struct Scoring<'a> {
    batch: Batch,
    /// For each log-probability that the batch asks for: its place in `scores`, and its token.
    targets: Vec<(usize, u32)>,
    scores: Box<[TokenScore]>,
    report: ReportProgress<'a>,
    done: u64,
    total: u64,
}

impl<B: Backend> Scorer<B> {
    pub fn new(model: Rc<Model<B>>) -> Self {
        Self { model, idle: Cell::new(None) }
    }

    /// Scores the tokens of one continuation after the other. Up to `options.sequences` of them share a batch. Without a `context_size`, the context
    /// is sized to fit.
    pub async fn score(
        &self,
        prompt: &[u32],
        continuations: &TokenLists,
        options: ContextOptions,
        report: ReportProgress<'_>,
    ) -> Result<Box<[TokenScore]>> {
        let plan = &self.model.plan;
        let scores = zeroed(continuations.iter().map(|(tokens, _)| tokens.len() as u64).sum(), "the scores")?;
        heap::require(HEAP_PER_TOKEN * (prompt.len() + continuations.0.len()) as u64, "the texts")?;
        let branches = branches(prompt, continuations, plan.can_rewind());
        let prompt = Vec::from_iter(prompt.iter().copied().map(Input::Token));
        let Some(longest) = branches.iter().map(Branch::entries).max() else { return Ok(scores) };

        let parallel = options.sequences.unwrap_or(DEFAULT_PARALLEL).clamp(1, MAX_SEQUENCES - 1 - KEPT_PROMPTS);
        let needed = longest.saturating_mul(parallel).saturating_add(prompt.len()).min(MAX_CONTEXT_SIZE);
        let size = options.context_size.unwrap_or(needed.next_power_of_two().max(MIN_CONTEXT_SIZE));
        let mut workspace = match self.idle.take().filter(|idle| idle.context.kv_cache.capacity() >= size) {
            Some(idle) => idle,
            None => {
                Workspace::new(self.model.clone(), parallel, ContextOptions { context_size: Some(size), ..options })?
            }
        };

        // LongRoPE rotates the prompt differently in a long text and in a short one, so each group decodes it for itself.
        let limit = plan.long_above.unwrap_or(usize::MAX);
        let groups: [Vec<_>; 2] = branches.iter().partition::<Vec<_>, _>(|branch| branch.text_length() <= limit).into();
        let prompts = groups.iter().filter_map(|group| group.last()).map(|last| last.shared);
        let total = branches.iter().map(Branch::entries).chain(prompts).map(|count| count as u64).sum();
        heap::require(HEAP_PER_TOKEN * (prompt.len() + scores.len()) as u64, "the texts")?;
        let targets = Vec::with_capacity(scores.len());
        let mut scoring = Scoring { batch: Batch::default(), targets, scores, report, done: 0, total };
        for group in groups.iter().filter(|group| !group.is_empty()) {
            workspace.read_prompt(&prompt, group, &mut scoring).await?;
            workspace.read_branches(group, &mut scoring).await?;
        }
        self.idle.set(Some(workspace));
        Ok(scoring.scores)
    }
}

impl Scoring<'_> {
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

impl<B: Backend> Workspace<B> {
    fn new(model: Rc<Model<B>>, parallel: usize, options: ContextOptions) -> Result<Box<Self>> {
        let kept = 1 + parallel..1 + parallel + KEPT_PROMPTS;
        let context = Context::new(model, ContextOptions { sequences: Some(kept.end), ..options })?;
        Ok(Self { prefixes: PrefixCache::new(kept, context.plan.can_rewind()), context, parallel }.into())
    }

    /// Brings sequence 0 up to the last fork. The entry before each fork scores that branch's first token.
    async fn read_prompt(&mut self, prompt: &[Input], branches: &[&Branch], scoring: &mut Scoring<'_>) -> Result<()> {
        let (prompt, reusable) = (&prompt[..branches[branches.len() - 1].shared], branches[0].shared - 1);
        let found = self.prefixes.find(&prompt[..reusable], std::iter::empty());
        self.context.kv_cache.clear(0);
        self.prefixes.restore(&mut self.context.kv_cache, &found, 0);
        self.context.kv_cache.expect_length(0, branches[0].text_length());
        scoring.total -= found.reusable as u64;

        // A model that cannot rewind needs snapshots: where this prompt parts from an earlier one, and before its end.
        let can_rewind = self.context.plan.can_rewind();
        let is_snapshot =
            |length| length >= found.reusable + MIN_SHARED_TOKENS && [found.matched, reusable].contains(&length);
        let mut firsts = branches.iter().filter(|branch| branch.unscored == 0).peekable();
        for (length, input) in (1..).zip(prompt).skip(found.reusable) {
            let forking = std::iter::from_fn(|| firsts.next_if(|branch| branch.shared == length));
            scoring.push(
                input.clone(),
                0,
                &Vec::from_iter(forking.map(|branch| (branch.first_score, branch.tokens[0]))),
            )?;
            let is_kept = if can_rewind { length == prompt.len() } else { is_snapshot(length) };
            if is_kept || length == prompt.len() {
                self.decode(scoring).await?;
            }
            if is_kept {
                heap::require(HEAP_PER_TOKEN * length as u64, "the prompt")?;
                self.prefixes.insert(&mut self.context.kv_cache, (0, &prompt[..length]));
            }
        }
        Ok(())
    }

    async fn read_branches(&mut self, branches: &[&Branch], scoring: &mut Scoring<'_>) -> Result<()> {
        let room = self.context.kv_cache.capacity().saturating_sub(branches[branches.len() - 1].shared);
        let mut waiting = branches.iter().filter(|branch| branch.entries() > 0).peekable();
        while waiting.peek().is_some() {
            for sequence in 1..=self.parallel {
                let len = scoring.batch.len();
                let Some(branch) = waiting.next_if(|branch| len == 0 || len + branch.entries() <= room) else { break };
                self.context.kv_cache.require_heap_to_copy(0)?;
                self.context.kv_cache.copy(0, sequence, 0..branch.shared as u32)?;
                self.context.kv_cache.expect_length(sequence, branches[0].text_length());
                for (next, pair) in (1..).zip(branch.tokens.windows(2)) {
                    let target =
                        usize::checked_sub(next, branch.unscored).map(|nth| (branch.first_score + nth, pair[1]));
                    scoring.push(pair[0].into(), sequence, target.as_slice())?;
                }
            }
            self.decode(scoring).await?;
            (1..=self.parallel).for_each(|sequence| self.context.kv_cache.clear(sequence));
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

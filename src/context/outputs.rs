//! Answers what the entries of a pass asked for. Each kind of output is made here, in one place for both back ends.

use crate::batch::{Batch, Entry, Output, Request, Sink};
use crate::kv_cache::KvCache;
use crate::sampling::{Chain, Offload, Row, Sampled, Sampler};
use serde::Serialize;
use weft_core::backend::{Allocations, Limits, Pass, PassEntry, Session};
use weft_core::error::{Result, ensure};
use weft_core::pause::pause;
use weft_core::plan::Plan;
use weft_cpu::sampling::Candidate;
use weft_cpu::sampling::distribution::is_finite;

const MAX_OUTPUT_BYTES: u64 = 1 << 30;

/// The API's `ContextStats`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub tokens: u64,
    pub output_rows: u64,
    pub logits_bytes_copied: u64,
    pub output_allocations: u32,
}

/// A pass that has run, and the batch that it is part of.
#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub plan: &'a Plan,
    pub kv_cache: &'a KvCache,
    pub batch: &'a Batch,
    /// The batch index of the pass's first entry.
    pub first: usize,
    pub pass: Pass<'a>,
}

/// An entry that asked for something.
pub(super) struct Asker<'a> {
    /// Its index in the batch.
    pub index: usize,
    pub entry: Entry<'a>,
    pub placed: &'a PassEntry,
}

impl<'a> Finished<'a> {
    fn asker(&self, output: u32) -> Asker<'a> {
        let row = self.pass.outputs[output as usize] as usize;
        Asker { index: self.first + row, entry: self.batch.entry(self.first + row), placed: &self.pass.entries[row] }
    }
}

/// The weights are finite, but what is made of them can still overflow.
pub(super) fn require_finite(entry: &PassEntry, is_finite: bool) -> Result<()> {
    if is_finite { Ok(()) } else { Err(entry.overflow("outputs", "numbers")) }
}

pub struct Outputs {
    pub answerer: Answerer,
    pub(super) offload: Offload,
    /// The outputs of the pass whose rows of logits are needed whole.
    whole_rows: Vec<u32>,
    /// For each sequence, whether it is in `whole_rows`. Its later rows then are too, so that they are sampled in order.
    has_whole_row: Vec<bool>,
    projected_rows: usize,
}

/// Turns rows of logits into outputs.
pub struct Answerer {
    /// Each sequence's sampler chain.
    pub chains: Vec<Option<Chain>>,
    pub sampler: Sampler,
    pub stats: Stats,
}

impl Outputs {
    pub fn new(plan: &Plan, limits: Limits, sequences: usize, allocations: &mut Allocations) -> Result<Self> {
        let sampler = Sampler::new(plan.vocab_size, limits.cells, allocations)?;
        Ok(Self {
            answerer: Answerer { chains: vec![None; sequences], sampler, stats: Stats::default() },
            offload: Offload::default(),
            whole_rows: allocations.reserve(limits.pass_entries)?.into(),
            has_whole_row: vec![false; sequences],
            projected_rows: limits.projected_rows,
        })
    }

    /// Gives the sink all that the entries of the session's latest pass asked for.
    pub async fn deliver(&mut self, session: &mut impl Session, done: Finished<'_>, sink: &mut dyn Sink) -> Result<()> {
        self.whole_rows.clear();
        self.has_whole_row.fill(false);
        self.offload.clear();
        for output in 0..done.pass.outputs.len() as u32 {
            let asker = done.asker(output);
            // These come from the activations. The others need the output head.
            for request in asker.entry.requests {
                if let Request::Embedding = request {
                    let state = session.read_value(done.plan.hidden, output as usize).await?;
                    require_finite(asker.placed, is_finite(state))?;
                    sink.put(asker.index, Output::Embedding(state))?;
                }
            }
            if asker.entry.needs_logits() && !(session.reduces_on_device() && self.try_offload(output, done).await?) {
                self.whole_rows.push(output);
                asker.entry.sequences.iter().for_each(|&sequence| self.has_whole_row[sequence as usize] = true);
            }
            let is_last = output as usize + 1 == done.pass.outputs.len();
            if self.offload.is_full() || is_last && !self.offload.is_empty() {
                session.reduce(self.offload.reductions(), 0).await?;
                let results = session.read_reduced(self.offload.reductions()).await?;
                for (output, row) in self.offload.rows(0..self.offload.len(), results) {
                    self.answerer.answer(done.asker(output), row, done.kv_cache, sink)?;
                }
                self.offload.clear();
            }
        }
        // Several rows share one read of the output matrix, which is faster than reading part of it for each.
        if let [output] = self.whole_rows[..]
            && session.takes_shortlists()
            && self.try_shortlist(session, output, done, sink).await?
        {
            self.whole_rows.clear();
        }
        // A few rows at a time pass through the session's scratch, so the number of outputs never grows the heap.
        for outputs in self.whole_rows.chunks(self.projected_rows) {
            for (&output, logits) in outputs.iter().zip(session.project(outputs).await?) {
                self.answerer.wait_for_masks(done.asker(output), done.kv_cache).await?;
                self.answerer.answer(done.asker(output), Row::whole(logits), done.kv_cache, sink)?;
            }
            pause().await;
        }
        Ok(())
    }

    /// Answers an entry from part of its row, if it wants nothing of that but what one chain with a shortlist makes of it.
    async fn try_shortlist(
        &mut self,
        session: &mut impl Session,
        output: u32,
        done: Finished<'_>,
        sink: &mut dyn Sink,
    ) -> Result<bool> {
        self.answerer.wait_for_masks(done.asker(output), done.kv_cache).await?;
        let (asker, Answerer { chains, sampler, .. }) = (done.asker(output), &mut self.answerer);
        let wants_more = asker.entry.requests.iter().any(|&one| one.needs_logits() && one != Request::Logits);
        let (&[sequence], false) = (asker.entry.sequences, wants_more) else { return Ok(false) };
        let Some(chain) = &chains[sequence as usize] else { return Ok(false) };
        let history = done.kv_cache.history(asker.placed.sequence, asker.placed.visible);
        let Some((shortlist, cut)) = sampler.shortlist(chain, asker.placed.position + 1, &history)? else {
            return Ok(false);
        };
        let logits = session.project_shortlist(output, &shortlist).await?;
        self.answerer.answer(asker, Row::shortlisted(logits, cut), done.kv_cache, sink)?;
        pause().await;
        Ok(true)
    }

    /// Returns whether the device can make all that an entry wants of its row.
    async fn try_offload(&mut self, output: u32, done: Finished<'_>) -> Result<bool> {
        let Asker { entry, .. } = done.asker(output);
        let must_wait = entry.sequences.iter().any(|&sequence| self.has_whole_row[sequence as usize]);
        if must_wait || self.answerer.has_raw_row(&entry) {
            return Ok(false);
        }
        self.answerer.wait_for_masks(done.asker(output), done.kv_cache).await?;
        self.add_to_offload(output, done.asker(output), done.kv_cache, &[])
    }

    pub(super) fn add_to_offload(
        &mut self,
        output: u32,
        asker: Asker<'_>,
        kv_cache: &KvCache,
        unread: &[u32],
    ) -> Result<bool> {
        let Asker { entry, placed, .. } = asker;
        let requests = entry.requests.iter().copied();
        let targets =
            requests.clone().filter_map(|one| if let Request::Logprob(token) = one { Some(token) } else { None });
        let top = requests.map(|one| if let Request::Top(count) = one { count } else { 0 }).max().unwrap_or(0);
        let Answerer { chains, sampler, .. } = &mut self.answerer;
        let next = (placed.position + 1, kv_cache.history(placed.sequence, placed.visible), unread);
        self.offload.add(output, (targets, top), chains_of(chains, &entry).map(|(_, chain)| chain), next, sampler)
    }
}

/// The chains that sample an entry's row, each after its sequence.
fn chains_of<'a>(chains: &'a [Option<Chain>], entry: &Entry<'a>) -> impl Iterator<Item = (u32, &'a Chain)> + use<'a> {
    let sequences = if entry.asks_for(Request::Logits) { entry.sequences } else { &[] };
    sequences.iter().filter_map(|&sequence| Some((sequence, chains[sequence as usize].as_ref()?)))
}

impl Answerer {
    /// Has the entry's grammars find their masks, with a pause after each step.
    async fn wait_for_masks(&mut self, Asker { entry, placed, .. }: Asker<'_>, kv_cache: &KvCache) -> Result<()> {
        for (_, chain) in chains_of(&self.chains, &entry).filter(|(_, chain)| chain.has_grammar()) {
            let history = kv_cache.history(placed.sequence, placed.visible);
            pause().await;
            while !self.sampler.prepare_masks(chain, placed.position + 1, history.clone(), 1)? {
                pause().await;
            }
        }
        Ok(())
    }

    pub(super) fn answer(
        &mut self,
        asker: Asker<'_>,
        mut row: Row<'_>,
        kv_cache: &KvCache,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        require_finite(asker.placed, row.is_finite())?;
        let Asker { index, entry, placed } = asker;
        self.stats.output_rows += 1;
        let mut wants_logprobs = false;
        for &request in entry.requests {
            let output = match request {
                Request::Top(count) => Output::Top(self.sampler.top(&mut row, count as usize)),
                Request::Logprob(token) => {
                    let logit = row.next_target(token);
                    Output::Logprob(row.logprob(logit))
                }
                Request::Logits | Request::Embedding | Request::Probe(_) => continue,
            };
            wants_logprobs = true;
            sink.put(index, output)?;
        }
        if let Some(logits) = row.logits().filter(|_| self.has_raw_row(&entry)) {
            self.stats.logits_bytes_copied += size_of_val(logits) as u64;
            sink.put(index, Output::Logits(logits))?;
        }
        for (sequence, chain) in chains_of(&self.chains, &entry) {
            let history = kv_cache.history(placed.sequence, placed.visible);
            let output = match self.sampler.sample(chain, &mut row, placed.position + 1, history)? {
                Sampled::Token(token, logit) => {
                    Output::Token { sequence, token, logprob: wants_logprobs.then(|| row.logprob(logit)) }
                }
                Sampled::Candidates(candidates) => Output::Candidates { sequence, candidates },
            };
            sink.put(index, output)?;
        }
        Ok(())
    }

    /// A sampler's result takes the place of the row, so the row goes out only if one of the sequences has no sampler.
    fn has_raw_row(&self, entry: &Entry<'_>) -> bool {
        entry.asks_for(Request::Logits)
            && entry.sequences.iter().any(|&sequence| self.chains[sequence as usize].is_none())
    }

    /// Refuses a batch whose outputs would be too large, with so many bytes from its probes. Returns the number of its raw rows.
    pub fn check_size(&self, batch: &Batch, vocab_size: usize, probed: u64) -> Result<usize> {
        let (mut rows, mut listed) = (0, 0);
        for entry in batch.entries() {
            let tops = entry.requests.iter().map(|one| if let Request::Top(count) = *one { count as usize } else { 0 });
            let candidates = chains_of(&self.chains, &entry).map(|(_, chain)| chain.most_candidates());
            listed += tops.chain(candidates).map(|length| length.min(vocab_size) as u64).sum::<u64>();
            rows += usize::from(self.has_raw_row(&entry));
        }
        let bytes = 4 * rows as u64 * vocab_size as u64 + size_of::<Candidate>() as u64 * listed;
        ensure!(
            bytes <= MAX_OUTPUT_BYTES,
            InvalidBatch,
            "the batch asks for {rows} rows of {vocab_size} logits and up to {listed} top tokens or candidates, {} MiB in \
             all, and the limit is 1 GiB; `targets`, a small `top` or a top-k sampler would copy less",
            bytes >> 20
        );
        ensure!(
            bytes + probed <= MAX_OUTPUT_BYTES,
            InvalidBatch,
            "with its hidden states and attention the batch asks for {} MiB, and the limit is 1 GiB; ask for fewer layers, \
             or decode it in parts",
            (bytes + probed) >> 20
        );
        Ok(rows)
    }
}

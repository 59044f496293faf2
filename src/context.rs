//! Decoding: a batch is placed in memory, cut into passes, and its outputs reduced to what was asked for.

mod sifting;

use crate::backend::{Allocations, Backend, Limits, Pass, PassEntry, Session};
use crate::batch::{Batch, Entry};
use crate::error::{Result, bail, ensure};
use crate::memory::Memory;
use crate::model::Model;
use crate::pause::pause;
use crate::sample::distribution::log_sum_exp;
use crate::sample::{Candidate, Chain, Sampled, Sampler};
use serde::{Deserialize, Serialize};
use sifting::{Row, Sifting};
use std::rc::Rc;

pub const MAX_CONTEXT_SIZE: usize = 1 << 20;
pub const MAX_SEQUENCES: usize = 1024;
/// Longer passes would only need more memory.
const MAX_PASS_ENTRIES: usize = 1024;
const MAX_OUTPUT_BYTES: u64 = 1 << 30;
/// Logits pass through a scratch of about this size, however many rows a batch asks for.
const LOGITS_SCRATCH_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextOptions {
    pub context_size: Option<usize>,
    pub sequences: Option<usize>,
    pub micro_batch_size: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub tokens: u64,
    pub output_rows: u64,
    pub logits_bytes_copied: u64,
    pub output_allocations: u32,
}

/// One result for one entry. It is only on loan.
pub enum Output<'a> {
    Embedding(&'a [f32]),
    Logits(&'a [f32]),
    /// Comes once for each of the entry's targets, in order.
    Logprob(f32),
    /// With log-probabilities in the place of logits.
    Top(&'a [Candidate]),
    Sampled {
        sequence: u32,
        result: Sampled<'a>,
    },
    /// Of the token that was just sampled, before any sampler. Comes only for an entry with a `top`.
    SampledLogprob(f32),
}

/// Receives a decode's results. An error from it cancels the decode.
pub trait Sink {
    /// Comes first, with where each entry went and how many [`Output::Logits`] will follow, in batch order.
    fn begin(&mut self, _placed: &[PassEntry], _raw_rows: usize) -> Result<()> {
        Ok(())
    }

    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()>;

    /// So many entries are done.
    fn progress(&mut self, _entries: usize) {}
}

pub struct Context<B: Backend> {
    pub model: Rc<Model<B>>,
    pub session: B::Session,
    pub memory: Memory,
    /// Those that succeeded. Whoever retracts one takes it off.
    pub decodes: u64,
    limits: Limits,
    reducer: Reducer,
    /// By entry of the batch.
    placed: Vec<PassEntry>,
    /// The entries of a pass that are outputs, and which of those outputs need logits.
    outputs: Box<[u32]>,
    projected: Box<[u32]>,
    allocations: Allocations,
}

/// Turns rows of logits into outputs.
struct Reducer {
    chains: Vec<Option<Chain>>,
    sampler: Sampler,
    sifting: Sifting,
    stats: Stats,
}

impl<B: Backend> Context<B> {
    pub fn new(model: Rc<Model<B>>, options: ContextOptions) -> Result<Self> {
        Self::reaching(model, options, MAX_CONTEXT_SIZE)
    }

    /// For a job whose sequences stay within `reach` tokens. That, and not the room for them all, then chooses the plan.
    pub(crate) fn reaching(model: Rc<Model<B>>, options: ContextOptions, reach: usize) -> Result<Self> {
        let bounded = |name, value: usize, limit| {
            ensure!((1..=limit).contains(&value), InvalidArgument, "{name} is {value}; it must be from 1 to {limit}");
            Ok(value)
        };
        model.require_weights()?;
        let default_size = model.trained_context_size.clamp(1, 4096);
        let cells = bounded("contextSize", options.context_size.unwrap_or(default_size), MAX_CONTEXT_SIZE)?;
        let sequences = bounded("sequences", options.sequences.unwrap_or(1), MAX_SEQUENCES)?;
        let micro_batch = bounded("microBatchSize", options.micro_batch_size.unwrap_or(128), i32::MAX as usize)?;

        let (plan, vocab_size) = (model.variant(cells.min(reach)).0.clone(), model.plan.vocab_size);
        // An encoder's tokens see those after them, so its batches cannot be cut.
        let pass_entries = if plan.bidirectional { cells } else { micro_batch.min(cells).min(MAX_PASS_ENTRIES) };
        let projected_rows = (LOGITS_SCRATCH_BYTES / (4 * vocab_size)).clamp(1, 32).min(pass_entries);
        let (memory, mut allocations) = (Memory::new(plan.clone(), cells, sequences), Allocations::default());
        let limits = Limits { cells, states: memory.most_states(), pass_entries, projected_rows };
        Ok(Self {
            session: model.backend.clone().open(plan, limits, &mut allocations)?,
            model,
            memory,
            decodes: 0,
            limits,
            reducer: Reducer {
                chains: vec![None; sequences],
                sampler: Sampler::new(vocab_size, cells, &mut allocations)?,
                sifting: Sifting::default(),
                stats: Stats::default(),
            },
            placed: Vec::new(),
            outputs: allocations.reserve(pass_entries)?,
            projected: allocations.reserve(pass_entries)?,
            allocations,
        })
    }

    pub fn stats(&self) -> Stats {
        Stats { output_allocations: self.allocations.count(), ..self.reducer.stats }
    }

    pub fn set_chain(&mut self, sequence: usize, chain: Option<Chain>) {
        self.reducer.chains[sequence] = chain;
    }

    /// Chooses from a row of the caller's, as `chain` would at the end of the sequence.
    pub fn sample(&mut self, row: &[f32], chain: &Chain, sequence: usize) -> Result<u32> {
        let (len, vocab_size) = (row.len(), self.model.plan.vocab_size);
        ensure!(
            len == vocab_size,
            InvalidArgument,
            "the row has {len} logits, but the vocabulary has {vocab_size} tokens"
        );
        if let Some(token) = row.iter().position(|&logit| logit.is_nan() || logit == f32::INFINITY) {
            bail!(
                InvalidArgument,
                "the logit of token {token} is {}; only finite ones and -Infinity will do",
                row[token]
            );
        }
        let position = self.memory.range(sequence).map_or(0, |(_, last)| last + 1);
        let history = || self.memory.history(sequence, self.memory.sequences()[sequence].len());
        match self.reducer.sampler.sample(chain, row, position, history)? {
            Sampled::Token(token) => Ok(token),
            Sampled::Candidates(_) => {
                bail!(InvalidArgument, "to choose a token, the chain must end in \"greedy\" or \"dist\"")
            }
        }
    }

    /// All or nothing: after an error, or if the future is dropped, memory is as it was.
    pub async fn decode(&mut self, batch: &Batch, sink: &mut impl Sink) -> Result<()> {
        if batch.entries().any(|entry| entry.needs_projection()) {
            self.model.require_generation()?;
        }
        self.decode_any(batch, sink).await
    }

    /// Also for a classifier, whose raw rows hold its labels' logits. Nothing else may be made of those.
    pub(crate) async fn decode_any(&mut self, batch: &Batch, sink: &mut impl Sink) -> Result<()> {
        let Self { model, session, memory, limits, reducer, placed, outputs, projected, .. } = self;
        batch.check(model.plan.vocab_size, memory.sequences().len())?;
        let raw_rows = reducer.count_raw_rows(batch, model.plan.vocab_size)?;
        reducer.chains.iter_mut().flatten().for_each(|chain| chain.begin_decode(self.decodes));
        let appended = memory.append(batch, session, placed)?;
        sink.begin(placed, raw_rows)?;

        for (first, entries) in (0..).step_by(limits.pass_entries).zip(placed.chunks(limits.pass_entries)) {
            let outputs = &*select(outputs, entries.len(), |row| batch.entry(first + row).is_output());
            let index_of = |output: usize| first + outputs[output] as usize;
            session.run(&Pass { entries, outputs, sequences: appended.memory.sequences() }).await?;
            reducer.stats.tokens += entries.len() as u64;

            for output in (0..outputs.len()).filter(|&output| batch.entry(index_of(output)).embedding) {
                sink.put(index_of(output), Output::Embedding(session.hidden(output).await?))?;
            }
            let mut projected =
                select(projected, outputs.len(), |output| batch.entry(index_of(output)).needs_projection());
            if session.sifts() {
                let row_at = |index| Row { index, entry: batch.entry(index), placed: placed[index] };
                let row_of = |output| row_at(index_of(output as usize));
                projected = reducer.sift(session, projected, row_of, appended.memory, sink).await?;
            }
            for tile in projected.chunks(limits.projected_rows) {
                for (&output, row) in tile.iter().zip(session.project(tile).await?) {
                    let index = index_of(output as usize);
                    reducer.reduce(row, batch.entry(index), placed[index], appended.memory, |output| {
                        sink.put(index, output)
                    })?;
                }
                pause().await;
            }
            sink.progress(first + entries.len());
        }
        appended.commit();
        self.decodes += 1;
        Ok(())
    }
}

/// The numbers below `count` that are `wanted`, kept in `buffer`.
fn select(buffer: &mut [u32], count: usize, wanted: impl Fn(usize) -> bool) -> &mut [u32] {
    let len = (0..count).filter(|&i| wanted(i)).zip(buffer.iter_mut()).map(|(i, out)| *out = i as u32).count();
    &mut buffer[..len]
}

/// Weights are finite, but can still overflow. The final norm then spreads a NaN to every logit.
fn check_numbers(logit: f32, PassEntry { position, .. }: PassEntry) -> Result<()> {
    ensure!(
        !logit.is_nan(),
        InvalidModel,
        "the logits at position {position} are not numbers: the weights are damaged"
    );
    Ok(())
}

impl Reducer {
    fn has_raw_row(&self, entry: Entry<'_>) -> bool {
        entry.logits && entry.sequences.iter().any(|&sequence| self.chains[sequence as usize].is_none())
    }

    fn count_raw_rows(&self, batch: &Batch, vocab_size: usize) -> Result<usize> {
        let rows = batch.entries().filter(|&entry| self.has_raw_row(entry)).count();
        let listed = |entry: Entry<'_>| {
            let chains =
                entry.sequences.iter().filter(|_| entry.logits).flat_map(|&sequence| &self.chains[sequence as usize]);
            let lengths = chains.map(Chain::most_candidates).chain([entry.top as usize]);
            lengths.map(|length| length.min(vocab_size) as u64).sum::<u64>()
        };
        let listed: u64 = batch.entries().map(listed).sum();
        let bytes = 4 * rows as u64 * vocab_size as u64 + size_of::<Candidate>() as u64 * listed;
        ensure!(
            bytes <= MAX_OUTPUT_BYTES,
            InvalidBatch,
            "the batch asks for {rows} rows of {vocab_size} logits and up to {listed} top tokens or candidates, {} MiB in \
             all, and the limit is 1 GiB; `targets`, a small `top` or a top-k sampler would copy less",
            bytes >> 20
        );
        Ok(rows)
    }

    fn reduce(
        &mut self,
        row: &[f32],
        entry: Entry<'_>,
        placed: PassEntry,
        memory: &Memory,
        mut put: impl FnMut(Output<'_>) -> Result<()>,
    ) -> Result<()> {
        self.stats.output_rows += 1;
        check_numbers(row[0], placed)?;
        let offset = if entry.top > 0 || !entry.targets.is_empty() { log_sum_exp(row) } else { 0.0 };
        let logprob = |token: u32| (f64::from(row[token as usize]) - offset) as f32;
        for &target in entry.targets {
            put(Output::Logprob(logprob(target)))?;
        }
        if entry.top > 0 {
            put(Output::Top(self.sampler.top(row, entry.top as usize, offset)))?;
        }
        if self.has_raw_row(entry) {
            self.stats.logits_bytes_copied += size_of_val(row) as u64;
            put(Output::Logits(row))?;
        }
        for &sequence in entry.sequences.iter().filter(|_| entry.logits) {
            if let Some(chain) = &self.chains[sequence as usize] {
                let history = || memory.history(placed.sequence, placed.visible);
                let result = self.sampler.sample(chain, row, placed.position + 1, history)?;
                let token = if let Sampled::Token(token) = result { Some(token) } else { None };
                put(Output::Sampled { sequence, result })?;
                if let Some(token) = token.filter(|_| entry.top > 0) {
                    put(Output::SampledLogprob(logprob(token)))?;
                }
            }
        }
        Ok(())
    }
}

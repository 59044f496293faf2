//! A decode: the batch is placed in the KV cache, cut into passes, and each pass is run and its outputs delivered.

use super::audio::Audio;
use super::outputs::{Answerer, Finished, Outputs, Stats, require_finite};
use super::probes::Prober;
use crate::batch::{Batch, Output, Sink};
use crate::kv_cache::{KvCache, StateWriter};
use crate::models::Model;
use crate::sampling::{Chain, Row, Sampled};
use serde::Deserialize;
use std::rc::Rc;
use weft_core::backend::{
    Allocations, Backend, KvFormat, KvType, Limits, PASS, PassEntry, PassSize, Probe, Probes, Session,
};
use weft_core::error::{Result, bail, ensure};
use weft_core::pause::pause;
use weft_core::plan::{GridAttention, Plan};
use weft_core::{Input, heap};
use weft_cpu::sampling::distribution::is_finite;

pub const MAX_CONTEXT_SIZE: usize = 1 << 20;
pub const MAX_SEQUENCES: usize = 1024;
/// Longer passes would only need more memory.
const MAX_PASS_ENTRIES: usize = 1024;
/// Logits pass through a scratch of about this size, however many rows a batch asks for.
const LOGITS_SCRATCH_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextOptions {
    pub context_size: Option<usize>,
    pub sequences: Option<usize>,
    pub micro_batch_size: Option<usize>,
    pub kv_type: Option<KvType>,
    /// How far a sequence can go back without being evaluated again. With it, windowed layers keep no more than that needs.
    pub rewind_limit: Option<usize>,
}

pub struct Context<B: Backend> {
    pub model: Rc<Model<B>>,
    /// The model's own plan, or that of its multi-token head.
    pub plan: Rc<Plan>,
    pub session: B::Session,
    pub kv_cache: KvCache,
    /// How many decodes have succeeded and were not retracted.
    pub(super) decodes: u64,
    pub(super) pass_size: PassSize,
    pub(super) outputs: Outputs,
    prober: Prober,
    /// The context of the logit lens, once that has been used.
    pub(super) lens: Option<Box<Self>>,
    /// What a transcriber's sequences attend to.
    audio: Audio<B>,
    /// Where each entry of the batch went. This list and the next are kept, so that a decode allocates nothing.
    pub(super) placed: Vec<PassEntry>,
    /// The indices of the entries of the current pass that ask for anything.
    pub(super) pass_outputs: Vec<u32>,
}

impl<B: Backend> Context<B> {
    pub fn new(model: Rc<Model<B>>, options: ContextOptions) -> Result<Self> {
        Self::with_plan(model.plan.clone(), model, options)
    }

    pub fn with_plan(plan: Rc<Plan>, model: Rc<Model<B>>, options: ContextOptions) -> Result<Self> {
        let bounded = |name, value: usize, limit| {
            ensure!((1..=limit).contains(&value), InvalidArgument, "{name} is {value}; it must be from 1 to {limit}");
            Ok(value)
        };
        model.traits().require_weights()?;
        let size = options.context_size.unwrap_or(model.traits().default_context_size());
        let cells = bounded("contextSize", size, MAX_CONTEXT_SIZE)?;
        let sequences = bounded("sequences", options.sequences.unwrap_or(1), MAX_SEQUENCES)?;
        let micro_batch = options.micro_batch_size.unwrap_or_else(|| model.backend.micro_batch_size(&plan, cells));
        let micro_batch = bounded("microBatchSize", micro_batch, i32::MAX as usize)?;

        let vocab_size = plan.vocab_size;
        // An encoder's tokens see those after them, so its batches cannot be cut.
        let usual = if plan.bidirectional { cells } else { micro_batch.min(cells).min(MAX_PASS_ENTRIES) };
        let grid = if plan.grid_attention == GridAttention::Causal { 0 } else { model.largest_grid.min(cells) };
        let pass_entries = usual.max(grid);
        let projected_rows = (LOGITS_SCRATCH_BYTES / (4 * vocab_size)).clamp(1, 32).min(pass_entries);
        heap::require(2 * (pass_entries * size_of::<PassEntry>()) as u64, PASS)?;
        let (kv_cache, mut allocations) =
            (KvCache::new(plan.clone(), cells, sequences, options.rewind_limit)?, Allocations::default());
        let kv_format =
            KvFormat { kv_type: options.kv_type.unwrap_or_default(), has_swa_cache: kv_cache.has_swa_cache() };
        let limits = Limits { kv_format, cells, states: kv_cache.most_states(), pass_entries, projected_rows };
        let session = model.backend.clone().open(plan.clone(), limits, &mut allocations)?;
        let mut outputs = Outputs::new(&plan, limits, sequences, &mut allocations)?;
        let pass_outputs = allocations.reserve(pass_entries)?.into();
        outputs.answerer.stats.output_allocations = allocations.count();
        Ok(Self {
            model,
            prober: Prober::new(&plan),
            lens: None,
            audio: Audio::new(kv_format.kv_type),
            plan,
            session,
            kv_cache,
            decodes: 0,
            pass_size: PassSize { usual, most: pass_entries },
            outputs,
            placed: Vec::new(),
            pass_outputs,
        })
    }

    pub fn stats(&self) -> Stats {
        self.outputs.answerer.stats
    }

    pub fn set_chain(&mut self, sequence: usize, chain: Option<Chain>) {
        self.outputs.answerer.chains[sequence] = chain;
    }

    /// Takes one step towards the masks that a sequence's chain needs after `inputs`, and returns whether they are ready.
    pub fn prepare_masks(&mut self, sequence: usize, inputs: &[Input]) -> Result<bool> {
        let Answerer { chains, sampler, .. } = &mut self.outputs.answerer;
        let (position, Some(chain)) = (inputs.len() as u32, &chains[sequence]) else { return Ok(true) };
        sampler.prepare_masks(chain, position, (0..position).rev().zip(inputs.iter().rev()), 1)
    }

    /// Chooses from a row of the caller's, as `chain` would at the end of the sequence.
    pub async fn sample(&mut self, row: &[f32], chain: &Chain, sequence: usize) -> Result<u32> {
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
        let position = self.kv_cache.range(sequence).map_or(0, |(_, last)| last + 1);
        let history = self.kv_cache.history(sequence, self.kv_cache.sequences()[sequence].len());
        while !self.outputs.answerer.sampler.prepare_masks(chain, position, history.clone(), 1)? {
            pause().await;
        }
        match self.outputs.answerer.sampler.sample(chain, &mut Row::whole(row), position, history)? {
            Sampled::Token(token, _) => Ok(token),
            Sampled::Candidates(_) => {
                bail!(InvalidArgument, "to choose a token, the chain must end in \"greedy\" or \"dist\"")
            }
        }
    }

    /// Empties all sequences, and encodes a spectrogram. After a failure the context has no audio.
    pub async fn set_audio(&mut self, spectrogram: &[f32]) -> Result<()> {
        self.kv_cache.keep(None);
        self.audio.set(&self.model, &mut self.session, spectrogram).await
    }

    /// All or nothing: after an error, or if the future is dropped, the KV cache is as it was.
    pub async fn decode(&mut self, batch: &Batch, sink: &mut dyn Sink) -> Result<()> {
        if batch.entries().any(|entry| entry.needs_logits()) {
            self.model.traits().require_logits()?;
        }
        self.decode_any(batch, sink).await
    }

    /// Writes a sequence as bytes, for [`KvCache::restore`].
    pub async fn save(&mut self, sequence: usize, out: &mut impl StateWriter) -> Result<()> {
        let Self { model, session, kv_cache, pass_size, outputs, .. } = self;
        ensure!(model.audio_encoder.is_empty(), Unsupported, "a transcriber's sequences cannot be saved");
        outputs.answerer.stats.tokens += kv_cache.refresh_whole(sequence, session, *pass_size).await?;
        kv_cache.save(model, session, sequence, out).await
    }

    /// Undoes the latest decode, which had this batch, if nothing has happened since.
    pub fn retract(&mut self, batch: &Batch) {
        self.kv_cache.retract(batch);
        self.decodes -= 1;
    }

    /// Like [`Self::decode`], but also for a classifier. Its logits stand for labels, so entries may ask only for raw rows.
    pub(crate) async fn decode_any(&mut self, batch: &Batch, sink: &mut dyn Sink) -> Result<()> {
        let has_audio = self.plan.cross_cells == 0 || self.audio.is_set;
        ensure!(has_audio, InvalidState, "the context has no audio to attend to; call setAudio first");
        let Self { plan, session, kv_cache, pass_size, outputs, prober, placed, pass_outputs, .. } = self;
        batch.check(plan, kv_cache.sequences().len())?;
        let raw_rows = outputs.answerer.check_size(batch, plan.vocab_size, 0)?;
        outputs.answerer.chains.iter_mut().flatten().for_each(|chain| chain.begin_decode(self.decodes));
        let appended = kv_cache.append(batch, session, placed).await?;
        // The size of attention weights is known only now that the entries have their places.
        if let probed @ 1.. = prober.check(batch, placed)? {
            outputs.answerer.check_size(batch, plan.vocab_size, probed)?;
        }
        sink.begin(placed, raw_rows)?;

        let mut first = 0;
        while let Some(entry) = placed.get(first) {
            // A batch that fails goes back to its start.
            let held = [&placed[..], &placed[first..]];
            outputs.answerer.stats.tokens += appended.kv_cache.refresh_before(entry, held, session, *pass_size).await?;
            let count = pass_size.cut(placed.len() - first, &|nth| plan.joins(&placed[first + nth].input))?;
            let entries = appended.kv_cache.ready(&placed[first..][..count]);
            appended.kv_cache.prepare_windows(entries, held, session).await?;
            let kv_cache = &*appended.kv_cache;
            pass_outputs.clear();
            pass_outputs
                .extend((0..entries.len() as u32).filter(|&row| prober.is_output(&batch.entry(first + row as usize))));

            let pass = kv_cache.pass(entries, pass_outputs);
            let (wanted, last) = prober.probes_of((first..first + entries.len()).map(|index| batch.entry(index)))?;
            let mut take = |Probe { point, entry }, numbers: &[f32]| {
                require_finite(&entries[entry as usize], is_finite(numbers))?;
                sink.put(first + entry as usize, Output::Probe(point, numbers))
            };
            session.run_probed(&pass, &mut Probes { wanted: &wanted, last, take: Some(&mut take) }).await?;
            outputs.answerer.stats.tokens += entries.len() as u64;
            outputs.deliver(session, Finished { plan, kv_cache, batch, first, pass }, sink).await?;
            first += entries.len();
            sink.end_pass(first)?;
        }
        appended.commit();
        // The entries' adapters may be freed before the next decode.
        placed.clear();
        self.decodes += 1;
        Ok(())
    }
}

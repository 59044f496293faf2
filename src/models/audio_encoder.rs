//! Runs a transcriber's encoder on one window of a spectrogram.

use super::graph::TAPS;
use super::model::Model;
use std::rc::Rc;
use weft_core::Vector;
use weft_core::backend::{Allocations, Backend, KvType, Limits, Pass, PassEntry, PassProgress, Session};
use weft_core::error::{Result, error};
use weft_core::heap::{self, zeroed};
use weft_core::pause::pause;
use weft_core::plan::Plan;

/// The second convolution takes every second frame.
const STRIDE: usize = 2;
const PURPOSE: &str = "the audio";

pub struct AudioEncoder<B: Backend> {
    /// That of the first convolution, and that of all the rest.
    stages: Vec<Stage<B>>,
}

struct Stage<B: Backend> {
    plan: Rc<Plan>,
    session: B::Session,
    entries: usize,
}

impl<B: Backend> AudioEncoder<B> {
    pub fn new(model: &Model<B>, kv_type: KvType) -> Result<Self> {
        let (mut stages, cells) = (Vec::new(), model.plan.cross_cells);
        for (plan, entries) in model.audio_encoder.iter().zip([STRIDE * cells, cells]) {
            let (plan, mut limits) = (Rc::new(plan.clone()), Limits { cells, ..Limits::without_memory(entries) });
            limits.kv_format.kv_type = kv_type;
            let session = model.backend.clone().open(plan.clone(), limits, &mut Allocations::default())?;
            stages.push(Stage { plan, session, entries });
        }
        Ok(Self { stages })
    }

    /// The session that stores the keys and values for cross-attention.
    pub fn session(&mut self) -> &mut B::Session {
        &mut self.stages[1].session
    }

    /// Takes `[frame][mel bin]`.
    pub async fn encode(&mut self, spectrogram: &[f32]) -> Result<()> {
        let [stem, rest] = &mut self.stages[..] else { unreachable!("the model is a transcriber") };
        stem.run(spectrogram, 1).await?;
        let width = stem.plan.widths[stem.plan.hidden.0];
        let mut frames = zeroed(stem.entries as u64 * width as u64, PURPOSE)?;
        for (output, frame) in frames.chunks_mut(width).enumerate() {
            frame.copy_from_slice(stem.session.read_value(stem.plan.hidden, output).await?);
        }
        rest.run(&frames, STRIDE).await
    }
}

impl<B: Backend> Stage<B> {
    /// Runs the plan with an entry for each `stride` frames, which holds those around it. Beyond the ends lie zeros.
    async fn run(&mut self, frames: &[f32], stride: usize) -> Result<()> {
        let (count, channels) = (self.entries, frames.len() / (stride * self.entries));
        self.session.reserve(self.plan.cross_cells, 0).await?;
        heap::require((count * 4 * size_of::<PassEntry>()) as u64, PURPOSE)?;
        let mut entries = Vec::with_capacity(count);
        for index in 0..count {
            let mut numbers = zeroed::<f32>((channels * TAPS) as u64, PURPOSE)?;
            for tap in usize::from(index == 0)..TAPS {
                let frame = &frames[frames.len().min((stride * index + tap - 1) * channels)..];
                numbers.as_chunks_mut::<TAPS>().0.iter_mut().zip(frame).for_each(|(taps, &x)| taps[tap] = x);
            }
            let damaged = |_| error!(InvalidModel, "the audio encoder's numbers overflow: its weights are damaged");
            let input = Vector::new(numbers).map_err(damaged)?.into();
            entries.push(PassEntry { input, position: index as u32, index, visible: count, ..PassEntry::default() });
            if index % 64 == 63 {
                pause().await;
            }
        }
        let (all, progress) = ([Vec::from_iter(0..count as u32)], PassProgress::default());
        self.session.run(&Pass { progress: Some(&progress), ..Pass::new(&entries, &all[0], &all) }).await
    }
}

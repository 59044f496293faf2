//! Turns one tile of a picture into the vectors that a text model takes.

use super::file::EncoderFile;
use super::positions::Positions;
use crate::models::graph::{EncoderPlans, Merge};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, Pass, PassEntry, PassProgress, Session};
use weft_core::error::{Result, error};
use weft_core::heap::{self, zeroed};
use weft_core::pause::pause;
use weft_core::plan::Plan;
use weft_core::{Patch, Vector};
use weft_cpu::add_scaled;

/// The projector takes so many entries in a pass.
const PROJECTED_ENTRIES: usize = 64;

pub struct Tile {
    /// `[y][x][red, green, blue]`
    pub pixels: Vec<u8>,
    pub width: usize,
    /// For each channel, the number that each of its 256 levels stands for.
    pub levels: Vec<f32>,
}

pub struct ImageEncoder<B> {
    backend: Rc<B>,
    patches: Rc<Plan>,
    projector: Rc<Plan>,
    merge: Merge,
    merge_size: usize,
    patch_size: usize,
    /// The y, x and channel of each of a patch's numbers.
    pixel_order: Vec<[usize; 3]>,
    positions: Positions,
    position_table: Vec<f32>,
    /// A hash of its weights.
    pub fingerprint: u64,
}

impl<B: Backend> ImageEncoder<B> {
    pub(in crate::models) fn new(
        file: &EncoderFile,
        plans: EncoderPlans,
        position_table: Vec<f32>,
        backend: B,
        fingerprint: u64,
    ) -> Self {
        let (size, numbers) = (file.patch_size, file.patching.numbers);
        let source = |at: usize| match file.has_channels_last {
            true => [at / 3 / size % size, at / 3 % size, at % 3],
            false => [at / size % size, at % size, at / (numbers / 3)],
        };
        Self {
            backend: backend.into(),
            patches: plans.patches.into(),
            projector: plans.projector.into(),
            merge: plans.merge,
            merge_size: file.patching.merge_size,
            patch_size: size,
            pixel_order: (0..numbers).map(source).collect(),
            positions: file.family.positions,
            position_table,
            fingerprint,
        }
    }

    /// Gives `take` each part of each vector, with its offset among the numbers of all. `report` gets the share that is done.
    pub async fn encode(&self, tile: &Tile, report: &dyn Fn(f32), take: &mut dyn FnMut(usize, &[f32])) -> Result<()> {
        let entries = self.entries(tile).await?;
        let (count, all) = (entries.len(), [Vec::from_iter(0..entries.len() as u32)]);
        let mut session = self.open(&self.patches, count).await?;
        let progress = PassProgress::default();
        let pass = Pass { progress: Some(&progress), ..Pass::new(&entries, &all[0], &all) };
        {
            let mut run = pin!(session.run(&pass));
            poll_fn(|waker| (run.as_mut().poll(waker), report(progress.get())).0).await?;
        }
        drop(entries);

        let (projector, squares) = (&self.projector, count / self.merge_size.pow(2));
        let mut projecting = self.open(projector, PROJECTED_ENTRIES.min(squares)).await?;
        let (part_size, parts) = (projector.widths[projector.hidden.0], projector.results().count());
        for first in (0..squares).step_by(PROJECTED_ENTRIES) {
            let entries = self.merged(&mut session, first, PROJECTED_ENTRIES.min(squares - first)).await?;
            projecting.run(&Pass::new(&entries, &all[0][..entries.len()], &[vec![0]])).await?;
            for (part, value) in projector.results().enumerate() {
                for output in 0..entries.len() {
                    take(((first + output) * parts + part) * part_size, projecting.read_value(value, output).await?);
                }
            }
        }
        Ok(())
    }

    async fn open(&self, plan: &Rc<Plan>, entries: usize) -> Result<B::Session> {
        let limits = Limits { cells: entries, ..Limits::without_memory(entries) };
        let mut session = self.backend.clone().open(plan.clone(), limits, &mut Allocations::default())?;
        session.reserve(entries, 0).await?;
        Ok(session)
    }

    /// An entry for each patch. Those of one square stand together, since attention does not go by their order.
    async fn entries(&self, Tile { pixels, width, levels }: &Tile) -> Result<Vec<PassEntry>> {
        let (size, merge, plan) = (self.patch_size, self.merge_size, &self.patches);
        let grid = [pixels.len() / 3 / width, *width].map(|side| side / size / merge * merge);
        let (count, state_size, vector_size) = (grid[0] * grid[1], plan.widths[plan.hidden.0], plan.patch_size());
        heap::require((count * 4 * size_of::<PassEntry>()) as u64, "the picture")?;
        let mut entries = Vec::with_capacity(count);
        for index in 0..count {
            let (square, within, across) = (index / merge.pow(2), index % merge.pow(2), grid[1] / merge);
            let (row, column) = (square / across * merge + within / merge, square % across * merge + within % merge);
            let patch = Patch { row: row as u16, column: column as u16 };

            let mut numbers = zeroed::<f32>(vector_size as u64, "the picture")?;
            let corner = &pixels[3 * size * (row * width + column)..];
            for (number, &[y, x, channel]) in numbers.iter_mut().zip(&self.pixel_order) {
                *number = levels[256 * channel + usize::from(corner[3 * (y * width + x) + channel])];
            }
            for (row, weight) in self.positions.taps(self.position_table.len() / state_size, patch, grid)? {
                add_scaled(&mut numbers[vector_size - state_size..], &self.position_table[row * state_size..], weight);
            }
            let input = vector(numbers)?.with_patch(Some(patch)).into();
            entries.push(PassEntry { input, index, visible: count, ..PassEntry::default() });
            if index % 64 == 63 {
                pause().await;
            }
        }
        Ok(entries)
    }

    /// The projector's entries for `count` squares, from number `first` on.
    async fn merged(&self, session: &mut B::Session, first: usize, count: usize) -> Result<Vec<PassEntry>> {
        let (each, size) = (self.merge_size.pow(2), self.projector.patch_size() as u64);
        let mut squares = (0..count).map(|_| zeroed::<f32>(size, "the picture")).collect::<Result<Vec<_>>>()?;
        for (part, value) in self.patches.results().enumerate() {
            for patch in 0..count * each {
                let state = session.read_value(value, first * each + patch).await?;
                let (place, weight) = match self.merge {
                    Merge::Stack => (part * each + patch % each, 1.0),
                    Merge::Average => (part, (each as f32).recip()),
                };
                add_scaled(&mut squares[patch / each][place * state.len()..], state, weight);
            }
        }
        let entry = |numbers| Ok(PassEntry { input: vector(numbers)?.into(), visible: 1, ..PassEntry::default() });
        squares.into_iter().map(entry).collect()
    }
}

fn vector(numbers: Box<[f32]>) -> Result<Vector> {
    Vector::new(numbers)
        .map_err(|_| error!(InvalidModel, "the image encoder's numbers overflow: its weights are damaged"))
}

//! What the kernels are told of a pass, and the buffers that carry it.

use super::interventions::InterventionBuffer;
use crate::device::{Buffer, Device};
use crate::fusion::RowSet;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;
use weft_core::Patch;
use weft_core::backend::{Cache, Pass, PassEntry};
use weft_core::error::Result;
use weft_core::plan::{Plan, Rope};

/// Passes of up to so many rows run the mat-vec. It unpacks the weights for each row, but reads them from memory once.
const MAT_VEC_ROWS: usize = 8;
/// The most cells that one dispatch shifts.
pub const MAX_MOVES: usize = 4096;
/// Attention cuts each sequence into *parts*, so that a few queries still keep a GPU busy. This is the most parts.
const MAX_SPLITS: usize = 64;
/// A sequence gets one part for every so many keys, rounded up.
const MIN_PART_KEYS: usize = 128;
/// Sequences are cut only so far that all rows of the pass together have no more parts than this.
pub const MAX_PARTS: usize = 256;

/// The same as `Entry` in `pass.wgsl`, which explains the fields.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct GpuEntry {
    lookups: [u32; 4],
    vector: [u32; 2],
    row: u32,
    cells: [u32; 2],
    lists: [u32; 2],
    index: u32,
    window: [u32; 2],
    visible: u32,
    old_state: u32,
    new_state: u32,
    interventions: u32,
    run: [u32; 2],
}

/// The sizes of a row set that the dispatches' grids depend on.
#[derive(Clone, Copy, Default)]
pub struct PassShape {
    pub rows: usize,
    /// A *run* is consecutive rows of one sequence, which can share loads of its keys.
    pub runs: usize,
    pub longest_run: usize,
    /// The most keys that any row sees.
    pub keys: usize,
    /// The number of parts into which attention cuts each sequence.
    pub splits: usize,
    /// Whether the mat-muls are tiled.
    pub is_tiled: bool,
    /// Whether no row sees the cell of another, as in a step of generation.
    pub is_step: bool,
    /// Whether `KeepOutputs` has to move any row.
    pub has_moved: bool,
    /// How many rows want the weights of the attention that has just run.
    pub probes: usize,
}

impl PassShape {
    pub fn of(rows: usize) -> Self {
        Self { rows, is_tiled: rows > MAT_VEC_ROWS, ..Self::default() }
    }
}

pub struct RowBuffers {
    /// A `Header` of `pass.wgsl`.
    pub header: Buffer,
    /// A [`GpuEntry`] for each row.
    pub entries: Buffer,
    pub shape: PassShape,
}

pub struct PassBuffers {
    /// One for each [`RowSet`].
    pub row_sets: [RowBuffers; 3],
    /// The cells of the pass's sequences, one list after the other. A shift has its moves here.
    pub lists: Buffer,
    /// The input vectors of the pass, one after the other.
    pub vectors: Buffer,
    pub interventions: InterventionBuffer,
    /// For each RoPE of the plan, a table of the rotations of this pass: `[entry][pairs / 4][cos, sin]`.
    pub rotations: Buffer,
    /// Where each table starts, in [`Rotation`]s.
    pub rope_tables: Vec<usize>,
    /// Where each sequence's list starts in `lists`, if the sequence is in the pass.
    list_starts: Vec<Option<u32>>,
    // These are kept between passes, so that writing one allocates nothing.
    /// Where each entry's vector starts and ends in `vectors`, in units of four numbers.
    vector_places: Vec<[u32; 2]>,
    entries: Vec<GpuEntry>,
    table: Vec<Rotation>,
}

/// The cosines and the sines of four pairs.
type Rotation = [[f32; 4]; 2];

/// The rotation by so many positions: `[pairs / 4]`.
fn rotation(
    rope: &Rope,
    long_rope: bool,
    (positions, patch): (f64, Option<Patch>),
    magnitude: f64,
) -> impl Iterator<Item = Rotation> {
    let frequencies = rope.frequencies_for(long_rope);
    (0..frequencies.len()).step_by(4).map(move |first| {
        let angle = |pair: usize| (positions + rope.offset(pair, patch)) * frequencies[pair];
        let pairs = [0, 1, 2, 3].map(|lane| angle(first + lane).sin_cos());
        [pairs.map(|(_, cos)| (magnitude * cos) as f32), pairs.map(|(sin, _)| (magnitude * sin) as f32)]
    })
}

impl PassBuffers {
    pub fn new(device: &Device, plan: &Plan, rows: usize, cells: usize) -> Result<Self> {
        let buffer = |count: usize, each: usize| device.buffer(count as u64 * each as u64, "a pass");
        let row_set = || -> Result<RowBuffers> {
            let (header, entries) = (buffer(3, 4)?, buffer(rows, size_of::<GpuEntry>())?);
            Ok(RowBuffers { header, entries, shape: PassShape::default() })
        };
        let (mut rope_tables, mut end) = (Vec::new(), 0);
        for rope in &plan.ropes {
            rope_tables.push(end);
            end += rows * rope.frequencies.len() / 4;
        }
        let (list_starts, vector_places, entries, table) = Default::default();
        Ok(Self {
            row_sets: [row_set()?, row_set()?, row_set()?],
            lists: buffer(cells.max(2 * MAX_MOVES), 4)?,
            vectors: buffer(0, 0)?,
            interventions: InterventionBuffer::new(device)?,
            rotations: buffer(end, size_of::<Rotation>())?,
            rope_tables,
            list_starts,
            vector_places,
            entries,
            table,
        })
    }

    /// Lays out the pass's lists of cells. Returns a buffer that is too small for the pass, if one is, and the bytes that it
    /// needs: for more input vectors than any pass had before, or since sequences that share cells each list them.
    pub fn lay_out(&mut self, pass: &Pass<'_>) -> Option<(&mut Buffer, u64)> {
        self.list_starts.clear();
        self.list_starts.resize(pass.sequences.len(), None);
        let mut list_bytes = 0;
        for entry in pass.entries {
            self.list_starts[entry.sequence].get_or_insert_with(|| {
                let start = list_bytes / 4;
                let swa_len = pass.swa_sequences.get(entry.sequence).map_or(0, Vec::len);
                list_bytes += 4 * (pass.sequences[entry.sequence].len() + swa_len) as u64;
                start as u32
            });
        }
        let vectors = pass.entries.iter().filter_map(|entry| entry.input.vector());
        let vector_bytes = vectors.map(|vector| size_of_val(vector) as u64).sum();
        let needs = [(&mut self.lists, list_bytes), (&mut self.vectors, vector_bytes)];
        needs.into_iter().find(|(buffer, bytes)| buffer.bytes < *bytes)
    }

    /// Writes all that the kernels need of a pass. [`Self::lay_out`] must come first.
    pub fn write(&mut self, plan: &Plan, pass: &Pass<'_>) {
        for (sequence, (cells, start)) in pass.sequences.iter().zip(&self.list_starts).enumerate() {
            let Some(start) = start.map(u64::from) else { continue };
            self.lists.write(4 * start, cells);
            if let Some(swa_cells) = pass.swa_sequences.get(sequence) {
                self.lists.write(4 * (start + cells.len() as u64), swa_cells);
            }
        }
        self.vector_places.clear();
        for entry in pass.entries {
            let start = self.vector_places.last().map_or(0, |place| place[1]);
            let vector = entry.input.vector().inspect(|vector| self.vectors.write(16 * u64::from(start), vector));
            self.vector_places.push([start, start + vector.map_or(0, |vector| vector.len() as u32 / 4)]);
        }
        for (index, rope) in plan.ropes.iter().enumerate() {
            for entry in pass.entries {
                self.table.extend(rotation(
                    rope,
                    entry.long_rope,
                    (entry.rotary_position.into(), entry.input.patch()),
                    rope.magnitude_at(entry.rotary_position),
                ));
            }
            self.write_table(index);
        }
        self.write_rows(plan, pass, RowSet::Entries, &mut (0..pass.entries.len() as u32));
        self.write_rows(plan, pass, RowSet::Outputs, &mut pass.outputs.iter().copied());
    }

    /// Writes the rotation that the moves of a shift share, as the first row of each table.
    pub fn write_shift(&mut self, plan: &Plan, delta: i32, long_rope: bool) {
        for (index, rope) in plan.ropes.iter().enumerate() {
            self.table.extend(rotation(rope, long_rope, (delta.into(), None), 1.0));
            self.write_table(index);
        }
    }

    /// From now on, attention takes only these rows of each run.
    pub fn limit_attention(&mut self, rows: Range<usize>) {
        let buffers = &mut self.row_sets[RowSet::Entries as usize];
        buffers.shape.longest_run = rows.len();
        buffers.header.write(8, &[rows.start as u32]);
    }

    /// Says which outputs to project.
    pub fn write_projected(&mut self, outputs: &[u32]) {
        self.entries.extend(outputs.iter().map(|&row| GpuEntry { row, ..GpuEntry::default() }));
        self.write_entries(RowSet::Projected, PassShape::of(outputs.len()));
    }

    /// Where the token of one of the pass's entries lies.
    pub fn token_of(&self, entry: usize) -> (&Buffer, u64) {
        (&self.row_sets[RowSet::Entries as usize].entries, (entry * size_of::<GpuEntry>()) as u64)
    }

    fn write_table(&mut self, rope: usize) {
        self.rotations.write((self.rope_tables[rope] * size_of::<Rotation>()) as u64, &self.table);
        self.table.clear();
    }

    fn write_entries(&mut self, row_set: RowSet, shape: PassShape) {
        let buffers = &mut self.row_sets[row_set as usize];
        buffers.shape = shape;
        buffers.header.write(0, &[shape.rows as u32, shape.splits as u32, 0]);
        buffers.entries.write(0, &self.entries);
        self.entries.clear();
    }

    fn write_rows(&mut self, plan: &Plan, pass: &Pass<'_>, row_set: RowSet, rows: &mut dyn Iterator<Item = u32>) {
        let entries = &mut self.entries;
        entries.extend(rows.map(|row| {
            let entry = &pass.entries[row as usize];
            let list = self.list_starts[entry.sequence].unwrap_or_default();
            let swa_cell = if pass.swa_sequences.is_empty() { 0 } else { pass.in_cache(Cache::Swa).own_cell(entry) };
            GpuEntry {
                lookups: [entry.input.table_row(), entry.position, entry.token_type, 0],
                vector: self.vector_places[row as usize],
                row,
                cells: [pass.own_cell(entry), swa_cell],
                lists: [list, list + pass.sequences[entry.sequence].len() as u32],
                index: entry.index as u32,
                window: [entry.window.start as u32, entry.window.end as u32],
                visible: entry.visible as u32,
                old_state: entry.state.from.unwrap_or(u32::MAX),
                new_state: entry.state.to,
                interventions: entry
                    .interventions
                    .as_ref()
                    .and_then(|own| self.interventions.place_of(own.hash))
                    .unwrap_or(0),
                run: [0; 2],
            }
        }));

        let (mut shape, mut start) = (PassShape::of(entries.len()), 0);
        while let Some(&GpuEntry { lists, .. }) = entries.get(start) {
            let length = entries[start..].iter().take_while(|entry| entry.lists == lists).count();
            entries[shape.runs].run = [start as u32, (start + length) as u32];
            (shape.runs, shape.longest_run) = (shape.runs + 1, shape.longest_run.max(length));
            start += length;
        }
        shape.keys = entries.iter().map(|entry| entry.visible as usize).fold(plan.cross_cells, usize::max);
        shape.splits = shape.keys.div_ceil(MIN_PART_KEYS).min(MAX_PARTS / shape.rows.max(1)).clamp(1, MAX_SPLITS);
        shape.has_moved = (0..).zip(&*entries).any(|(place, entry)| entry.row != place);
        shape.is_step = shape.longest_run == 1 && sees_no_other(pass);
        self.write_entries(row_set, shape);
    }
}

/// Whether each entry is the last that it sees, and sees no cell that another entry of the pass writes. An entry comes
/// after those that it sees, so if any of its earlier cells is new, the one just before it is.
fn sees_no_other(pass: &Pass<'_>) -> bool {
    let is_new = |cell: &u32| pass.entries.iter().any(|other| pass.own_cell(other) == *cell);
    let follows_new = |entry: &PassEntry| pass.sequences[entry.sequence][..entry.index].last().is_some_and(is_new);
    pass.entries.iter().all(|entry| entry.visible == entry.index + 1 && !follows_new(entry))
}

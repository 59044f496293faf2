//! Runs a schedule over one context's buffers and cells.

use super::attention::{self, Attention, Extent};
use super::cells::{CacheLayout, Cells};
use super::matrix::{self, MAX_FUSED};
use super::rotation::{self, Turn};
use super::schedule::{Schedule, Step};
use super::simd::{F16Reader, narrow_f16, v128};
use super::threads::{Cut, Tiles};
use super::{Cpu, elementwise};
use crate::backend::{Allocations, InputSquares, Limits, Op, Pass, Plan, Session, Value, Weight};
use crate::error::{Result, zeroed};
use crate::pause::pause;
use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use std::mem::take;
use std::rc::Rc;

pub struct CpuSession {
    steps: Vec<Step>,
    machine: Machine,
    /// The hidden states that [`Session::project`] has picked, and their logits.
    picked: Box<[v128]>,
    logits: Box<[v128]>,
    /// For each step, once inputs are tapped.
    input_squares: Vec<InputSquares>,
}

/// All that a step reads and writes.
struct Machine {
    cpu: Rc<Cpu>,
    plan: Rc<Plan>,
    values: Values,
    cells: Cells,
    caches: Vec<CacheLayout>,
    /// For each rope, the turns of a pass's entries, one after another.
    turns: Vec<Box<Turn>>,
    quantized: Box<[v128]>,
    attention: attention::Scratch,
    /// One head, on its way from one cell to another.
    head: Box<[[v128; 2]]>,
}

struct Values {
    buffers: Vec<Box<[v128]>>,
    buffer_of: Vec<usize>,
    /// In vectors, for each buffer.
    widths: Vec<usize>,
    /// Fewer than the pass's entries once only the outputs are kept.
    rows: usize,
}

impl Values {
    fn width(&self, value: Value) -> usize {
        self.widths[self.buffer_of[value.0]]
    }

    fn all(&self, value: Value) -> &[v128] {
        &self.buffers[self.buffer_of[value.0]][..self.rows * self.width(value)]
    }

    fn row(&self, value: Value, row: usize) -> &[v128] {
        &self.all(value)[row * self.width(value)..][..self.width(value)]
    }

    fn buffer(&mut self, value: Value) -> &mut Box<[v128]> {
        &mut self.buffers[self.buffer_of[value.0]]
    }

    /// Lends one value for writing and the others for reading.
    fn write(&mut self, value: Value, write: impl FnOnce(&Self, &mut [v128])) {
        let mut buffer = take(self.buffer(value));
        write(self, &mut buffer[..self.rows * self.width(value)]);
        *self.buffer(value) = buffer;
    }
}

impl CpuSession {
    pub fn new(cpu: Rc<Cpu>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self> {
        let Schedule { steps, buffers, buffer_widths } = Schedule::new(&plan, |weight| cpu.matrix(weight).kind());
        let entries = limits.pass_entries as u64;
        let purpose = "one pass; a smaller microBatchSize needs less";
        let widths: Vec<_> = buffer_widths.iter().map(|width| width / 4).collect();
        let widest = plan.widths.iter().copied().max().unwrap_or(0) as u64;
        let extent = attention_extent(&plan);
        let (cells, caches) = Cells::new(&plan.caches, limits.cells);
        let turns = plan.ropes.iter().map(|rope| zeroed(entries * rotation::turn_len(rope) as u64, purpose));
        Ok(Self {
            steps,
            picked: outputs.reserve(limits.projected_rows * plan.hidden_size() / 4)?,
            logits: outputs.reserve(limits.projected_rows * plan.vocab_size.div_ceil(4))?,
            input_squares: Vec::new(),
            machine: Machine {
                values: Values {
                    buffers: widths
                        .iter()
                        .map(|&width| zeroed(entries * width as u64, purpose))
                        .collect::<Result<_>>()?,
                    buffer_of: buffers,
                    widths,
                    rows: 0,
                },
                cells,
                caches,
                turns: turns.collect::<Result<_>>()?,
                quantized: zeroed(matrix::scratch_len(entries * widest), purpose)?,
                attention: attention::Scratch::new(extent, limits, cpu.pool.threads())?,
                head: zeroed(extent.head_size as u64 / 8, purpose)?,
                cpu,
                plan,
            },
        })
    }
}

fn attention_extent(plan: &Plan) -> Extent {
    let mut extent = Extent::default();
    for op in &plan.ops {
        if let Op::Attention { queries, cache, .. } = *op {
            let cache = plan.caches[cache];
            let query_heads = plan.widths[queries.0] / cache.head_size;
            extent.query_heads = extent.query_heads.max(query_heads);
            extent.group = extent.group.max(query_heads / cache.heads);
            extent.head_size = extent.head_size.max(cache.head_size);
        }
    }
    extent
}

impl Machine {
    fn begin(&mut self, pass: &Pass<'_>) {
        self.values.rows = pass.entries.len();
        for (rope, turns) in self.plan.ropes.iter().zip(&mut self.turns) {
            for (entry, turn) in pass.entries.iter().zip(turns.chunks_exact_mut(rotation::turn_len(rope))) {
                rotation::fill_turn(rope, entry.position.into(), turn);
            }
        }
    }

    fn multiply(&mut self, input: Value, products: &[(Weight, Value)]) {
        let mut outs: [Box<[v128]>; MAX_FUSED] = Default::default();
        products.iter().zip(&mut outs).for_each(|(&(_, value), out)| *out = take(self.values.buffer(value)));
        let pairs = products.iter().zip(&mut outs).map(|(&(weight, _), out)| (self.cpu.matrix(weight), &mut **out));
        matrix::multiply(&self.cpu.pool, self.values.all(input), &mut self.quantized, pairs);
        products.iter().zip(outs).for_each(|(&(_, value), out)| *self.values.buffer(value) = out);
    }

    fn apply(&mut self, op: &Op, pass: &Pass<'_>) {
        let Self { cpu, plan, values, cells, .. } = self;
        let mut for_each_row = |target, work: &(dyn Fn(&Values, usize, &mut [v128]) + Sync)| {
            values.write(target, |values, out| {
                Tiles::new(&cpu.pool, out, values.width(target), Cut::Rows { unit: 8 })
                    .run(&cpu.pool, |mut tile, _| tile.rows().for_each(|row| work(values, row, tile.row(row))));
            });
        };
        match *op {
            Op::Embed { table, out } => {
                let table = cpu.matrix(table);
                for_each_row(out, &|_, row, out| table.read_row(pass.entries[row].token as usize, out));
            }
            Op::RmsNorm { input, gain, epsilon, out } => {
                let gain = cpu.vector(gain);
                for_each_row(out, &|values, row, out| {
                    elementwise::rms_norm(values.row(input, row), gain, epsilon, out)
                });
            }
            Op::Rope { target, rope } => {
                let (turns, rope) = (&self.turns[rope], &plan.ropes[rope]);
                let len = rotation::turn_len(rope);
                for_each_row(target, &|_, row, heads| rotation::rotate(rope, &turns[row * len..][..len], heads));
            }
            Op::SwiGlu { target, up } => {
                for_each_row(target, &|values, row, gate| elementwise::swiglu(gate, values.row(up, row)));
            }
            Op::Add { target, addend } => {
                for_each_row(target, &|values, row, sum| elementwise::add(sum, values.row(addend, row)));
            }
            Op::Attention { queries, keys, values: new_values, cache, scale, out } => {
                let cache = self.caches[cache];
                for (row, entry) in pass.entries.iter().enumerate() {
                    let heads = [keys, new_values].map(|x| values.row(x, row).chunks_exact(cache.head_size() / 4));
                    for (head, floats) in cache.all().zip(heads.into_iter().flatten()) {
                        narrow(floats.as_chunks().0, cells.get_mut(head, pass.own_cell(entry)));
                    }
                }
                values.write(out, |values, out| {
                    let attention = Attention { pass, cells, cache, queries: values.all(queries), scale };
                    attention.run(&cpu.pool, &mut self.attention, out);
                });
            }
            Op::KeepOutputs { ref targets } => {
                for &target in targets {
                    let width = values.width(target);
                    for (to, from) in pass.outputs.iter().map(|&entry| entry as usize * width).enumerate() {
                        values.buffer(target).copy_within(from..from + width, to * width);
                    }
                }
                values.rows = pass.outputs.len();
            }
            Op::MatMul { input, weight, out } => self.multiply(input, &[(weight, out)]),
        }
    }
}

fn narrow(floats: &[[v128; 2]], halves: &mut [v128]) {
    halves.iter_mut().zip(floats).for_each(|(halves, &floats)| *halves = narrow_f16(floats));
}

impl Session for CpuSession {
    fn commit_cells(&mut self, count: usize) -> Result<()> {
        self.machine.cells.commit(count)
    }

    async fn run(&mut self, pass: &Pass<'_>) -> Result<()> {
        let machine = &mut self.machine;
        machine.begin(pass);
        for (index, step) in self.steps.iter().enumerate() {
            match step {
                _ if machine.values.rows == 0 => break,
                Step::Other(op) => machine.apply(op, pass),
                Step::MatMuls { input, products } => {
                    if let Some(squares) = self.input_squares.get_mut(index) {
                        (0..machine.values.rows)
                            .for_each(|row| squares.add(cast_slice(machine.values.row(*input, row))));
                    }
                    machine.multiply(*input, products);
                    pause().await;
                }
            }
        }
        Ok(())
    }

    async fn hidden(&mut self, output: usize) -> Result<&[f32]> {
        Ok(cast_slice(self.machine.values.row(self.machine.plan.hidden, output)))
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        let Machine { cpu, plan, values, quantized, .. } = &mut self.machine;
        let width = values.width(plan.hidden);
        let picked = &mut self.picked[..outputs.len() * width];
        for (&output, row) in outputs.iter().zip(picked.chunks_exact_mut(width)) {
            row.copy_from_slice(values.row(plan.hidden, output as usize));
        }
        let product = (cpu.matrix(plan.projection), &mut *self.logits);
        matrix::multiply(&cpu.pool, picked, quantized, [product].into_iter());
        let rows = self.logits.chunks_exact(plan.vocab_size.div_ceil(4)).take(outputs.len());
        Ok(rows.map(|row| &cast_slice(row)[..plan.vocab_size]))
    }

    fn shift_cell(&mut self, source: u32, target: u32, delta: i32) {
        let Machine { plan, cells, caches, turns, head: floats, .. } = &mut self.machine;
        for (rope, turns) in plan.ropes.iter().zip(&mut *turns) {
            rotation::fill_turn(rope, delta.into(), turns);
        }
        let reader = F16Reader::new();
        for (cache, layout) in plan.caches.iter().zip(caches) {
            let (rope, floats) = (&plan.ropes[cache.rope], &mut floats[..cache.head_size / 8]);
            // Values need no turning, only carrying over.
            for (index, head) in layout.all().enumerate().take(cache.heads * if source == target { 1 } else { 2 }) {
                floats.iter_mut().zip(cells.get(head, source)).for_each(|(out, &halves)| *out = reader.widen(halves));
                if index < cache.heads {
                    rotation::rotate(rope, &turns[cache.rope][..rotation::turn_len(rope)], floats.as_flattened_mut());
                }
                narrow(floats, cells.get_mut(head, target));
            }
        }
    }

    async fn read_cell(&mut self, cell: u32, mut out: &mut [f16]) -> Result<()> {
        for head in self.machine.caches.iter().flat_map(|cache| cache.all()) {
            let stored = cast_slice(self.machine.cells.get(head, cell));
            out.split_off_mut(..stored.len()).expect("room for a cell").copy_from_slice(stored);
        }
        Ok(())
    }

    fn write_cell(&mut self, cell: u32, mut data: &[f16]) {
        for head in self.machine.caches.iter().flat_map(|cache| cache.all()) {
            let stored: &mut [f16] = cast_slice_mut(self.machine.cells.get_mut(head, cell));
            stored.copy_from_slice(data.split_off(..stored.len()).expect("a whole cell"));
        }
    }

    fn tap_inputs(&mut self) {
        self.input_squares.resize(self.steps.len(), InputSquares::default());
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        let mut all = Vec::new();
        for (step, squares) in self.steps.iter().zip(&self.input_squares) {
            if let Step::MatMuls { products, .. } = step {
                all.extend(products.iter().map(|&(weight, _)| (weight, squares.clone())));
            }
        }
        Ok(all)
    }
}

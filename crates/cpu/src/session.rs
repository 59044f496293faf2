//! One context on the CPU. It walks the fused ops for each pass, and projects the outputs to logits.

use crate::executor::Executor;
use crate::experts::ExpertLayer;
use crate::fusion::{FusedOp, Schedule};
use crate::head::Head;
use crate::values::Values;
use crate::weights::Cpu;
use bytemuck::cast_slice;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use weft_core::backend::{Allocations, Cache, InputSquares, Limits, Pass, PassEntry, Probes, Session};
use weft_core::error::Result;
use weft_core::pause::pause;
use weft_core::plan::{Op, Plan, Projection, Value, Weight};
use weft_core::sampling::Shortlist;

/// A pause costs microseconds, since the worker then reads its clock. So a single token takes one only after each layer's
/// four mat-muls.
const MAT_VECS_PER_PAUSE: usize = 4;

/// An encoder's pass goes through each stage in blocks of so many entries. They bound its memory, and the time between two
/// pauses: each thread has about `BLOCK_WORK` multiply-adds in an op.
const BLOCK_ROWS: RangeInclusive<usize> = 32..=512;
const BLOCK_WORK: usize = 1 << 28;
/// An encoder gets all its cells at once, and zeroing them takes time too.
const CELLS_PER_PAUSE: usize = 2048;

pub struct CpuSession {
    fused_ops: Vec<FusedOp>,
    stages: Vec<Range<usize>>,
    executor: Executor,
    /// The entries that go on after [`Op::KeepOutputs`].
    outputs: Vec<PassEntry>,
    head: Head,
    /// The squares of each fused op's inputs, by expert. It is empty unless they are being collected.
    input_squares: Vec<Vec<InputSquares>>,
}

impl CpuSession {
    pub fn new(cpu: Rc<Cpu>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self> {
        let schedule = Schedule::new(&plan, |weight| cpu.matrix(weight).shape);
        let most_rows = if plan.bidirectional { *BLOCK_ROWS.end() } else { usize::MAX };
        let values = Values::new(schedule.sharing, limits.pass_entries, most_rows.min(limits.pass_entries))?;
        Ok(Self {
            fused_ops: schedule.fused_ops,
            stages: schedule.stages,
            outputs: Vec::with_capacity(limits.pass_entries),
            head: Head::new(&plan, limits, outputs)?,
            input_squares: Vec::new(),
            executor: Executor::new(cpu, plan, limits, values)?,
        })
    }

    /// Gives the head the hidden states of some outputs.
    fn pick(&mut self, outputs: &[u32]) -> Projection {
        let (values, projection) = (&self.executor.values, self.executor.plan.projection);
        let projection = projection.expect("only models with a projection are asked for logits");
        for (&output, row) in outputs.iter().zip(self.head.inputs.chunks_exact_mut(values.width(projection.input))) {
            row.copy_from_slice(values.result(projection.input, output as usize));
        }
        projection
    }

    fn block_rows(&self, pass: &Pass<'_>) -> usize {
        let Executor { plan, cpu, .. } = &self.executor;
        if !plan.bidirectional {
            return pass.entries.len();
        }
        let keys = pass.entries.iter().map(|entry| entry.visible).fold(1, usize::max);
        let work = |op: &Op| match *op {
            Op::MatMul { input, out, .. } => plan.widths[input.0].saturating_mul(plan.widths[out.0]),
            Op::Attention { out, .. } => plan.widths[out.0].saturating_mul(2 * keys),
            _ => 1,
        };
        let rows = (BLOCK_WORK / plan.ops.iter().map(work).fold(1, usize::max)).saturating_mul(cpu.pool.threads());
        rows.clamp(*BLOCK_ROWS.start(), *BLOCK_ROWS.end()).next_power_of_two()
    }
}

/// Consecutive rows of a pass.
struct Block<'a> {
    /// It has only the block's entries.
    pass: Pass<'a>,
    first: usize,
    /// The pass's outputs, once the rows are those.
    kept: Option<&'a [u32]>,
}

/// Runs some fused ops on one block.
async fn run_block(
    executor: &mut Executor,
    fused_ops: &[FusedOp],
    squares: &mut [Vec<InputSquares>],
    Block { ref pass, first, kept }: Block<'_>,
    probes: &mut Probes<'_>,
) -> Result<()> {
    if fused_ops.iter().any(|fused_op| matches!(fused_op, FusedOp::Other(Op::Rope { .. }))) {
        executor.fill_rotations(pass.entries);
    }
    let (rows, mut multiplied) = (pass.entries.len(), 0);
    for (index, fused_op) in fused_ops.iter().enumerate() {
        match fused_op {
            FusedOp::Other(op) => {
                executor.apply(op, pass);
                for &probe in op.point().map_or(&[][..], |point| probes.at(point)) {
                    if let Some(row) = probe.row(kept).checked_sub(first).filter(|&row| row < rows) {
                        executor.probe(op, pass, row, probe, probes)?;
                        pause().await;
                    }
                }
                continue;
            }
            FusedOp::Experts(layer) => {
                squares.get_mut(index).into_iter().for_each(|squares| layer.add_squares(&executor.values, squares));
                executor.multiply_experts(layer);
            }
            FusedOp::MatMuls { input, products, epilogue } => {
                if let Some(squares) = squares.get_mut(index) {
                    (0..rows).for_each(|row| squares[0].add(cast_slice(executor.values.row(*input, row))));
                }
                executor.multiply(pass.entries, *input, products, *epilogue)?;
            }
        }
        multiplied += 1;
        if rows > 1 || multiplied % MAT_VECS_PER_PAUSE == 0 {
            pause().await;
        }
    }
    Ok(())
}

impl Session for CpuSession {
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()> {
        let Executor { plan, cells: store, states: buffers, .. } = &mut self.executor;
        buffers.commit(states)?;
        store.pages[Cache::Cross as usize].commit(plan.cross_cells)?;
        for part in (CELLS_PER_PAUSE..cells).step_by(CELLS_PER_PAUSE).filter(|_| plan.bidirectional) {
            store.pages[Cache::Main as usize].commit(part)?;
            pause().await;
        }
        store.pages[Cache::Main as usize].commit(cells)
    }

    async fn reserve_swa(&mut self, cells: usize) -> Result<()> {
        self.executor.cells.pages[Cache::Swa as usize].commit(cells)
    }

    async fn swap_cross_cache(&mut self, other: &mut Self) -> Result<()> {
        let [own, other] = [self, other].map(|session| &mut session.executor.cells.pages[Cache::Cross as usize]);
        std::mem::swap(own, other);
        Ok(())
    }

    async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()> {
        self.outputs.clear();
        self.outputs.extend(pass.outputs.iter().map(|&entry| pass.entries[entry as usize].clone()));
        let (rows, executor, mut entries) = (self.block_rows(pass), &mut self.executor, pass.entries);
        executor.overflow = None;
        let position_of = |last| {
            self.fused_ops
                .iter()
                .position(|fused_op| matches!(fused_op, FusedOp::Other(op) if op.point() == Some(last)))
        };
        let (end, mut kept) = (probes.last.and_then(position_of).map_or(usize::MAX, |last| last + 1), None);
        for stage in self.stages.iter().take_while(|stage| stage.start < end) {
            let fused_ops = &self.fused_ops[stage.start..stage.end.min(end)];
            if let [FusedOp::Other(Op::KeepOutputs { targets })] = fused_ops {
                executor.values.keep_outputs(targets, pass.outputs);
                (entries, kept) = (&self.outputs, Some(pass.outputs));
                continue;
            }
            for (first, block) in (0..).step_by(rows).zip(entries.chunks(rows)) {
                executor.values.enter_block(first, block.len());
                let squares = self.input_squares.get_mut(stage.clone()).unwrap_or_default();
                let part = Block { pass: Pass { entries: block, ..*pass }, first, kept };
                run_block(executor, fused_ops, squares, part, probes).await?;
                if let Some(progress) = pass.progress {
                    let done = stage.start as f32 + (stage.len() * (first + block.len())) as f32 / entries.len() as f32;
                    progress.set(done / self.fused_ops.len() as f32);
                }
            }
        }
        // The entries' adapters may be freed before the next pass.
        self.outputs.clear();
        executor.overflow.take().map_or(Ok(()), |entry| Err(entry.overflow("keys or values", "numbers that F16 holds")))
    }

    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]> {
        Ok(cast_slice(self.executor.values.result(value, output)))
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        let (to, Executor { cpu, quantized, .. }) = (self.pick(outputs), &mut self.executor);
        let logits = self.head.project(cpu, &to, outputs.len(), quantized);
        Ok(logits.chunks_exact(to.size.div_ceil(4)).map(move |row| &cast_slice(row)[..to.size]))
    }

    async fn project_shortlist(&mut self, output: u32, shortlist: &Shortlist<'_>) -> Result<&[f32]> {
        let (to, Executor { cpu, quantized, .. }) = (self.pick(&[output]), &mut self.executor);
        Ok(&cast_slice(self.head.project_shortlist(cpu, &to, shortlist, quantized))[..to.size])
    }

    fn takes_shortlists(&self) -> bool {
        true
    }

    fn shift_cell(&mut self, cache: Cache, source: u32, target: u32, delta: i32, long_rope: bool) {
        self.executor.shift_cell(cache, source, target, delta, long_rope);
    }

    async fn read_cell(&mut self, cache: Cache, cell: u32, out: &mut [f32]) -> Result<()> {
        self.executor.cells.read_cell(cache, cell, out);
        Ok(())
    }

    fn write_cell(&mut self, cache: Cache, cell: u32, data: &[f32]) {
        self.executor.cells.write_cell(cache, cell, data);
    }

    async fn read_state(&mut self, state: u32) -> Result<&[f32]> {
        Ok(self.executor.states.numbers(state))
    }

    fn write_state(&mut self, state: u32, first: usize, data: &[f32]) {
        self.executor.states.numbers(state)[first..][..data.len()].copy_from_slice(data);
    }

    fn collect_input_squares(&mut self) {
        let empty = |fused_op: &FusedOp| {
            let (columns, count) = match fused_op {
                FusedOp::MatMuls { input, .. } => (4 * self.executor.values.width(*input), 1),
                FusedOp::Experts(ExpertLayer { product, .. }) => {
                    (self.executor.cpu.matrix(product.weight).shape.columns, product.experts.count)
                }
                FusedOp::Other(_) => (0, 0),
            };
            (0..count).map(|_| InputSquares { sums: Vec::with_capacity(columns), rows: 0 }).collect()
        };
        self.input_squares = self.fused_ops.iter().map(empty).collect();
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        let mut all = Vec::new();
        for (fused_op, squares) in self.fused_ops.iter().zip(&self.input_squares) {
            let mut add = |weight| all.extend(squares.iter().map(|squares| (weight, squares.clone())));
            match fused_op {
                FusedOp::MatMuls { products, .. } => products.iter().for_each(|product| add(product.weight)),
                FusedOp::Experts(ExpertLayer { product, activation }) => {
                    // Two products of one matrix have the same input, which counts once.
                    let both = [*product].into_iter().chain(activation.and_then(|(_, factor)| factor));
                    both.filter(|product| product.first_row == 0).for_each(|product| add(product.weight));
                }
                FusedOp::Other(_) => {}
            }
        }
        Ok(all)
    }
}

//! One fused op in one scenario: seeds its inputs, runs its kernels, and compares all that they store.

use super::oracle::{Cpu, Oracle, SHIFT, to_halves};
use super::scenario::{LIMITS, Scenario, random};
use super::tolerance;
use crate::buffers::pass::PassShape;
use crate::buffers::records::ShardedRecords;
use crate::buffers::workspace::Workspace;
use crate::device::Buffer;
use crate::executor::Executor;
use crate::fusion::{FusedOp, Graph, RowSet};
use crate::profile::Family;
use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use half::f16;
use std::ops::Range;
use std::rc::Rc;
use weft_core::error::{Result, ensure};
use weft_core::plan::{DeltaRule, Op};

pub struct Trial<'a> {
    executor: &'a mut Executor,
    /// The numbers of the fused op and of the scenario.
    numbers: [usize; 2],
    scenario: Scenario,
    /// The rows that `KeepOutputs` or a projection picks.
    picked: Vec<u32>,
    pub shape: PassShape,
    rng: Rng,
}

/// The part of each cell or state that an op works on.
struct Memory<'a> {
    records: &'a ShardedRecords,
    words: Range<usize>,
    holds_halves: bool,
}

impl<'a> Trial<'a> {
    pub async fn new(executor: &'a mut Executor, number: usize, scenario_number: usize) -> Result<Self> {
        let mut rng = Rng::with_seed(number as u64);
        let mut scenario = Scenario::new(scenario_number, &executor.graph.plan, &mut rng);
        let rows = scenario.entries.len() as u32;
        let picked = Vec::from_iter((0..rows).filter(|row| row % 7 == (rows - 1) % 7).take(LIMITS.projected_rows));
        let FusedOp { row_set, ref cores, .. } = executor.fused_ops[number];
        if cores.iter().any(|&core| matches!(executor.graph.op(core), Op::KeepOutputs { .. })) {
            scenario.outputs.clone_from(&picked);
        }
        executor.fit(&scenario.pass()).await?;
        executor.space.pass.write(&executor.graph.plan, &scenario.pass());
        executor.space.pass.write_projected(&picked);
        let shape = executor.space.pass.row_sets[row_set as usize].shape;
        Ok(Self { executor, numbers: [number, scenario_number], scenario, picked, shape, rng })
    }

    pub fn core(&self) -> Option<&Op> {
        self.executor.fused_ops[self.numbers[0]].cores.first().map(|&core| self.executor.graph.op(core))
    }

    /// Fails with "internal" if a kernel is refused or wrong. A trial whose pipelines are in `passed` is left out.
    pub async fn run(&mut self, cpu: Cpu<'_>, passed: &mut Vec<Vec<usize>>) -> Result<()> {
        let Self { executor, numbers: [number, scenario_number], scenario, picked, shape, rng } = self;
        let Executor { gpu, graph, fused_ops, space, .. } = &**executor;
        let (fused_op, graph) = (&fused_ops[*number], graph.clone());
        let program = gpu.device.attempt(|| executor.builder().only(*number, *shape).pass(fused_ops)).await?;
        let key = Vec::from_iter(program.pipelines().map(|(_, pipeline)| pipeline).chain([*scenario_number]));
        if key.len() == 1 || passed.contains(&key) {
            return Ok(());
        }

        let mut known = Vec::new();
        for &value in &fused_op.loaded {
            let rows = random(scenario.entries.len() * graph.width(value), rng);
            space.arena.write(16 * space.place(value) as u64, &rows);
            // Both `KeepOutputs` and a projection only pick rows. The second does so as it reads them.
            let pick = |&row: &u32| rows[row as usize * graph.width(value)..][..graph.width(value)].iter().copied();
            let picks = fused_op.row_set == RowSet::Projected || scenario.outputs.len() < scenario.entries.len();
            known.push((value, if picks { picked.iter().flat_map(pick).collect() } else { Rc::from(rows) }));
        }
        let last_core = fused_op.cores.last().map(|&core| graph.op(core));
        let records = Memory::of(space, last_core).map_or(Vec::new(), |memory| memory.seed(scenario, rng));
        let multiplied = fused_op.multiplied(&graph);
        let variant = gpu.profile.get()[if shape.is_tiled { Family::MatMul } else { Family::MatVec } as usize];
        let is_quantized =
            matches!(last_core, Some(&Op::MatMul { weight, .. }) if gpu.matrix(weight).layout.scheme.is_some());
        let (store, rounding) = (fused_op.store(&graph), (variant.packed_dot && is_quantized).then_some(0.0));
        let mut oracle = Oracle { cpu, gpu, graph: &graph, scenario, rng, known, records, store, rounding };

        // Each result: where it lies, and what it should be.
        let mut results: Vec<(&Buffer, u64, Rc<[f32]>)> = Vec::new();
        let moved = fused_op.loaded.iter().copied().filter(|_| matches!(last_core, Some(Op::KeepOutputs { .. })));
        for value in fused_op.stored().chain(moved) {
            let buffer = if graph.is_logits(value) { &space.logits } else { &space.arena };
            results.push((buffer, 16 * space.place(value) as u64, oracle.expected(value)?));
        }
        let sums_squares = shape.is_tiled && fused_op.row_set != RowSet::Projected;
        if let (Some(input), Some(squares), true) = (multiplied, &space.squares, sums_squares) {
            let (mut sums, offset) = (vec![0.0; graph.width(input)], 16 * squares.starts[*number] as u64);
            squares.sums.write(offset, &sums);
            (0..sums.len()).cycle().zip(&*oracle.expected(input)?).for_each(|(column, x)| sums[column] += x * x);
            results.push((&squares.sums, offset, sums.into()));
        }
        let tolerance = tolerance_of(&graph, fused_op, shape.rows) + oracle.rounding.unwrap_or(0.0);
        let (records, name) = (oracle.records, program.name());
        let compare = |name: &str, actual, expected: &[f32]| {
            let excess = tolerance::excess(actual, expected, tolerance);
            ensure!(excess <= 1.0, Internal, "its kernel {name} is off by {excess:.0} times what rounding explains");
            Ok(())
        };

        program.record(&gpu.device, &|_| Some(*shape));
        for (buffer, offset, expected) in results {
            let mut actual = vec![0.0; expected.len()];
            buffer.read(offset, cast_slice_mut(&mut actual)).await?;
            compare(&name, actual, &expected)?;
        }
        if matches!(last_core, Some(Op::Attention { .. })) {
            executor.shift(&SHIFT.0, SHIFT.1, false).await?;
        }
        let last_core = executor.fused_ops[*number].cores.last().map(|&core| graph.op(core));
        if let Some(memory) = Memory::of(&executor.space, last_core) {
            // Of the cells these were shifted, and of the states this is the first sequence's new one.
            let (name, numbers) = if memory.holds_halves { ("shift", &[0, 2][..]) } else { (&*name, &[2][..]) };
            for record in numbers {
                compare(name, memory.read(*record).await?, &records[*record])?;
            }
        }
        passed.push(key);
        Ok(())
    }
}

/// The tolerance for a fused op in a pass of so many rows, as long as it rounds nothing to bytes.
fn tolerance_of(graph: &Graph, fused_op: &FusedOp, rows: usize) -> f32 {
    let widest = fused_op.loaded.iter().map(|&value| graph.width(value)).max().unwrap_or(0);
    match fused_op.cores.last().map(|&core| graph.op(core)) {
        Some(Op::Attention { .. }) => tolerance::HALVES,
        // A state carries its errors from entry to entry.
        Some(Op::DeltaRule(rule)) => tolerance::of_sums(rule.head_size * rows),
        _ => tolerance::of_sums(widest),
    }
}

impl<'a> Memory<'a> {
    fn of(space: &'a Workspace, op: Option<&Op>) -> Option<Self> {
        let (records, first, last) = match *op? {
            Op::Attention { kv_layer, .. } => {
                (&space.cells, space.cells.shards(2 * kv_layer), space.cells.shards(2 * kv_layer + 1))
            }
            Op::Convolve { state, .. } | Op::DeltaRule(DeltaRule { state, .. }) => {
                (&space.states, space.states.shards_at(state), space.states.shards_at(state))
            }
            _ => return None,
        };
        let words = first[0].words.start..last[last.len() - 1].words.end;
        Some(Self { records, words, holds_halves: matches!(op, Some(Op::Attention { .. })) })
    }

    /// Fills the records that the scenario uses, and returns what they hold.
    fn seed(&self, scenario: &Scenario, rng: &mut Rng) -> Vec<Vec<f32>> {
        let (count, per_word) = if self.holds_halves { (scenario.cells, 2) } else { (LIMITS.states, 1) };
        let seed = |record| {
            let numbers = random(per_word * self.words.len(), rng);
            let halves = to_halves(&numbers);
            self.records.write(
                record,
                self.words.start,
                if self.holds_halves { cast_slice(&halves) } else { cast_slice(&numbers) },
            );
            numbers
        };
        (0..count).map(seed).collect()
    }

    async fn read(&self, record: usize) -> Result<Vec<f32>> {
        let words = self.records.read(record, self.words.clone()).await?;
        let halves = cast_slice::<_, f16>(&words).iter().map(|half| half.to_f32());
        Ok(if self.holds_halves { halves.collect() } else { cast_slice(&words).into() })
    }
}

//! One fused op in one scenario: seeds its inputs, runs its kernels, and compares all that they store.

use super::memory::Memory;
use super::oracle::{Cpu, Oracle, SHIFT};
use super::scenario::{LIMITS, Scenario, random};
use super::tolerance::{self, compare};
use crate::buffers::pass::PassShape;
use crate::device::Buffer;
use crate::dispatch::Program;
use crate::executor::Executor;
use crate::fusion::{FusedOp, RowSet};
use crate::probing::keys_of;
use crate::profile::Family;
use fastrand::Rng;
use std::rc::Rc;
use weft_core::backend::Cache;
use weft_core::error::Result;
use weft_core::plan::{Op, Route, Value};

/// A buffer, a place in it in `vec4f`, and what should lie there.
type Expected<'a> = (&'a Buffer, usize, Rc<[f32]>);

pub struct Trial<'a> {
    executor: &'a Executor,
    /// The number of the fused op, and the op.
    number: usize,
    fused_op: &'a FusedOp,
    scenario: Scenario,
    /// The rows that `KeepOutputs` or a projection picks.
    picked: Vec<u32>,
    shape: PassShape,
}

impl<'a> Trial<'a> {
    /// Writes the scenario's pass.
    pub async fn new(executor: &'a mut Executor, number: usize, scenario: usize) -> Result<Self> {
        let mut scenario = Scenario::new(scenario, &executor.graph.plan);
        let rows = scenario.entries.len() as u32;
        let picked = Vec::from_iter((0..rows).filter(|row| row % 7 == (rows - 1) % 7).take(LIMITS.projected_rows));
        if executor.fused_ops[number]
            .cores
            .iter()
            .any(|&core| matches!(executor.graph.op(core), Op::KeepOutputs { .. }))
        {
            scenario.outputs.clone_from(&picked);
        }
        scenario.intervene(&executor.graph, &executor.fused_ops[number])?;
        executor.fit(&scenario.pass()).await?;
        executor.space.pass.write(&executor.graph.plan, &scenario.pass());
        executor.space.pass.write_projected(&picked);
        let fused_op = &executor.fused_ops[number];
        let mut shape = executor.space.pass.row_sets[fused_op.row_set as usize].shape;
        if executor.graph.adapted.is_some() {
            // The last entry asks for its attention weights.
            let (core, last) = (fused_op.cores.last(), &scenario.entries[rows as usize - 1]);
            let keys = core.map_or(0, |&core| keys_of(executor.graph.op(core), last));
            executor.space.readings.probed.write(0, &[rows - 1, 0, keys as u32, 0]);
            shape.probes = 1;
        }
        Ok(Self { executor, number, fused_op, scenario, picked, shape })
    }

    /// Its last core, which tells what kind of kernel it has.
    fn core(&self) -> Option<&'a Op> {
        self.fused_op.cores.last().map(|&core| self.executor.graph.op(core))
    }

    /// The family of its kernel, if that has variants.
    pub fn family(&self) -> Option<Family> {
        match self.core()? {
            Op::MatMul { .. } | Op::ExpertMatMul(_) if self.shape.is_tiled => Some(Family::MatMul),
            Op::MatMul { .. } | Op::ExpertMatMul(_) => Some(Family::MatVec),
            Op::Attention { .. } | Op::DeltaRule(_) => Some(Family::Attention),
            _ => None,
        }
    }

    /// What the fused op dispatches in this scenario.
    pub async fn program(&self) -> Result<Program> {
        let builder = self.executor.builder().only(self.number, self.shape);
        self.executor.gpu.device.attempt(|| builder.pass(&self.executor.fused_ops)).await
    }

    /// Fails with "internal" if a kernel is wrong. For attention whose keys can be shifted it returns what the cells must hold after [`SHIFT`].
    pub async fn run(&self, program: &Program, cpu: Cpu) -> Result<Vec<Vec<f32>>> {
        let (Executor { gpu, graph, space, .. }, fused_op, name) = (self.executor, self.fused_op, program.name());
        let memory = Memory::of(space, self.core(), &self.scenario);
        let attends = matches!(self.core(), Some(Op::Attention { .. }));
        let mut oracle = self.seed(cpu, memory.as_ref());
        // The oracle seeds the weights on its way.
        for value in [&fused_op.prologue[..], &fused_op.cores, &fused_op.epilogue].concat() {
            match *graph.op(value) {
                Op::Attention { scores, .. } => oracle.seed_scores(scores),
                _ => _ = oracle.expected(value)?,
            }
        }
        let squares = self.expect_squares(&mut oracle)?;
        program.record(&gpu.device, &|_| Some(self.shape));

        let tolerance = self.tolerance() + oracle.rounding.unwrap_or(0.0);
        if let Some(memory) = &memory {
            let records = memory.read().await?;
            compare(
                &name,
                records.concat(),
                &oracle.records.concat(),
                if memory.holds_halves { tolerance::HALVES } else { tolerance },
            )?;
            // Both then attend to the same keys, however those were rounded.
            oracle.records = records;
        }
        let mut results = Vec::from_iter(squares);
        let moved = fused_op.loaded.iter().copied().filter(|_| matches!(self.core(), Some(Op::KeepOutputs { .. })));
        for value in fused_op.stored().chain(moved) {
            let buffer = if graph.is_logits(value) { &space.logits } else { &space.arena.buffer };
            results.push((buffer, space.place(value), oracle.expected(value)?));
        }
        if attends && self.shape.probes > 0 {
            results.push((&space.readings.buffer, 0, oracle.weights[..].into()));
        }
        for (buffer, place, expected) in results {
            let mut actual = vec![0.0; expected.len()];
            buffer.read(16 * place as u64, bytemuck::cast_slice_mut(&mut actual)).await?;
            compare(&name, actual, &expected, tolerance)?;
        }
        let shifts = attends && graph.plan.cross_cells == 0;
        Ok(if shifts { oracle.records } else { Vec::new() })
    }

    /// Fills the values and the memory that the op reads, and returns an oracle that knows them.
    fn seed(&self, cpu: Cpu, memory: Option<&Memory<'_>>) -> Oracle<'_> {
        let (Executor { gpu, graph, space, .. }, scenario) = (self.executor, &self.scenario);
        let mut rng = Rng::with_seed(self.number as u64);
        // Both `KeepOutputs` and a projection only pick rows. The second does so as it reads them.
        let picks = self.fused_op.row_set == RowSet::Projected || scenario.outputs.len() < scenario.entries.len();
        let load = |&value: &Value| {
            let (width, mut rows) = (graph.width(value), random(scenario.entries.len() * graph.width(value), &mut rng));
            if let Op::Route(Route { experts, .. }) = graph.op(value) {
                for slots in rows.chunks_mut(width) {
                    let first = rng.usize(..experts.count);
                    (0..experts.used).for_each(|slot| slots[2 * slot] = ((first + slot) % experts.count) as f32);
                }
            }
            space.arena.buffer.write(16 * space.place(value) as u64, &rows);
            let picked = self.picked.iter().flat_map(|&row| &rows[row as usize * width..][..width]);
            (value, if picks { picked.copied().collect() } else { Rc::from(rows) })
        };
        let known = self.fused_op.loaded.iter().map(load).collect();
        let records = memory.map_or(Vec::new(), |memory| memory.seed(&mut rng));
        let is_packed = self.family().is_some_and(|family| gpu.profile.get()[family as usize].packed_dot);
        let weight = self.fused_op.cores.last().and_then(|&core| graph.multiplier(core));
        let is_quantized = weight.is_some_and(|weight| gpu.matrix(weight).layout.scheme.is_some());
        let rounding = (is_packed && is_quantized).then_some(0.0);
        Oracle { cpu, gpu, graph, scenario, rng, known, records, rounding, weights: Vec::new() }
    }

    /// If the op sums the squares of its input: clears the sums, and returns what they should come to.
    fn expect_squares(&self, oracle: &mut Oracle<'_>) -> Result<Option<Expected<'a>>> {
        let (Executor { graph, space, .. }, fused_op) = (self.executor, self.fused_op);
        let input = fused_op.multiplied(graph).filter(|_| self.shape.is_tiled && fused_op.row_set != RowSet::Projected);
        let Some((input, squares)) = input.zip(space.squares.as_ref()) else { return Ok(None) };
        let (mut sums, place) = (vec![0.0; graph.width(input)], squares.starts[self.number]);
        squares.sums.write(16 * place as u64, &sums);
        (0..sums.len()).cycle().zip(&*oracle.expected(input)?).for_each(|(column, x)| sums[column] += x * x);
        Ok(Some((&squares.sums, place, sums.into())))
    }

    /// As long as nothing is rounded to bytes.
    fn tolerance(&self) -> f32 {
        let graph = &self.executor.graph;
        match self.core() {
            Some(&Op::Attention { kv_layer, scores, .. }) => {
                tolerance::of_attention(scores.scale.abs() * (graph.plan.kv_layers[kv_layer].head_size as f32).sqrt())
            }
            // A state carries its errors from entry to entry.
            Some(Op::SelectiveScan(scan)) => tolerance::of_sums(scan.state_size * self.shape.rows),
            Some(Op::DeltaRule(rule)) => tolerance::of_sums(rule.head_size * self.shape.rows),
            _ => tolerance::of_sums(self.fused_op.loaded.iter().map(|&value| graph.width(value)).max().unwrap_or(0)),
        }
    }
}

/// Shifts some cells after a trial of attention, and compares that op's layer with what the trial has returned.
pub async fn check_shift(executor: &mut Executor, number: usize, scenario: usize, expected: &[Vec<f32>]) -> Result<()> {
    executor.shift(Cache::Main, &SHIFT.0, SHIFT.1, false).await?;
    let core = executor.fused_ops[number].cores.last().map(|&core| executor.graph.op(core));
    let Some(memory) = Memory::of(&executor.space, core, &Scenario::new(scenario, &executor.graph.plan)) else {
        return Ok(());
    };
    compare("shift", memory.read().await?.concat(), &expected.concat(), tolerance::HALVES)
}

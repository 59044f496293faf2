//! Has the CPU compute a fused op's values, one op at a time.
//!
//! A seeded matrix repeats after a few rows. So the GPU works on the model's whole shape, and the CPU only on those rows.
//! The CPU multiplies by them as F32, since it would round the activations otherwise.

use super::scenario::Scenario;
use super::tolerance::round_to_bytes;
use crate::fusion::Graph;
use crate::seeded;
use crate::weights::Gpu;
use bytemuck::cast_slice;
use fastrand::Rng;
use half::f16;
use std::rc::Rc;
use weft_core::TensorType;
use weft_core::backend::{
    Allocations, Backend, Cache, KvFormat, Limits, Pass, PassEntry, Probe, Probes, ROW_RUN, Session, WeightShape,
    WeightUse,
};
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_core::plan::{Lookup, Op, Plan, Scores, Value, Weight};
use weft_quant::gpu_layout::PANEL;

/// Seeded weights repeat after so many rows or numbers. No tile or stride of a kernel is a multiple of it.
const PERIOD: usize = 3 * PANEL;
/// The shift that follows attention: its moves, and its distance.
pub const SHIFT: ([[u32; 2]; 2], i32) = ([[0, 0], [1, 2]], -9);

/// Runs a [`Job`] on the CPU.
pub type Cpu = fn(&Job<'_>) -> Result<Answer>;

/// A plan that looks up its inputs, by each entry's token type, and then has one op.
#[derive(Default)]
pub struct Job<'a> {
    plan: Plan,
    weights: Vec<(WeightShape, Vec<u8>)>,
    entries: Vec<PassEntry>,
    sequences: &'a [Vec<u32>],
    /// What its cells, or else its states, hold at first.
    records: &'a [Vec<f32>],
}

pub struct Answer {
    /// `[entry][width]`
    pub rows: Vec<f32>,
    /// What the cells or states hold afterwards.
    pub records: Vec<Vec<f32>>,
    /// If the op attends, the weights of the last entry.
    pub weights: Vec<f32>,
}

impl Job<'_> {
    pub fn run<B: Backend>(&self, mut backend: B) -> Result<Answer> {
        backend.allocate(&Vec::from_iter(self.weights.iter().map(|&(shape, _)| shape)))?;
        for (index, (shape, bytes)) in self.weights.iter().enumerate() {
            for (run, rows) in bytes.chunks(ROW_RUN * shape.kind.row_bytes(shape.columns)).enumerate() {
                backend.write_rows(Weight(index), run * ROW_RUN, rows);
            }
        }
        let (count, has_cells, pass_entries) = (self.records.len(), self.plan.can_rewind(), self.entries.len());
        let cache = self.plan.kv_layers.first().map_or(Cache::Main, |layer| KvFormat::default().cache_of(layer));
        let (cells, states) = if has_cells { (count, 0) } else { (0, count) };
        let limits =
            Limits { cells: cells.max(1), states, pass_entries, projected_rows: 1, ..Limits::without_memory(1) };
        let mut session = Rc::new(backend).open(self.plan.clone().into(), limits, &mut Allocations::default())?;
        finish(session.reserve(cells, states))?;
        for (number, record) in (0..).zip(self.records) {
            match has_cells {
                true => session.write_cell(cache, number, record),
                false => session.write_state(number, 0, record),
            }
        }

        let outputs = Vec::from_iter(0..pass_entries as u32);
        let mut answer = Answer { rows: Vec::new(), records: Vec::new(), weights: Vec::new() };
        let probe =
            self.plan.ops.iter().find_map(Op::point).map(|point| Probe { point, entry: pass_entries as u32 - 1 });
        let take = &mut |_, weights: &[f32]| {
            answer.weights = weights.into();
            Ok(())
        };
        let probes = &mut Probes { wanted: probe.as_slice(), last: None, take: Some(take) };
        finish(session.run_probed(&Pass::new(&self.entries, &outputs, self.sequences), probes))?;
        for output in 0..pass_entries {
            answer.rows.extend(finish(session.read_value(self.plan.hidden, output))?);
        }
        let attends = self.plan.ops.iter().any(|op| matches!(op, Op::Attention { .. }));
        for [source, target] in SHIFT.0.into_iter().filter(|_| attends) {
            session.shift_cell(Cache::Main, source, target, SHIFT.1, false);
        }
        let mut cell = vec![0.0; self.plan.cell_size()];
        for number in 0..count as u32 {
            answer.records.push(match has_cells {
                true => finish(session.read_cell(cache, number, &mut cell)).map(|()| cell.clone())?,
                false => finish(session.read_state(number))?.into(),
            });
        }
        Ok(answer)
    }

    fn weight(&mut self, kind: TensorType, columns: usize, usage: WeightUse, bytes: &[u8]) -> Weight {
        let rows = bytes.len() / kind.row_bytes(columns);
        self.weights.push((WeightShape { kind, rows, columns, usage }, bytes.into()));
        Weight(self.weights.len() - 1)
    }

    /// Adds an op that makes a value, which is the result so far.
    fn make(&mut self, width: usize) -> Value {
        self.plan.widths.push(width);
        self.plan.hidden = Value(self.plan.widths.len() - 1);
        self.plan.hidden
    }

    fn input(&mut self, kind: TensorType, width: usize, rows: &[u8]) -> Value {
        let (table, out) = (self.weight(kind, width, WeightUse::Matrix, rows), self.make(width));
        self.plan.ops.push(Op::Embed { table, by: Lookup::TokenType, out });
        out
    }

    fn ask(mut self, cpu: Cpu, rows: usize) -> Result<Answer> {
        self.entries.resize(rows, PassEntry::default());
        (0..).zip(&mut self.entries).for_each(|(row, entry)| entry.token_type = row);
        self.plan.ops.push(Op::KeepOutputs { targets: vec![self.plan.hidden] });
        cpu(&self)
    }
}

pub fn to_halves(numbers: &[f32]) -> Vec<f16> {
    numbers.iter().copied().map(f16::from_f32).collect()
}

pub fn widen(halves: &[f16]) -> Vec<f32> {
    halves.iter().map(|half| half.to_f32()).collect()
}

/// Seeds the weights of a fused op on the GPU, as it finds what its values should be.
pub struct Oracle<'a> {
    pub cpu: Cpu,
    pub gpu: &'a Gpu,
    pub graph: &'a Graph,
    pub scenario: &'a Scenario,
    pub rng: Rng,
    /// Each value that is known so far: `[row][width]`.
    pub known: Vec<(Value, Rc<[f32]>)>,
    /// What the op's cells or states hold: at first, and after each of its cores. Attention is followed by [`SHIFT`].
    pub records: Vec<Vec<f32>>,
    /// If the mat-muls round their input to bytes, what that adds to the tolerance.
    pub rounding: Option<f32>,
    /// [`Answer::weights`], once attention's result is known.
    pub weights: Vec<f32>,
}

impl Oracle<'_> {
    pub fn expected(&mut self, value: Value) -> Result<Rc<[f32]>> {
        if let Some((_, rows)) = self.known.iter().find(|(known, _)| *known == value) {
            return Ok(rows.clone());
        }
        let (width, mut rows) = (self.graph.width(value), Vec::new());
        match *self.graph.op(value) {
            Op::Embed { table, by, .. } => {
                let table = self.seed_matrix(table)?;
                for entry in &self.scenario.entries {
                    rows.extend(&table[entry.row(by) % PERIOD * (table.len() / PERIOD)..][..width]);
                }
            }
            Op::MatMul { input, weight, bias, .. } => {
                for period in self.multiply(input, weight, bias)?.chunks(PERIOD) {
                    rows.extend(period.iter().cycle().take(width));
                }
                let (inputs, entries) = (self.expected(input)?, &self.scenario.entries);
                for ((sums, x), entry) in
                    rows.chunks_mut(width).zip(inputs.chunks(self.graph.width(input))).zip(entries)
                {
                    entry.interventions.iter().for_each(|interventions| interventions.adapt(weight, x, sums));
                }
            }
            Op::ExpertMatMul(product) => {
                let (periods, route) =
                    (self.multiply(product.input, product.weight, product.bias)?, self.expected(product.route)?);
                let (used, copies) = (product.experts.used, if product.has_slots { 1 } else { product.experts.used });
                let slots = route.chunks(self.graph.width(product.route)).flat_map(|slots| slots.chunks(2).take(used));
                for (member, slot) in slots.enumerate() {
                    let first = product.first_row + slot[0] as usize * product.stride;
                    rows.extend(
                        (first..first + product.rows).map(|row| periods[member / copies * PERIOD + row % PERIOD]),
                    );
                }
            }
            _ => rows = self.apply(value)?,
        }
        self.known.push((value, rows.into()));
        self.expected(value)
    }

    /// Attention's answer is only worked out after the GPU has run, which needs these before.
    pub fn seed_scores(&mut self, Scores { relative_bias, sinks, .. }: Scores) {
        relative_bias
            .into_iter()
            .chain(sinks)
            .for_each(|weight| _ = self.seed_vector(weight, None, &mut Job::default()));
    }

    /// `[row][PERIOD]`
    fn multiply(&mut self, input: Value, weight: Weight, bias: Option<Weight>) -> Result<Vec<f32>> {
        let (mut job, width, mut rows) =
            (Job::default(), self.gpu.matrix(weight).layout.columns, self.expected(input)?.to_vec());
        if let Some(rounding) = &mut self.rounding {
            *rounding = round_to_bytes(&mut rows, width);
        }
        let input = job.input(TensorType::F32, width, cast_slice(&rows));
        let weight = job.weight(TensorType::F32, width, WeightUse::Matrix, cast_slice(&self.seed_matrix(weight)?));
        let (bias, out) = (bias.map(|bias| self.seed_vector(bias, Some(PERIOD), &mut job)), job.make(PERIOD));
        job.plan.ops.push(Op::MatMul { input, weight, bias, out });
        Ok(job.ask(self.cpu, rows.len() / width)?.rows)
    }

    /// Runs any other op as it is, with its values, weights and memory numbered anew.
    fn apply(&mut self, value: Value) -> Result<Vec<f32>> {
        let (graph, scenario, mut op, mut count) =
            (self.graph, self.scenario, self.graph.op(value).clone(), self.scenario.entries.len());
        let mut job = Job { entries: scenario.entries.clone(), sequences: &scenario.sequences, ..Job::default() };
        job.plan.ropes.clone_from(&graph.plan.ropes);
        let is_store = matches!(op, Op::Store { .. });
        for input in op.operands_mut().0 {
            let (rows, width) = (self.expected(*input)?, graph.width(*input));
            // The CPU would store more bits than the GPU does.
            let rows = if is_store { widen(&to_halves(&rows)).into() } else { rows };
            (*input, count) = (job.input(TensorType::F32, width, cast_slice(&rows)), rows.len() / width);
        }
        op.operands_mut().1.into_iter().for_each(|out| *out = job.make(graph.width(value)));
        job.plan.hidden = op.result().unwrap_or(job.plan.hidden);
        let seed = |weight: &mut Weight| *weight = self.seed_vector(*weight, None, &mut job);
        match &mut op {
            Op::KeepOutputs { .. } => return Ok(Vec::new()),
            Op::Norm { norm, .. } => norm.gain.iter_mut().chain(&mut norm.bias).for_each(seed),
            Op::Route(route) => route.bias.iter_mut().for_each(seed),
            Op::SelectiveScan(scan) => {
                [&mut scan.step_bias, &mut scan.rates, &mut scan.skip].into_iter().for_each(seed);
                (scan.state, job.plan.state_size) = (0, self.records[0].len());
            }
            Op::Convolve { kernel, bias, state, .. } => {
                bias.iter_mut().chain([kernel]).for_each(seed);
                (*state, job.plan.state_size) = (0, self.records[0].len());
            }
            Op::DeltaRule(rule) => {
                [&mut rule.decay_bias, &mut rule.rates].into_iter().for_each(seed);
                (rule.state, job.plan.state_size) = (0, self.records[0].len());
            }
            Op::Attention { scores, .. } => scores.relative_bias.iter_mut().chain(&mut scores.sinks).for_each(seed),
            _ => {}
        }
        if let Op::Store { kv_layer, .. } | Op::Attention { kv_layer, .. } = &mut op {
            job.plan.kv_layers = vec![graph.plan.kv_layers[std::mem::take(kv_layer)]];
            job.plan.cross_cells = graph.plan.cross_cells;
        }
        job.plan.ops.push(op);
        let has_records = !job.plan.can_rewind() || !job.plan.kv_layers.is_empty();
        job.records = if has_records { &self.records } else { &[] };
        let Answer { rows, records, weights } = job.ask(self.cpu, count)?;
        if has_records {
            (self.records, self.weights) = (records, weights);
        }
        Ok(rows)
    }

    /// Two products may share a weight, and must then seed it alike.
    fn rng_for(&self, Weight(weight): Weight) -> Rng {
        Rng::with_seed(self.rng.get_seed() ^ weight as u64)
    }

    /// Gives the job the first `length` numbers, or all. They are negative, as the rates of the delta rule must be.
    fn seed_vector(&mut self, weight: Weight, length: Option<usize>, job: &mut Job<'_>) -> Weight {
        let mut rng = self.rng_for(weight);
        let (place, period) = (self.gpu.vector(weight), Vec::from_iter((0..PERIOD).map(|_| -0.5 - rng.f32())));
        let numbers = Vec::from_iter(period.into_iter().cycle().take(PERIOD.max(4 * place.len())));
        let length = length.unwrap_or(4 * place.len());
        self.gpu.vectors().write(16 * place.start as u64, &numbers[..4 * place.len()]);
        job.weight(TensorType::F32, length, WeightUse::Vector, cast_slice(&numbers[..length]))
    }

    /// Returns the rows that repeat, as the CPU reads them: `[PERIOD][columns]`.
    fn seed_matrix(&mut self, weight: Weight) -> Result<Vec<f32>> {
        let matrix = self.gpu.matrix(weight);
        let (kind, columns) = (matrix.layout.kind, matrix.layout.columns);
        let bytes = seeded::weights(kind, PERIOD * columns, (columns as f32).sqrt().recip(), &mut self.rng_for(weight));
        self.gpu.fill(matrix, &bytes)?;
        let mut job = Job::default();
        job.input(kind, columns, &bytes);
        Ok(job.ask(self.cpu, PERIOD)?.rows)
    }
}

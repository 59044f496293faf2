//! One context on the CPU. It walks the fused ops for each pass, and projects the outputs to logits.

use crate::executor::Executor;
use crate::experts::ExpertLayer;
use crate::fusion::{FusedOp, Schedule};
use crate::head::Head;
use crate::values::Values;
use crate::weights::Cpu;
use bytemuck::cast_slice;
use half::f16;
use std::rc::Rc;
use weft_core::backend::{Allocations, Cache, InputSquares, Limits, Pass, PassEntry, Session};
use weft_core::error::{Result, bail};
use weft_core::pause::pause;
use weft_core::plan::{Op, Plan, Projection, Value, Weight};
use weft_core::sampling::Shortlist;

/// A pause costs microseconds, since the worker then reads its clock. So a single token takes one only after each layer's
/// four mat-muls.
const MAT_VECS_PER_PAUSE: usize = 4;

pub struct CpuSession {
    fused_ops: Vec<FusedOp>,
    executor: Executor,
    /// The entries that go on after [`Op::KeepOutputs`].
    outputs: Vec<PassEntry>,
    head: Head,
    /// The squares of each fused op's inputs, by expert. It is empty unless they are being collected.
    input_squares: Vec<Vec<InputSquares>>,
}

impl CpuSession {
    pub fn new(cpu: Rc<Cpu>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self> {
        let Schedule { fused_ops, buffers, buffer_widths } = Schedule::new(&plan, |weight| cpu.matrix(weight).shape);
        let values = Values::new(buffers, &buffer_widths, limits.pass_entries as u64)?;
        Ok(Self {
            fused_ops,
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
            row.copy_from_slice(values.row(projection.input, output as usize));
        }
        projection
    }
}

impl Session for CpuSession {
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()> {
        self.executor.states.commit(states)?;
        self.executor.cells.pages[Cache::Main as usize].commit(cells)
    }

    async fn reserve_swa(&mut self, cells: usize) -> Result<()> {
        self.executor.cells.pages[Cache::Swa as usize].commit(cells)
    }

    async fn run(&mut self, pass: &Pass<'_>) -> Result<()> {
        self.outputs.clear();
        self.outputs.extend(pass.outputs.iter().map(|&entry| pass.entries[entry as usize].clone()));
        let (executor, mut pass, mut multiplied) = (&mut self.executor, *pass, 0);
        executor.begin(pass.entries);
        for (index, fused_op) in self.fused_ops.iter().enumerate() {
            match fused_op {
                _ if executor.values.rows == 0 => break,
                FusedOp::Other(op) => {
                    executor.apply(op, &pass);
                    if matches!(op, Op::KeepOutputs { .. }) {
                        pass.entries = &self.outputs;
                    }
                    continue;
                }
                FusedOp::Experts(layer) => {
                    self.input_squares
                        .get_mut(index)
                        .into_iter()
                        .for_each(|squares| layer.add_squares(&executor.values, squares));
                    executor.multiply_experts(layer);
                }
                FusedOp::MatMuls { input, products, epilogue } => {
                    if let Some(squares) = self.input_squares.get_mut(index) {
                        (0..executor.values.rows)
                            .for_each(|row| squares[0].add(cast_slice(executor.values.row(*input, row))));
                    }
                    executor.multiply(*input, products, *epilogue);
                }
            }
            multiplied += 1;
            if executor.values.rows > 1 || multiplied % MAT_VECS_PER_PAUSE == 0 {
                pause().await;
            }
        }
        if let Some(position) = executor.overflow {
            bail!(
                InvalidModel,
                "the keys or values at position {position} are not numbers that F16 holds: the weights are damaged"
            );
        }
        Ok(())
    }

    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]> {
        Ok(cast_slice(self.executor.values.row(value, output)))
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

    async fn read_cell(&mut self, cache: Cache, cell: u32, out: &mut [f16]) -> Result<()> {
        self.executor.cells.read_halves(cache, cell, out);
        Ok(())
    }

    fn write_cell(&mut self, cache: Cache, cell: u32, data: &[f16]) {
        self.executor.cells.write_halves(cache, cell, data);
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

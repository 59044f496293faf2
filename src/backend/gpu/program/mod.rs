//! A plan as a flat list of dispatches. Their pipelines and bind groups last until a buffer has to grow.

mod attention;
mod products;
mod recurrent;
mod rows;

pub use attention::MAX_HEAD_SIZE;
pub use products::Logits;

use super::fusion::Step;
use super::shader::Shader;
use super::stage::{Extent, Stage};
use super::workspace::Workspace;
use super::{Buffer, Commands, Gpu, Kernel};
use crate::backend::{Activation, Op, Plan, Value};
use crate::error::Result;

/// Of the kernels that have a thread for each vector or couple of a row.
const THREADS: usize = 64;

/// Workgroups in each dimension. A kernel that does not suit the pass has none.
type Grid = Box<dyn Fn(Extent) -> Option<[usize; 3]>>;

struct Dispatch {
    kernel: Kernel,
    stage: usize,
    grid: Grid,
}

#[derive(Default)]
pub struct Program {
    dispatches: Vec<Dispatch>,
    /// Small buffers that only its bind groups refer to.
    constants: Vec<Buffer>,
}

impl Program {
    /// Takes the extent of each stage.
    pub fn record(&self, commands: &mut Commands, extents: &[Extent]) {
        for Dispatch { kernel, stage, grid } in &self.dispatches {
            if let Some(grid) = grid(extents[*stage]).filter(|_| extents[*stage].rows > 0) {
                commands.dispatch(kernel, grid);
            }
        }
    }
}

pub struct Linker<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan,
    space: &'a Workspace,
    stage: usize,
    program: Program,
}

impl<'a> Linker<'a> {
    pub fn new(gpu: &'a Gpu, plan: &'a Plan, space: &'a Workspace) -> Self {
        Self { gpu, plan, space, stage: 0, program: Program::default() }
    }

    pub fn pass(mut self, steps: &[Step]) -> Result<Program> {
        let mut taps = 0..;
        for step in steps {
            match step {
                Step::Products(products) => self.products(products, taps.next().unwrap_or_default()),
                Step::Other { op, rope } => self.operation(op, *rope)?,
            }
        }
        Ok(self.program)
    }

    fn operation(&mut self, op: &Op, rope: Option<usize>) -> Result<()> {
        match *op {
            Op::Embed { table, by, out } => self.embed(table, by, out),
            Op::Norm { input, norm, out } => self.norm(input, norm, out, 0),
            Op::MatMul { .. } => unreachable!("each mat-mul is in a step of products"),
            Op::Slice { input, first, run, stride, out } => self.slice(input, [first, run, stride], out)?,
            Op::Rope { target, rope } => self.rope(target, rope),
            Op::Store { keys, values, cache } => self.store(keys, values, cache, rope),
            Op::Attention { queries, cache, scale, windowed, out } => {
                self.attention(attention::Attention { queries, cache, rope, scale, windowed, out });
            }
            Op::Convolve { input, kernel, taps, state, out } => self.convolve(input, kernel, taps, state, out),
            Op::DeltaRule(rule) => self.delta_rule(rule),
            Op::Activate { target, function, factor } => self.activate(target, function, factor, 0),
            Op::Add { target, addend } => {
                let shader = self.elementwise(target, Activation::Identity).bind("addends", self.value(addend));
                self.for_each_row(shader, self.vectors(target));
            }
            Op::Scale { target, factor } => {
                let factor = self.constant(factor.to_bits())?;
                let shader = self.elementwise(target, Activation::Identity).bind("scale", &factor);
                self.for_each_row(shader, self.vectors(target));
                self.program.constants.push(factor);
            }
            Op::KeepOutputs { ref targets } => self.keep_outputs(targets),
        }
        Ok(())
    }

    fn add(&mut self, shader: Shader<'_>, grid: impl Fn(Extent) -> Option<[usize; 3]> + 'static) {
        let kernel = self.gpu.shaders.kernel(&self.gpu.device, shader);
        self.program.dispatches.push(Dispatch { kernel, stage: self.stage, grid: Box::new(grid) });
    }

    fn for_each_row(&mut self, shader: Shader<'_>, threads: usize) {
        self.add(shader, move |extent| Some([threads.div_ceil(THREADS), extent.rows, 1]));
    }

    /// For a kernel whose threads each go through all rows.
    fn for_all_rows(&mut self, shader: Shader<'_>, threads: usize) {
        self.add(shader, move |_| Some([threads.div_ceil(THREADS), 1, 1]));
    }

    /// A number that differs between layers, which should still share a pipeline.
    fn constant(&self, bits: u32) -> Result<Buffer> {
        let buffer = self.gpu.device.buffer(4, "a constant")?;
        self.gpu.device.write(&buffer, 0, &[bits]);
        Ok(buffer)
    }

    fn stage(&self) -> &'a Stage {
        &self.space.stages.stages[self.stage]
    }

    fn value(&self, value: Value) -> &'a Buffer {
        self.space.value(value)
    }

    fn width(&self, Value(value): Value) -> usize {
        self.plan.widths[value]
    }

    fn vectors(&self, value: Value) -> usize {
        self.width(value) / 4
    }
}

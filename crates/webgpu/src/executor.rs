//! A plan that is ready to run: its fused ops, their buffers, and the programs that are bound to those.

use crate::buffers::arena::Arena;
use crate::buffers::pass::{MAX_MOVES, PassShape};
use crate::buffers::readings::GATHERED_BYTES;
use crate::buffers::records::ShardedRecords;
use crate::buffers::squares::SquareSums;
use crate::buffers::workspace::Workspace;
use crate::dispatch::{Launch, Program};
use crate::fusion::{FusedOp, Graph, RowSet, fuse};
use crate::program::ProgramBuilder;
use crate::weights::Gpu;
use std::mem::swap;
use std::rc::Rc;
use weft_core::backend::{Cache, Limits, Pass, PassProgress};
use weft_core::error::Result;
use weft_core::plan::Weight;

pub struct Executor {
    pub gpu: Rc<Gpu>,
    pub graph: Rc<Graph>,
    pub fused_ops: Vec<FusedOp>,
    pub space: Workspace,
    /// These are `None` when a buffer that they bind has been replaced, until they are needed again.
    pub program: Option<Program>,
    shift_programs: [Option<Program>; 3],
    /// The other graphs that passes have needed.
    parked: Vec<Parked>,
}

/// What an executor has of its own for each graph. The KV cache and the other buffers serve them all.
struct Parked {
    graph: Rc<Graph>,
    fused_ops: Vec<FusedOp>,
    arena: Arena,
    program: Option<Program>,
}

/// Whether a graph can run a pass that needs [`Graph::adapted`] to be this, without dispatches of a kind that it does not need.
fn suits(graph: &Graph, wanted: Option<&[Weight]>) -> bool {
    match (graph.adapted.as_deref(), wanted) {
        (Some(own @ [_, ..]), Some(wanted @ [_, ..])) => wanted.iter().all(|weight| own.contains(weight)),
        (own, wanted) => own == wanted,
    }
}

impl Executor {
    pub async fn new(gpu: Rc<Gpu>, graph: Rc<Graph>, limits: Limits) -> Result<Self> {
        let fused_ops = fuse(&graph, &gpu);
        let space = gpu.device.attempt(|| Workspace::new(&gpu.device, &graph, &fused_ops, limits)).await?;
        Ok(Self { gpu, graph, fused_ops, space, program: None, shift_programs: Default::default(), parked: Vec::new() })
    }

    /// Goes over to a graph that suits a pass. Returns false if it has none.
    pub fn switch_to(&mut self, adapted: Option<&[Weight]>) -> bool {
        if let Some(other) = self.parked.iter_mut().find(|other| suits(&other.graph, adapted)) {
            swap(&mut self.graph, &mut other.graph);
            swap(&mut self.fused_ops, &mut other.fused_ops);
            swap(&mut self.space.arena, &mut other.arena);
            swap(&mut self.program, &mut other.program);
        }
        suits(&self.graph, adapted)
    }

    /// The matrices that any of its graphs adapts.
    pub fn adapted(&self) -> impl Iterator<Item = Weight> {
        self.parked
            .iter()
            .map(|other| &other.graph)
            .chain([&self.graph])
            .flat_map(|graph| graph.adapted.iter().flatten().copied())
    }

    /// Adds a graph for passes of so many rows, in place of any that it can stand for.
    pub async fn add(&mut self, graph: Rc<Graph>, rows: usize) -> Result<()> {
        self.switch_to(None);
        let (device, fused_ops) = (&self.gpu.device, fuse(&graph, &self.gpu));
        let arena = device.attempt(|| Arena::new(device, &graph, &fused_ops, rows)).await?;
        self.parked.retain(|other| !suits(&graph, other.graph.adapted.as_deref()));
        self.parked.push(Parked { graph, fused_ops, arena, program: None });
        Ok(())
    }

    /// Forgets the programs, since a buffer that they bind is replaced.
    pub fn unbind(&mut self) {
        (self.program, self.shift_programs) = Default::default();
        self.parked.iter_mut().for_each(|other| other.program = None);
    }

    /// Builds the program if need be, and waits until its shaders are compiled.
    pub async fn compile(&mut self) -> Result<()> {
        if self.program.is_none() {
            self.program = Some(self.gpu.device.attempt(|| self.builder().pass(&self.fused_ops)).await?);
        }
        Ok(())
    }

    pub fn builder(&self) -> ProgramBuilder<'_> {
        ProgramBuilder::new(&self.gpu, &self.graph, &self.space)
    }

    pub async fn reserve(&mut self, cache: Cache, cells: usize, states: usize) -> Result<()> {
        let is_short = |records: &ShardedRecords, count| count > records.capacity() && records.record_words() > 0;
        if is_short(&self.space.states, states) {
            self.unbind();
            self.space.states.grow(&self.gpu.device, states).await?;
        }
        if is_short(&self.space.cells.records[cache as usize], cells) {
            self.unbind();
            self.space.cells.records[cache as usize].grow(&self.gpu.device, cells).await?;
        }
        Ok(())
    }

    /// From now on, sums the squares of the mat-muls' inputs.
    pub async fn collect_squares(&mut self) -> Result<()> {
        let sums = self.gpu.device.attempt(|| SquareSums::new(&self.gpu.device, &self.graph, &self.fused_ops)).await?;
        (self.space.squares, self.program) = (Some(sums), None);
        Ok(())
    }

    /// Makes sure that the buffers hold a pass, and uploads its steering and adapters.
    pub async fn fit(&mut self, pass: &Pass<'_>) -> Result<()> {
        let (device, weights) = (&self.gpu.device.clone(), self.gpu.tensors.len());
        while let Some((buffer, bytes)) = self.space.pass.lay_out(pass) {
            let bytes = bytes.next_power_of_two().min(device.binding_bytes.get()).max(bytes);
            *buffer = device.attempt(|| device.buffer(bytes, "a pass")).await?;
            self.unbind();
        }
        while !self.space.pass.interventions.upload(pass.entries, weights) {
            self.unbind();
            self.space.pass.interventions.renew(device, pass.entries, weights).await?;
        }
        Ok(())
    }

    /// Makes sure that the buffer of readings holds one of so many numbers, and empties it.
    pub async fn fit_readings(&mut self, len: usize) -> Result<()> {
        let (device, needed) = (&self.gpu.device.clone(), 4 * len as u64);
        self.space.readings.clear();
        if needed > self.space.readings.buffer.bytes
            || self.space.readings.buffer.bytes < GATHERED_BYTES.min(device.binding_bytes.get())
        {
            let bytes = (2 * needed).max(GATHERED_BYTES).min(device.binding_bytes.get()).max(needed);
            self.space.readings.buffer = device.attempt(|| device.buffer(bytes, "the outputs")).await?;
            self.unbind();
        }
        Ok(())
    }

    /// Records the dispatches that `is_wanted` picks, for the rows that were last written.
    pub fn record(&self, is_wanted: &dyn Fn(&Launch) -> bool) {
        let shape_of = |launch: &Launch| {
            let mut shape = self.space.pass.row_sets[launch.row_set as usize].shape;
            // The mat-vec never stores its input, so its squares could not be summed.
            shape.is_tiled |= self.space.squares.is_some() && launch.row_set != RowSet::Projected;
            is_wanted(launch).then_some(shape)
        };
        self.program.as_ref().expect("it was compiled for the pass").record(&self.gpu.device, &shape_of);
    }

    /// Runs an encoder's pass, and waits for the GPU after each part. Attention grows with the square of the patches,
    /// so it is cut by its rows too.
    pub async fn run_in_parts(&mut self, progress: &PassProgress) -> Result<()> {
        let (shape, count) = (self.space.pass.row_sets[RowSet::Entries as usize].shape, self.fused_ops.len());
        let mut gathered = 0;
        for number in 0..count {
            let [own, attending] = self.program.as_ref().expect("it was compiled for the pass").cost(number, shape);
            // Only a few rows have their keys split, and those parts are merged in one go.
            let slices = if shape.splits > 1 { 1 } else { attending.div_ceil(progress.part_work).max(1) };
            let rows = shape.longest_run.div_ceil(slices as usize);
            for first in (0..shape.longest_run).step_by(rows) {
                if slices > 1 {
                    self.space.pass.limit_attention(first..first + rows);
                }
                self.record(&|launch| launch.fused_op == number && (first == 0 || launch.cost[1] > 0));
                gathered += (own + attending) / slices;
                // What has been recorded would see the next slice's rows.
                if gathered >= progress.part_work || slices > 1 {
                    gathered = 0;
                    self.space.arena.buffer.read(0, &mut [0; 4]).await?;
                    progress.set((number as f32 + first as f32 / shape.longest_run as f32) / count as f32);
                }
            }
            if slices > 1 {
                self.space.pass.limit_attention(0..shape.longest_run);
            }
        }
        Ok(())
    }

    /// Records the projection of these outputs into the first rows of the logits.
    pub fn project(&mut self, outputs: &[u32]) {
        self.space.pass.write_projected(outputs);
        self.record(&|launch| launch.row_set == RowSet::Projected);
    }

    /// Copies each source cell to its target, and rotates its keys by `delta` positions. No cell may be in two moves.
    pub async fn shift(&mut self, cache: Cache, moves: &[[u32; 2]], delta: i32, long_rope: bool) -> Result<()> {
        let program = match self.shift_programs[cache as usize].take() {
            Some(program) => program,
            None => self.gpu.device.attempt(|| self.builder().shift(cache)).await?,
        };
        self.space.pass.write_shift(&self.graph.plan, delta, long_rope);
        for moves in moves.chunks(MAX_MOVES) {
            self.space.pass.lists.write(0, moves);
            program.record(&self.gpu.device, &|_| Some(PassShape::of(moves.len())));
        }
        self.shift_programs[cache as usize] = Some(program);
        Ok(())
    }
}

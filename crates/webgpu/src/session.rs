//! One context on the GPU. It takes no memory there until it is used, and a call that finds none leaves it as it was.

use crate::buffers::records::Fetched;
use crate::check::check_later;
use crate::executor::Executor;
use crate::fusion::{Graph, RowSet};
use crate::reducer::GpuReducer;
use crate::weights::Gpu;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;
use std::rc::Rc;
use weft_core::backend::{Allocations, Cache, InputSquares, Limits, Pass, Probes, Session};
use weft_core::error::{Result, ensure};
use weft_core::plan::{Plan, Value, Weight};
use weft_core::sampling::Reductions;

/// A round trip takes far longer than copying one cell or hidden state, so each read fetches about this much.
const READ_AHEAD_WORDS: usize = 1 << 19;

/// WebGPU's limit on one dimension of a grid, which has a workgroup for each row. Only an encoder's pass can exceed it.
const MAX_PASS_ENTRIES: usize = 65_535;

pub struct GpuSession {
    gpu: Rc<Gpu>,
    plan: Rc<Plan>,
    /// The plain one. The executor may be on another.
    graph: Rc<Graph>,
    limits: Limits,
    executor: Option<Executor>,
    /// It is made on first use, so a context that never samples does not pay for it.
    reducer: Option<GpuReducer>,
    /// The shifts that are waiting for the next call that can wait.
    shifts: Vec<Shift>,
    /// Whether the next pass is to start new sums of squares.
    restarts_squares: bool,
    // The logits, results of reductions, values, cells and state that were last read back.
    rows: Box<[f32]>,
    results: Box<[u32]>,
    read_ahead: ReadAhead,
    cells: [Fetched; 3],
    state: Fetched,
}

/// Cells that move by the same distance: the source and the target of each.
struct Shift {
    cache: Cache,
    moves: Vec<[u32; 2]>,
    delta: i32,
    long_rope: bool,
}

/// One value's rows for a range of outputs: `[output][width]`.
struct ReadAhead {
    value: Value,
    outputs: Range<usize>,
    rows: Box<[f32]>,
}

fn opened(executor: &mut Option<Executor>) -> &mut Executor {
    executor.as_mut().expect("`reserve` or `run` has come first")
}

impl GpuSession {
    pub(super) fn new(gpu: Rc<Gpu>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self> {
        let row_length = plan.projection.map_or(0, |projection| projection.size.next_multiple_of(4));
        let widest = plan.results().map(|value| plan.widths[value.0]).max().unwrap_or(1);
        let rows_ahead = (READ_AHEAD_WORDS / widest).clamp(1, limits.pass_entries);
        Ok(Self {
            gpu,
            graph: Graph::new(&plan, None)?.into(),
            limits,
            executor: None,
            reducer: None,
            shifts: Vec::new(),
            restarts_squares: false,
            rows: outputs.reserve(limits.projected_rows * row_length)?,
            results: outputs.reserve(if row_length > 0 { Reductions::CAPACITY } else { 0 })?,
            read_ahead: ReadAhead { value: plan.hidden, outputs: 0..0, rows: outputs.reserve(rows_ahead * widest)? },
            cells: Default::default(),
            state: Fetched::default(),
            plan,
        })
    }

    /// Makes the executor if there is none yet, runs the shifts that are waiting, and forgets what was read back.
    async fn catch_up(&mut self) -> Result<&mut Executor> {
        (self.read_ahead.outputs, self.cells, self.state) = Default::default();
        if self.executor.is_none() {
            self.executor = Some(Executor::new(self.gpu.clone(), self.graph.clone(), self.limits).await?);
        }
        let executor = opened(&mut self.executor);
        while let Some(Shift { cache, moves, delta, long_rope }) = self.shifts.last() {
            executor.shift(*cache, moves, *delta, *long_rope).await?;
            self.shifts.pop();
        }
        Ok(executor)
    }

    /// Puts the executor on the plainest graph that can run a pass. One that it lacks is checked before it is used.
    async fn choose_graph(&mut self, pass: &Pass<'_>, has_probes: bool) -> Result<()> {
        let (mut adapted, mut hashes) = (has_probes.then(Vec::new), Vec::new());
        for interventions in pass.entries.iter().filter_map(|entry| entry.interventions.as_ref()) {
            let weights = adapted.get_or_insert_default();
            for (adapter, _) in &interventions.adapters {
                if !hashes.contains(&adapter.hash) {
                    hashes.push(adapter.hash);
                    weights.extend(adapter.updates.iter().map(|update| update.weight));
                }
            }
        }
        let executor = opened(&mut self.executor);
        if executor.switch_to(adapted.as_deref()) {
            return Ok(());
        }
        // A graph keeps the matrices of earlier adapters, so that adapters can take turns without a new one.
        adapted.iter_mut().filter(|weights| !weights.is_empty()).for_each(|weights| weights.extend(executor.adapted()));
        let graph = Rc::new(Graph::new(&self.plan, adapted)?);
        check_later(&self.gpu, &graph).await?;
        executor.add(graph.clone(), self.limits.pass_entries).await?;
        executor.switch_to(graph.adapted.as_deref());
        Ok(())
    }
}

impl Session for GpuSession {
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()> {
        let executor = self.catch_up().await?;
        executor.reserve(Cache::Main, cells, states).await?;
        executor.reserve(Cache::Cross, executor.graph.plan.cross_cells, 0).await?;
        executor.compile().await
    }

    async fn reserve_swa(&mut self, cells: usize) -> Result<()> {
        self.catch_up().await?.reserve(Cache::Swa, cells, 0).await
    }

    async fn swap_cross_cache(&mut self, other: &mut Self) -> Result<()> {
        let [own, other] = [self.catch_up().await?, other.catch_up().await?].map(|executor| {
            executor.unbind();
            &mut executor.space.cells.records[Cache::Cross as usize]
        });
        std::mem::swap(own, other);
        Ok(())
    }

    async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()> {
        let entries = pass.entries.len();
        ensure!(
            entries <= MAX_PASS_ENTRIES,
            InvalidBatch,
            "the batch has {entries} entries; on WebGPU an encoder takes up to {MAX_PASS_ENTRIES} at once"
        );
        self.catch_up().await?;
        self.choose_graph(pass, !probes.wanted.is_empty()).await?;
        let executor = opened(&mut self.executor);
        if !probes.wanted.is_empty() {
            executor.fit_readings(executor.longest_reading(pass)).await?;
        }
        if self.restarts_squares {
            let is_dense = !self.graph.plan.has_experts();
            ensure!(is_dense, Unsupported, "WebGPU makes no importance matrix for experts; load the model on the CPU");
            executor.collect_squares().await?;
            self.restarts_squares = false;
        }
        executor.fit(pass).await?;
        executor.compile().await?;

        let space = &mut executor.space;
        space.pass.write(&self.graph.plan, pass);
        for (row, entry) in pass.entries.iter().enumerate() {
            if let Some((word, reducer)) = entry.unread_token.zip(self.reducer.as_ref()) {
                let (entries, offset) = space.pass.token_of(row);
                reducer.results.copy_to(4 * u64::from(word), entries, offset, 4);
            }
        }
        if let Some(squares) = &mut space.squares {
            squares.rows = [squares.rows[0] + entries as u64, squares.rows[1] + pass.outputs.len() as u64];
        }
        if let Some(progress) = pass.progress {
            return executor.run_in_parts(progress).await;
        }
        if !probes.wanted.is_empty() {
            return executor.run_probed(pass, probes).await;
        }
        executor.record(&|launch| launch.row_set != RowSet::Projected);
        if pass.outputs.is_empty() {
            // Wait for the GPU. Otherwise a whole prompt would be queued at once, and could not be aborted.
            executor.space.arena.buffer.read(0, &mut [0; 4]).await?;
        }
        Ok(())
    }

    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]> {
        let Executor { space, graph, .. } = opened(&mut self.executor);
        let value = graph.renamed(value);
        let (width, ReadAhead { value: held, outputs, rows }) = (graph.width(value), &mut self.read_ahead);
        if *held != value || !outputs.contains(&output) {
            let count = (rows.len() / width).min(space.pass.row_sets[RowSet::Outputs as usize].shape.rows - output);
            *outputs = 0..0;
            let offset = 16 * space.place(value) as u64 + 4 * (output * width) as u64;
            space.arena.buffer.read(offset, cast_slice_mut(&mut rows[..count * width])).await?;
            (*held, *outputs) = (value, output..output + count);
        }
        Ok(&rows[(output - outputs.start) * width..][..width])
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        let size = self.graph.plan.projection.map_or(1, |projection| projection.size);
        let (executor, row_length) = (opened(&mut self.executor), size.next_multiple_of(4));
        executor.project(outputs);
        let rows = &mut self.rows[..outputs.len() * row_length];
        executor.space.logits.read(0, cast_slice_mut(rows)).await?;
        Ok(rows.chunks_exact(row_length).map(move |row| &row[..size]))
    }

    fn reduces_on_device(&self) -> bool {
        self.graph.plan.projection.is_some()
    }

    async fn reduce(&mut self, reductions: &Reductions, first: usize) -> Result<()> {
        let (Self { gpu, graph, limits, .. }, executor) = (&*self, self.executor.as_ref().expect("a pass has run"));
        if self.reducer.is_none() {
            let (logits, size) =
                (&executor.space.logits, graph.plan.projection.map_or(0, |projection| projection.size));
            self.reducer =
                Some(gpu.device.attempt(|| GpuReducer::new(gpu, logits, limits.projected_rows, size)).await?);
        }
        if let Some((reducer, executor)) = self.reducer.as_mut().zip(self.executor.as_mut()) {
            reducer.start(&self.gpu.device, reductions, first, &mut |outputs| executor.project(outputs));
        }
        Ok(())
    }

    async fn read_reduced(&mut self, reductions: &Reductions) -> Result<&[u32]> {
        let (reducer, results) = (self.reducer.as_ref(), &mut self.results[..reductions.result_words]);
        reducer.expect("`reduce` has come first").results.read(0, cast_slice_mut(results)).await?;
        Ok(results)
    }

    fn shift_cell(&mut self, cache: Cache, source: u32, target: u32, delta: i32, long_rope: bool) {
        self.cells = Default::default();
        match self
            .shifts
            .iter_mut()
            .find(|shift| (shift.cache, shift.delta, shift.long_rope) == (cache, delta, long_rope))
        {
            Some(shift) => shift.moves.push([source, target]),
            None => self.shifts.push(Shift { cache, moves: vec![[source, target]], delta, long_rope }),
        }
    }

    async fn read_cell(&mut self, cache: Cache, cell: u32, out: &mut [f32]) -> Result<()> {
        let cell = cell as usize;
        // All layers may be in the other cache.
        if !self.graph.plan.kv_layers.iter().any(|layer| self.limits.kv_format.cache_of(layer) == cache) {
            return Ok(());
        }
        if !self.cells[cache as usize].records.contains(&cell) {
            if self.executor.is_none() || !self.shifts.is_empty() {
                self.catch_up().await?;
            }
            let records = &opened(&mut self.executor).space.cells.records[cache as usize];
            let count = 1 + READ_AHEAD_WORDS / records.record_words().max(1);
            let first = cell / count * count;
            self.cells[cache as usize] = Fetched::default();
            self.cells[cache as usize] =
                records.fetch(&self.gpu.device, first..records.capacity().min(first + count)).await?;
        }
        let cells = &opened(&mut self.executor).space.cells;
        let mut record = vec![0; 4 * cells.records[cache as usize].record_words()];
        cells.records[cache as usize].pick(&self.cells[cache as usize], cell, &mut record);
        cells.decode(cache, &record, out);
        Ok(())
    }

    fn write_cell(&mut self, cache: Cache, cell: u32, data: &[f32]) {
        self.cells = Default::default();
        opened(&mut self.executor).space.cells.write(cache, cell as usize, data);
    }

    async fn read_state(&mut self, state: u32) -> Result<&[f32]> {
        let Executor { gpu, space, .. } = self.catch_up().await?;
        self.state = space.states.fetch(&gpu.device, state as usize..state as usize + 1).await?;
        Ok(cast_slice(&self.state.words))
    }

    fn write_state(&mut self, state: u32, first: usize, data: &[f32]) {
        opened(&mut self.executor).space.states.write(state as usize, first, cast_slice(data));
    }

    fn collect_input_squares(&mut self) {
        self.restarts_squares = true;
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        let Some(Executor { space, fused_ops, .. }) = &self.executor else { return Ok(Vec::new()) };
        let Some(squares) = space.squares.as_ref().filter(|_| !self.restarts_squares) else { return Ok(Vec::new()) };
        squares.read(&self.graph, fused_ops).await
    }
}

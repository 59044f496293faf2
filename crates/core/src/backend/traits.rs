//! The two traits of a back end: one for a model's weights, and one for each context that is opened on them.

use super::{Cache, KvFormat, KvType, Pass, Probes};
use crate::TensorType;
use crate::error::Result;
use crate::heap::zeroed;
use crate::plan::{Plan, Value, Weight};
use crate::sampling::{Reductions, Shortlist};
use std::rc::Rc;

/// A matrix arrives in runs of this many rows. Only its last run may be shorter.
pub const ROW_RUN: usize = 16;

/// How an "out-of-memory" error names the memory for activations.
pub const PASS: &str = "one pass; a smaller microBatchSize needs less";

#[derive(Clone, Copy, Debug)]
pub struct WeightShape {
    pub kind: TensorType,
    pub rows: usize,
    pub columns: usize,
    pub usage: WeightUse,
}

/// What a back end may go by when it chooses how to store a weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightUse {
    /// It is read element by element, as a norm's gain is, and never multiplied as a matrix. It arrives as one row of F32,
    /// padded with zeros to a multiple of 4.
    Vector,
    Matrix,
    /// The matrix that gives the vocabulary's logits, of which often only the highest are wanted.
    Output,
    /// A matrix of F16 numbers that is only multiplied, and may be rounded to about eight bits if that is faster.
    Approximate,
}

/// Holds a model's weights.
pub trait Backend: 'static {
    type Session: Session;

    /// Allocates all weights before any is read, so that a model that cannot fit fails at once.
    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()>;
    /// Takes a run of rows as a file stores them, and repacks them. Runs may come in any order.
    fn write_rows(&mut self, weight: Weight, first_row: usize, bytes: &[u8]);
    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self::Session>;
    /// The entries of a pass in a context of so many cells, unless the caller chooses.
    fn micro_batch_size(&self, _plan: &Plan, _cells: usize) -> usize {
        128
    }
}

/// The most that a session will be asked to hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub kv_format: KvFormat,
    /// Cells of the KV cache.
    pub cells: usize,
    /// Recurrent states.
    pub states: usize,
    pub pass_entries: usize,
    /// Rows of logits in one call of [`Session::project`].
    pub projected_rows: usize,
}

impl Limits {
    /// Those of a plan that stores nothing.
    pub const fn without_memory(pass_entries: usize) -> Self {
        Self {
            kv_format: KvFormat { kv_type: KvType::F16, has_swa_cache: false },
            cells: 1,
            states: 0,
            pass_entries,
            projected_rows: 1,
        }
    }
}

/// One context's keys and values, recurrent states and activations. It knows cells and states only by their numbers;
/// the engine keeps track of whose they are. A future that is dropped half way leaves the session usable.
#[expect(async_fn_in_trait, reason = "sessions stay on their thread, so the futures need not be Send")]
pub trait Session {
    /// Makes sure that the first `cells` cells and the first `states` recurrent states have memory. This comes before
    /// any of them is written, and before each set of shifts. All of [`Cache::Cross`] gets its memory too.
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()>;
    /// The same for the cells of [`Cache::Swa`].
    async fn reserve_swa(&mut self, cells: usize) -> Result<()>;
    /// Exchanges [`Cache::Cross`] with another session of the same back end and [`KvFormat`]. That is how an encoder's keys
    /// and values reach its decoder without being copied.
    async fn swap_cross_cache(&mut self, other: &mut Self) -> Result<()>;
    /// Runs the plan, which stores each entry's keys and values and moves its recurrent state on.
    async fn run(&mut self, pass: &Pass<'_>) -> Result<()> {
        self.run_probed(pass, &mut Probes::default()).await
    }

    /// Like [`Self::run`], and reads the probes on its way.
    async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()>;

    /// One output's row of a value that [outlives the pass](Plan::results).
    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]>;
    /// Computes the logits of some of the latest pass's outputs: `[output][vocab_size]`.
    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>>;
    /// A row for one output that is only good for a shortlist. The logits of its tokens are exact, and so are those that
    /// are all but level with its last. Any other ranked token has a number below those, and the rest have any.
    async fn project_shortlist(&mut self, _output: u32, _shortlist: &Shortlist<'_>) -> Result<&[f32]> {
        unreachable!("this back end takes no shortlists")
    }
    fn takes_shortlists(&self) -> bool {
        false
    }
    /// Whether logits lie on a device from which they are slow to fetch, so that [`Self::reduce`] is worth calling.
    fn reduces_on_device(&self) -> bool {
        false
    }
    /// Starts the reductions from number `first` on, on logits as [`Self::project`] gives them, and does not wait. Their
    /// results stay on the device, where the entries of [later passes](super::PassEntry::unread_token) can take them.
    async fn reduce(&mut self, _reductions: &Reductions, _first: usize) -> Result<()> {
        unreachable!("this back end does not reduce logits itself")
    }
    /// The results of all the reductions, once each has been started.
    async fn read_reduced(&mut self, _reductions: &Reductions) -> Result<&[u32]> {
        unreachable!("this back end does not reduce logits itself")
    }

    /// Copies cell `source` to `target`, which may be the same, and rotates the keys on by `delta` positions.
    /// `long_rope` is that of the entry that wrote them. No cell may be in two shifts of one set.
    fn shift_cell(&mut self, cache: Cache, source: u32, target: u32, delta: i32, long_rope: bool);
    /// A cell is read and written as `[kv_layer][keys, values][head][head_size]`, of which the other cache's layers
    /// are passed over.
    async fn read_cell(&mut self, cache: Cache, cell: u32, out: &mut [f32]) -> Result<()>;
    fn write_cell(&mut self, cache: Cache, cell: u32, data: &[f32]);
    async fn read_state(&mut self, state: u32) -> Result<&[f32]>;
    /// Writes a recurrent state's numbers from `first` on.
    fn write_state(&mut self, state: u32, first: usize, data: &[f32]);

    /// From now on, sums the squares of each mat-mul's inputs, for an importance matrix.
    fn collect_input_squares(&mut self);
    /// The matrices of experts come once for each expert, in order.
    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>>;
}

/// For each column of a matrix, the sum of the squares of its inputs, over `rows` rows of activations.
#[derive(Clone, Debug, Default)]
pub struct InputSquares {
    pub sums: Vec<f64>,
    pub rows: u64,
}

impl InputSquares {
    #[inline]
    pub fn add(&mut self, row: &[f32]) {
        self.sums.resize(row.len(), 0.0);
        self.rows += 1;
        for (sum, &x) in self.sums.iter_mut().zip(row) {
            *sum += f64::from(x) * f64::from(x);
        }
    }
}

/// Allocates the buffers for outputs and sampling, and counts them for `stats().outputAllocations`.
#[derive(Debug, Default)]
pub struct Allocations(u32);

impl Allocations {
    pub fn reserve<T: bytemuck::Zeroable>(&mut self, len: usize) -> Result<Box<[T]>> {
        self.0 += 1;
        zeroed(len as u64, "the outputs")
    }

    pub fn count(&self) -> u32 {
        self.0
    }
}

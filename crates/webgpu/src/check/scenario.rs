//! The passes that each kernel is checked on.

use crate::fusion::{FusedOp, Graph};
use fastrand::Rng;
use std::cell::RefCell;
use weft_core::backend::{Limits, Pass, PassEntry, Transition};
use weft_core::error::Result;
use weft_core::plan::{Op, Plan, Point, Reading};
use weft_core::{Adapter, BlockMatrix, Input, Interventions, LowRank, Patch, Vector};

/// For each sequence of a pass, its earlier cells and its entries. The first pass is a step of generation whose context
/// is cut into parts, the second a prompt of more than one tile, and the third a step with a short context.
const PASSES: [&[(usize, usize)]; 3] = [&[(200, 1), (3, 1)], &[(40, 66), (0, 4)], &[(5, 1)]];
/// That of a seeded adapter, which is more than one block.
const RANK: usize = 20;
pub const COUNT: usize = PASSES.len();
pub const LIMITS: Limits =
    Limits { cells: 256, states: 4, pass_entries: 70, projected_rows: 10, ..Limits::without_memory(1) };

pub struct Scenario {
    pub entries: Vec<PassEntry>,
    pub outputs: Vec<u32>,
    pub sequences: Vec<Vec<u32>>,
    /// The cells that the pass uses lie below this.
    pub cells: usize,
}

impl Scenario {
    /// Sequence `n` continues state `n` into state `2 + n`.
    pub fn new(number: usize, plan: &Plan) -> Self {
        let rng = &mut Rng::with_seed(number as u64);
        let inserts = plan.ops.iter().position(|op| matches!(op, Op::InsertVectors { .. } | Op::ReadVectors { .. }));
        let (mut entries, mut sequences, mut cells) = (Vec::new(), Vec::new(), 0);
        for (sequence, &(earlier, new)) in PASSES[number].iter().enumerate() {
            // The cells are shuffled, so that a kernel must follow the list.
            sequences.push(Vec::from_iter((cells..cells + earlier + new).map(|cell| cell as u32 ^ 5)));
            cells += earlier + new;
            for index in earlier..earlier + new {
                let mut input = Input::Token(rng.u32(..plan.vocab_size as u32));
                if let Some(op) = inserts.filter(|_| index % 3 == 0) {
                    let patch = Some(Patch { row: index as u16 % 7, column: index as u16 % 5 });
                    let vector = Vector::new(random(plan.widths[op].max(plan.patch_size()), rng).into());
                    input = vector.map_or(input, |vector| vector.with_patch(patch).into());
                }
                let visible = if plan.bidirectional { earlier + new } else { index + 1 };
                let (old, to) = (sequence as u32, 2 + sequence as u32);
                entries.push(PassEntry {
                    input,
                    position: rng.u32(..plan.positions.unwrap_or(1)),
                    rotary_position: 7 * index as i32,
                    token_type: rng.u32(..=plan.last_token_type),
                    sequence,
                    index,
                    visible,
                    window: (index + 1) / 3..visible.min(index + 9),
                    state: Transition { from: if index > earlier { Some(to) } else { (index > 0).then_some(old) }, to },
                    ..PassEntry::default()
                });
            }
        }
        let outputs = (0..entries.len() as u32).collect();
        Self { entries, outputs, sequences, cells: cells.next_multiple_of(8) }
    }

    /// Gives some entries whatever a fused op can apply: steering, or an adapter of each width of integers.
    pub fn intervene(&mut self, graph: &Graph, fused_op: &FusedOp) -> Result<()> {
        let (rng, mut steering, mut adapters) = (&RefCell::new(Rng::with_seed(0)), Vec::new(), Vec::new());
        if let Some((Point { layer, reading: Reading::HiddenState }, op)) = fused_op.point(graph) {
            steering.push((layer, random(graph.width(op), &mut rng.borrow_mut()).into()));
        }
        for &core in fused_op.cores.iter().filter(|&&core| graph.is_adapted(core)) {
            let Op::MatMul { input, weight, .. } = *graph.op(core) else { continue };
            for is_narrow in [false, true] {
                let matrix = |shape: [usize; 2]| {
                    BlockMatrix::new(shape, is_narrow, &|_, _| {
                        (2.0 * rng.borrow_mut().f32() - 1.0) / (shape[1] as f32).sqrt()
                    })
                };
                let (a, b) = (matrix([RANK, graph.width(input)])?, matrix([graph.width(core), RANK])?);
                // The GPU knows adapters by their hashes.
                let hash = (weight.0 as u64) << 1 | u64::from(is_narrow);
                adapters.push((
                    Adapter { hash, updates: vec![LowRank { weight, a, b }], ..Adapter::default() }.into(),
                    1.5,
                ));
            }
        }
        let interventions = Interventions::new(steering.into(), adapters);
        self.entries
            .iter_mut()
            .filter(|entry| entry.index % 20 == 0)
            .for_each(|entry| entry.interventions.clone_from(&interventions));
        Ok(())
    }

    pub fn pass(&self) -> Pass<'_> {
        Pass::new(&self.entries, &self.outputs, &self.sequences)
    }
}

/// Numbers from -2 to 2.
pub fn random(count: usize, rng: &mut Rng) -> Vec<f32> {
    (0..count).map(|_| 4.0 * rng.f32() - 2.0).collect()
}

//! The passes that each kernel is checked on.

use fastrand::Rng;
use weft_core::backend::{Limits, Pass, PassEntry, Transition};
use weft_core::plan::{Op, Plan};
use weft_core::{Input, Patch, Vector};

/// For each sequence of a pass, its earlier cells and its entries. The first pass is a step of generation whose context
/// is cut into parts, the second a prompt of more than one tile, and the third a step with a short context.
const PASSES: [&[(usize, usize)]; 3] = [&[(200, 1), (3, 1)], &[(40, 66), (0, 4)], &[(5, 1)]];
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

    pub fn pass(&self) -> Pass<'_> {
        Pass::new(&self.entries, &self.outputs, &self.sequences)
    }
}

/// Numbers from -2 to 2.
pub fn random(count: usize, rng: &mut Rng) -> Vec<f32> {
    (0..count).map(|_| 4.0 * rng.f32() - 2.0).collect()
}

//! Runs reductions of rows of logits on the device, so that only a few tokens are read back.
//!
//! It takes two dispatches: one over the slices of each row, and one over the candidates that those leave.

use crate::buffers::pass::PassShape;
use crate::device::{Buffer, Device};
use crate::dispatch::{Draft, Launch, Program};
use crate::fusion::RowSet;
use crate::shaders::Shader;
use crate::weights::Gpu;
use weft_core::error::Result;
use weft_core::sampling::{Reduction, Reductions};

// These sizes are those of `SLICE`, `Slice` and `Candidate` in `candidates.wgsl`.
const SLICE: usize = 8192;
const SLICE_RECORD_BYTES: usize = 4 * (2 + 256);
const CANDIDATE_BYTES: usize = 8;

pub struct GpuReducer {
    program: Program,
    /// The current round's reductions, each with its row of the logits in place of its output.
    reductions: Buffer,
    samplers: Buffer,
    pub results: Buffer,
    /// Only the kernels use these, but dropping them would destroy them.
    _scratch: [Buffer; 2],
    /// How many reductions run at once, which is how many rows the buffer of logits has.
    round_size: usize,
    // These are kept, so that a step allocates nothing.
    outputs: Vec<u32>,
    round: Vec<Reduction>,
}

impl GpuReducer {
    pub fn new(gpu: &Gpu, logits: &Buffer, round_size: usize, vocab_size: usize) -> Result<Self> {
        let (buffer, slices) = (|bytes: usize| gpu.device.buffer(bytes as u64, "sampling"), vocab_size.div_ceil(SLICE));
        let reductions = buffer(round_size * size_of::<Reduction>())?;
        let (samplers, results) = (buffer(4 * Reductions::CAPACITY)?, buffer(4 * Reductions::CAPACITY)?);
        let scratch =
            [buffer(round_size * slices * SLICE * CANDIDATE_BYTES)?, buffer(round_size * slices * SLICE_RECORD_BYTES)?];

        let mut draft = Draft::default();
        for (phase, workgroups) in [slices, 1].into_iter().enumerate() {
            let mut shader = Shader::new("candidates noise samplers sample");
            shader
                .pass("phase", phase)
                .pass("vocab_size", vocab_size)
                .pass("row_length", vocab_size.next_multiple_of(4));
            shader.bind("reductions", &reductions).bind("program", &samplers).bind("results", &results);
            shader.bind("candidates", &scratch[0]).bind("slices", &scratch[1]);
            let grid = Box::new(move |shape: PassShape| Some([workgroups, shape.rows, 1]));
            draft.add(
                gpu,
                &shader,
                &|_| logits,
                Launch { fused_op: 0, row_set: RowSet::Projected, grid, cost: [0, 0] },
            );
        }
        let (program, (outputs, round)) = (draft.finish(&gpu.device)?, Default::default());
        Ok(Self { program, reductions, samplers, results, _scratch: scratch, round_size, outputs, round })
    }

    /// Starts the reductions from `first` on. `project` must put the logits of some outputs into the first rows.
    pub fn start(&mut self, device: &Device, all: &Reductions, first: usize, project: &mut dyn FnMut(&[u32])) {
        let start = all.program_start(first);
        self.samplers.write(4 * start as u64, &all.program[start..]);
        for reductions in all.all[first..].chunks(self.round_size) {
            assign_rows(reductions, &mut self.outputs, &mut self.round);
            self.reductions.write(0, &self.round);
            project(&self.outputs);
            self.program.record(device, &|_| Some(PassShape::of(reductions.len())));
        }
    }
}

/// Lists the outputs of `reductions`, and the reductions with their output's place in that list.
fn assign_rows(reductions: &[Reduction], outputs: &mut Vec<u32>, with_rows: &mut Vec<Reduction>) {
    outputs.clear();
    with_rows.clear();
    for &(mut reduction) in reductions {
        if outputs.last() != Some(&reduction.output) {
            outputs.push(reduction.output);
        }
        reduction.output = outputs.len() as u32 - 1;
        with_rows.push(reduction);
    }
}

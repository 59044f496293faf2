//! Runs reductions of rows of logits on the device, so that only a few tokens are read back.
//!
//! It takes two dispatches: one over the slices of each row, and one over the candidates that those leave.

use crate::device::{Binding, Buffer, Commands, Device, Kernel};
use weft_core::backend::Allocations;
use weft_core::error::Result;
use weft_core::sampling::{Reduction, Reductions};

// These sizes are those of `SLICE`, `Slice` and `Candidate` in `candidates.wgsl`.
const SLICE: usize = 8192;
const SLICE_RECORD_BYTES: usize = 4 * (2 + 256);
const CANDIDATE_BYTES: usize = 8;

const SOURCE: &str = crate::source::compact!(concat!(
    include_str!("candidates.wgsl"),
    include_str!("noise.wgsl"),
    include_str!("ops.wgsl"),
    include_str!("main.wgsl")
));

pub struct GpuReducer {
    buffers: Buffers,
    /// A kernel for each phase. They are made on first use, so a context that never samples does not compile them.
    kernels: Option<[Kernel; 2]>,
    slices: usize,
    /// How many reductions run at once, which is how many rows the buffer of logits has.
    round_size: usize,
    /// The outputs that the current round projects.
    outputs: Vec<u32>,
    /// The current round's reductions, each with its row of the logits in place of its output.
    round: Vec<Reduction>,
    results: Box<[u32]>,
}

struct Buffers {
    phases: [Buffer; 2],
    all_reductions: Buffer,
    round_reductions: Buffer,
    program: Buffer,
    candidates: Buffer,
    slices: Buffer,
    results: Buffer,
}

impl Buffers {
    fn kernels(&self, device: &Device, logits: &Buffer) -> [Kernel; 2] {
        let inputs = [logits, &self.round_reductions, &self.program].map(Binding::Read);
        let results = [&self.candidates, &self.slices, &self.results].map(Binding::Write);
        let kernel =
            |phase| device.kernel("reduce", SOURCE, &[&[Binding::Uniform(phase)][..], &inputs, &results].concat());
        self.phases.each_ref().map(kernel)
    }
}

impl GpuReducer {
    pub fn new(device: &Device, round_size: usize, vocab_size: usize, outputs: &mut Allocations) -> Result<Self> {
        let buffer = |bytes: usize| device.buffer(bytes as u64, "sampling");
        let slices = vocab_size.div_ceil(SLICE);
        let buffers = Buffers {
            phases: [buffer(8)?, buffer(8)?],
            all_reductions: buffer(4 * Reductions::CAPACITY)?,
            round_reductions: buffer(round_size * size_of::<Reduction>())?,
            program: buffer(4 * Reductions::CAPACITY)?,
            candidates: buffer(round_size * slices * SLICE * CANDIDATE_BYTES)?,
            slices: buffer(round_size * slices * SLICE_RECORD_BYTES)?,
            results: buffer(4 * Reductions::CAPACITY)?,
        };
        (0..).zip(&buffers.phases).for_each(|(number, phase)| device.write(phase, 0, &[number, vocab_size as u32]));
        Ok(Self {
            buffers,
            kernels: None,
            slices,
            round_size,
            outputs: Vec::with_capacity(round_size),
            round: Vec::with_capacity(round_size),
            results: outputs.reserve(Reductions::CAPACITY)?,
        })
    }

    /// Runs all reductions in one submit. `project` must record the projection of some outputs into `logits`.
    pub async fn run(
        &mut self,
        commands: &mut Commands,
        logits: &Buffer,
        reductions: &Reductions,
        project: impl Fn(&mut Commands, &[u32]),
    ) -> Result<&[u32]> {
        let Self { buffers, kernels, outputs, round, .. } = self;
        let [over_slices, over_rows] = kernels.get_or_insert_with(|| buffers.kernels(&commands.device, logits));
        commands.device.write(&buffers.program, 0, &reductions.program);
        for (index, reductions) in reductions.all.chunks(self.round_size).enumerate() {
            assign_rows(reductions, outputs, round);
            // All writes land before the first command, so each round's reductions wait in a place of their own.
            let offset = (index * self.round_size * size_of::<Reduction>()) as u64;
            commands.device.write(&buffers.all_reductions, offset, round);
            commands.copy(
                (&buffers.all_reductions, offset),
                (&buffers.round_reductions, 0),
                size_of_val(reductions) as u64,
            );
            project(commands, outputs);
            commands.dispatch(over_slices, [self.slices, reductions.len(), 1]);
            commands.dispatch(over_rows, [1, reductions.len(), 1]);
        }
        let results = &mut self.results[..reductions.result_words];
        commands.read(&buffers.results, 0, results).await?;
        Ok(results)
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

//! Sifts rows of logits on the device, in two dispatches: one over slices of each row, one over what they leave.

use super::session::GpuSession;
use super::{Binding, Buffer, Device, Kernel};
use crate::backend::Allocations;
use crate::backend::sift::{Job, Jobs};
use crate::error::Result;

/// As in `candidates.wgsl`.
const SLICE: usize = 8192;
const SLICE_RECORD_BYTES: usize = 4 * (2 + 256);
const CANDIDATE_BYTES: usize = 8;

const SOURCE: &str = concat!(
    include_str!("candidates.wgsl"),
    include_str!("noise.wgsl"),
    include_str!("steps.wgsl"),
    include_str!("main.wgsl")
);

pub struct Sifter {
    narrow: Kernel,
    finish: Kernel,
    slices: usize,
    /// Jobs run in rounds of as many as there are rows of logits.
    round_size: usize,
    all_jobs: Buffer,
    round_jobs: Buffer,
    program: Buffer,
    answers: Buffer,
    _bound: ([Buffer; 2], Buffer, Buffer),
    /// A round's outputs, and its jobs with their rows.
    outputs: Vec<u32>,
    round: Vec<Job>,
    answers_read: Box<[u32]>,
}

impl Sifter {
    pub fn new(
        device: &Device,
        logits: &Buffer,
        round_size: usize,
        vocab_size: usize,
        outputs: &mut Allocations,
    ) -> Result<Self> {
        let buffer = |bytes: usize| device.buffer(bytes as u64, "sampling");
        let (slices, room) = (vocab_size.div_ceil(SLICE), 4 * Jobs::CAPACITY);
        let (all_jobs, program, answers) = (buffer(room)?, buffer(room)?, buffer(room)?);
        let (phases, round_jobs) = ([buffer(8)?, buffer(8)?], buffer(round_size * size_of::<Job>())?);
        let candidates = buffer(round_size * slices * SLICE * CANDIDATE_BYTES)?;
        let records = buffer(round_size * slices * SLICE_RECORD_BYTES)?;
        let kernel = |phase: usize| {
            device.write(&phases[phase], 0, &[phase as u32, vocab_size as u32]);
            let inputs = [logits, &round_jobs, &program].map(Binding::Read);
            let results = [&candidates, &records, &answers].map(Binding::Write);
            device.kernel("sift", SOURCE, &[&[Binding::Uniform(&phases[phase])][..], &inputs, &results].concat())
        };
        Ok(Self {
            narrow: kernel(0),
            finish: kernel(1),
            slices,
            round_size,
            all_jobs,
            round_jobs,
            program,
            answers,
            _bound: (phases, candidates, records),
            outputs: Vec::with_capacity(round_size),
            round: Vec::with_capacity(round_size),
            answers_read: outputs.reserve(Jobs::CAPACITY)?,
        })
    }

    /// Jobs on one output share its row.
    fn assign_rows(&mut self, jobs: &[Job]) {
        self.outputs.clear();
        self.round.clear();
        for &(mut job) in jobs {
            if self.outputs.last() != Some(&job.output) {
                self.outputs.push(job.output);
            }
            job.output = self.outputs.len() as u32 - 1;
            self.round.push(job);
        }
    }
}

impl GpuSession {
    /// However many jobs there are, they join the pass in its one submit.
    pub(super) async fn run_jobs(&mut self, jobs: &Jobs) -> Result<&[u32]> {
        let (device, round_size) = (self.commands.device.clone(), self.sifter.round_size);
        device.write(&self.sifter.program, 0, &jobs.program);
        for (index, round) in jobs.jobs.chunks(round_size).enumerate() {
            self.sifter.assign_rows(round);
            let outputs = std::mem::take(&mut self.sifter.outputs);
            self.record_projection(&outputs);
            let Self { sifter, commands, .. } = self;
            sifter.outputs = outputs;

            // Writes land before all commands, so each round's jobs need a place of their own until its turn.
            let offset = (index * round_size * size_of::<Job>()) as u64;
            device.write(&sifter.all_jobs, offset, &sifter.round);
            commands.copy((&sifter.all_jobs, offset), (&sifter.round_jobs, 0), size_of_val(round) as u64);
            commands.dispatch(&sifter.narrow, [sifter.slices, round.len(), 1]);
            commands.dispatch(&sifter.finish, [1, round.len(), 1]);
        }
        let answers = &mut self.sifter.answers_read[..jobs.answer_words];
        self.commands.read(&self.sifter.answers, 0, answers).await?;
        Ok(answers)
    }
}

//! Compares each kernel that a plan takes with the CPU, since some drivers miscompile shaders without an error.
//!
//! It runs before a model's weights arrive, in their buffers. Each distinct fused op is put through a few `scenario`s with
//! seeded weights and inputs, on the very pipelines that the model will use. The `oracle` has the CPU compute the same
//! values op by op, and a `trial` compares them, within the `tolerance` that the arithmetic allows.

mod memory;
mod oracle;
mod scenario;
mod tolerance;
mod trial;

use crate::dispatch::Program;
use crate::executor::Executor;
use crate::fusion::Graph;
use crate::profile::{Family, Variant};
use crate::reducer::GpuReducer;
use crate::weights::Gpu;
use std::rc::Rc;
use trial::{Trial, check_shift};
use weft_core::backend::Cache;
use weft_core::error::{Code, Result, bail};
use weft_core::plan::Plan;
use weft_core::sampling::Reductions;

pub use oracle::{Answer, Cpu, Job};

pub struct Checker<'a> {
    gpu: Rc<Gpu>,
    cpu: Cpu<'a>,
    /// For each family, the variants that are left to try.
    plainer: [Vec<Variant>; 3],
    /// Each trial that has passed: the numbers of its pipelines, and then that of its scenario.
    passed: Vec<Vec<usize>>,
    /// Why each variant that gave way did so.
    pub rejected: Vec<String>,
}

/// A kernel that the device refuses, or that computes wrongly.
struct Fault {
    family: Option<Family>,
    reason: String,
}

impl<'a> Checker<'a> {
    pub fn new(gpu: Rc<Gpu>, cpu: Cpu<'a>) -> Self {
        let families = [Family::MatVec, Family::MatMul, Family::Attention];
        let plainer = families.map(|family| gpu.profile.get()[family as usize].plainer(family));
        Self { gpu, cpu, plainer, passed: Vec::new(), rejected: Vec::new() }
    }

    /// How many comparisons have passed.
    pub fn trials(&self) -> usize {
        self.passed.len()
    }

    /// Leaves the GPU with a profile under which the plan is right, or fails with "unsupported".
    pub async fn check(&mut self, plan: &Plan) -> Result<()> {
        let mut executor = Executor::new(self.gpu.clone(), Graph::new(plan)?.into(), scenario::LIMITS).await?;
        executor.reserve(Cache::Main, 0, scenario::LIMITS.states).await?;
        executor.collect_squares().await?;
        while let Some(Fault { family, reason }) = self.find_fault(&mut executor).await? {
            let Some(family) = family.filter(|&family| !self.plainer[family as usize].is_empty()) else {
                bail!(Unsupported, "the GPU failed its check: {reason}")
            };
            let mut profile = self.gpu.profile.get();
            profile[family as usize] = self.plainer[family as usize].remove(0);
            self.gpu.profile.set(profile);
            self.rejected.push(reason);
        }
        Ok(())
    }

    async fn find_fault(&mut self, executor: &mut Executor) -> Result<Option<Fault>> {
        // This starts to compile all pipelines side by side. Each trial waits for its own, and so knows if one is refused.
        let mut pipelines = vec![Vec::new(); executor.fused_ops.len()];
        let note = |program: Program| program.pipelines().for_each(|(op, pipeline)| pipelines[op].push(pipeline));
        self.gpu.device.rehearse(|| executor.builder().pass(&executor.fused_ops).map(note))?;

        // Layers that are alike have the same pipelines.
        for number in (0..pipelines.len()).filter(|&number| !pipelines[..number].contains(&pipelines[number])) {
            for scenario in 0..scenario::COUNT {
                let mut family = None;
                match self.try_once(executor, number, scenario, &mut family).await {
                    Err(error) if error.code == Code::Internal => {
                        return Ok(Some(Fault { family, reason: error.message }));
                    }
                    outcome => outcome?,
                }
            }
        }
        Ok(None)
    }

    /// Runs a trial, unless one with its pipelines has passed. It sets `family` to the one that a failure is blamed on.
    async fn try_once(
        &mut self,
        executor: &mut Executor,
        number: usize,
        scenario: usize,
        family: &mut Option<Family>,
    ) -> Result<()> {
        let trial = Trial::new(executor, number, scenario).await?;
        *family = trial.family();
        let program = trial.program().await?;
        let key = Vec::from_iter(program.pipelines().map(|(_, pipeline)| pipeline).chain([scenario]));
        if key.len() > 1 && !self.passed.contains(&key) {
            let shifted = trial.run(&program, self.cpu).await?;
            if !shifted.is_empty() && scenario + 1 == scenario::COUNT {
                *family = None;
                check_shift(executor, number, scenario, &shifted).await?;
            }
            self.passed.push(key);
        }
        Ok(())
    }

    /// The results of reductions on two given rows of logits.
    pub async fn reduce(&self, rows: &[Vec<f32>; 2], reductions: &Reductions) -> Result<Vec<u32>> {
        let (device, row_bytes) = (&self.gpu.device, 4 * rows[0].len().next_multiple_of(4) as u64);
        let make = || {
            let logits = device.buffer(2 * row_bytes, "the check")?;
            Ok((GpuReducer::new(&self.gpu, &logits, 2, rows[0].len())?, logits))
        };
        let (mut reducer, logits) = device.attempt(make).await?;
        let mut written = Vec::new();
        reducer.start(device, reductions, 0, &mut |outputs| {
            if written != outputs {
                (0..).zip(outputs).for_each(|(place, &output)| logits.write(place * row_bytes, &rows[output as usize]));
                written = outputs.into();
            }
        });
        let mut results = vec![0; reductions.result_words];
        reducer.results.read(0, bytemuck::cast_slice_mut(&mut results)).await?;
        Ok(results)
    }
}

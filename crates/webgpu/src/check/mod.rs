//! Compares each kernel that a plan takes with the CPU, since some drivers miscompile shaders without an error.
//!
//! It runs before a model's weights arrive, in their buffers. Each distinct fused op is put through a few `scenario`s with
//! seeded weights and inputs, on the very pipelines that the model will use. The `oracle` has the CPU compute the same
//! values op by op, and a `trial` compares them, within the `tolerance` that the arithmetic allows.
//!
//! Most models are never steered, probed or adapted. So the kernels for that are checked on first use, in stand-ins for the
//! weights.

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
use std::cell::RefCell;
use std::rc::Rc;
use trial::{Trial, check_shift};
use weft_core::backend::Cache;
use weft_core::error::{Code, Result, bail};
use weft_core::plan::{Op, Plan};
use weft_core::sampling::Reductions;

pub use oracle::{Answer, Cpu, Job};

thread_local! {
    /// What the checks of this thread's device have left for [`check_later`]: their CPU, and all of [`Checker::passed`].
    static PROVEN: RefCell<Option<(Cpu, Vec<Vec<usize>>)>> = const { RefCell::new(None) };
}

pub struct Checker {
    gpu: Rc<Gpu>,
    cpu: Cpu,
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

impl Checker {
    pub fn new(gpu: Rc<Gpu>, cpu: Cpu) -> Self {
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
        let mut executor = executor_for(&self.gpu, Graph::new(plan, None)?.into()).await?;
        loop {
            let numbers = Vec::from_iter(distinct_ops(&executor)?.into_iter().map(|(number, _)| number));
            let Some(Fault { family, reason }) = self.find_fault(&mut executor, &numbers).await? else { return Ok(()) };
            let Some(family) = family.filter(|&family| !self.plainer[family as usize].is_empty()) else {
                bail!(Unsupported, "the GPU failed its check: {reason}")
            };
            let mut profile = self.gpu.profile.get();
            profile[family as usize] = self.plainer[family as usize].remove(0);
            self.gpu.profile.set(profile);
            self.rejected.push(reason);
        }
    }

    async fn find_fault(&mut self, executor: &mut Executor, numbers: &[usize]) -> Result<Option<Fault>> {
        for &number in numbers {
            for scenario in 0..scenario::COUNT {
                let mut family = None;
                match self.try_once(executor, number, scenario, &mut family).await {
                    Err(error) if error.code == Code::Internal => {
                        return Ok(Some(Fault { family, reason: error.message.clone() }));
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
            PROVEN.with_borrow_mut(|proven| proven.get_or_insert((self.cpu, Vec::new())).1.push(key.clone()));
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

async fn executor_for(gpu: &Rc<Gpu>, graph: Rc<Graph>) -> Result<Executor> {
    let mut executor = Executor::new(gpu.clone(), graph, scenario::LIMITS).await?;
    executor.reserve(Cache::Main, 0, scenario::LIMITS.states).await?;
    executor.reserve(Cache::Cross, executor.graph.plan.cross_cells, 0).await?;
    executor.collect_squares().await?;
    Ok(executor)
}

/// The number and the pipelines of each fused op, but for those that are like an earlier one, as most layers' are.
fn distinct_ops(executor: &Executor) -> Result<Vec<(usize, Vec<usize>)>> {
    // This starts to compile all pipelines side by side. Each trial waits for its own, and so knows if one is refused.
    let mut all = vec![Vec::new(); executor.fused_ops.len()];
    let note = |program: Program| program.pipelines().for_each(|(op, pipeline)| all[op].push(pipeline));
    executor.gpu.device.rehearse(|| executor.builder().pass(&executor.fused_ops).map(note))?;
    Ok(all.iter().cloned().enumerate().filter(|(number, own)| !all[..*number].contains(own)).collect())
}

/// Checks the kernels that a further graph of a checked model has. It leaves the model's weights as they are.
pub(crate) async fn check_later(gpu: &Rc<Gpu>, graph: &Rc<Graph>) -> Result<()> {
    let Some((cpu, passed)) = PROVEN.with_borrow(Clone::clone) else { return Ok(()) };
    let mut executor = executor_for(gpu, graph.clone()).await?;
    let (mut numbers, mut matrices) = (Vec::new(), Vec::new());
    for (number, pipelines) in distinct_ops(&executor)? {
        if !pipelines.iter().all(|pipeline| passed.iter().any(|key| key[..key.len() - 1].contains(pipeline))) {
            numbers.push(number);
            matrices.extend(executor.fused_ops[number].cores.iter().filter_map(|&core| match *graph.op(core) {
                Op::Embed { table, .. } => Some(table),
                _ => graph.multiplier(core),
            }));
        }
    }
    executor.gpu = gpu.device.attempt(|| gpu.stand_in(&matrices)).await?.into();
    executor.fit_readings(0).await?;
    let mut checker = Checker { passed, ..Checker::new(executor.gpu.clone(), cpu) };
    let Some(Fault { reason, .. }) = checker.find_fault(&mut executor, &numbers).await? else { return Ok(()) };
    bail!(Unsupported, "the GPU failed its check for this kind of work: {reason}; load the model with backend: \"cpu\"")
}

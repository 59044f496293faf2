//! Checks all that a model can run on a GPU: the kernels of its plans, and the samplers.

use super::samplers::SamplerTrial;
use serde::Serialize;
use std::rc::Rc;
use weft_core::error::{Result, ensure};
use weft_core::plan::Plan;
use weft_webgpu::check::{Checker, Cpu};
use weft_webgpu::{Gpu, Profile};

#[derive(Serialize)]
pub struct Checked {
    /// The variants that have passed.
    pub profile: Profile,
    trials: usize,
    rejected: Vec<String>,
}

/// Fails with "unsupported" if even the plainest variants are wrong. It overwrites the GPU's weights.
pub async fn check(gpu: Rc<Gpu>, plans: &[Plan], cpu: Cpu) -> Result<Checked> {
    let mut checker = Checker::new(gpu.clone(), cpu);
    // A variant that gives way in one plan changes the kernels of all.
    let mut rejections = None;
    while rejections != Some(checker.rejected.len()) {
        rejections = Some(checker.rejected.len());
        for plan in plans {
            checker.check(plan).await?;
        }
    }
    let mut trials = checker.trials();
    if let Some(projection) = plans.first().and_then(|plan| plan.projection).filter(|one| !one.classifies) {
        let trial = SamplerTrial::new(projection.size);
        let results = checker.reduce(&trial.rows, &trial.reductions).await?;
        ensure!(trial.accepts(&results), Unsupported, "the GPU failed its check: its samplers leave the wrong tokens");
        trials += trial.reductions.all.len();
    }
    Ok(Checked { profile: gpu.profile.get(), trials, rejected: checker.rejected })
}

//! Bindings for taking a GPU, tuning it, and proving it on the model that is being loaded.

use super::backend::{ActiveBackend, GPU, active_backend, cpu};
use super::loading::Loader;
use super::task::{Task, now};
use super::values::{from_js, to_js};
use crate::proving::{check, race, time_kernels};
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_webgpu::{Device, Host, PLAIN, Profile, fingerprint};

/// Makes a GPU the back end, and returns the fingerprint of its shaders.
#[wasm_bindgen(js_name = takeGpu)]
pub fn take_gpu(host: Host) -> u32 {
    let device = Device::new(host);
    let shaders = fingerprint(&device);
    GPU.set(Some((device.into(), PLAIN)));
    shaders
}

fn use_profile(profile: Profile) {
    GPU.with_borrow_mut(|gpu| gpu.iter_mut().for_each(|(_, own)| *own = profile));
}

#[wasm_bindgen(js_name = setProfile)]
pub fn set_profile(profile: JsValue) -> Result<()> {
    from_js("the profile", profile).map(use_profile)
}

/// Resolves to the milliseconds that a family's kernels take for a workload, under the profile that is set now.
#[wasm_bindgen(js_name = timeKernels)]
pub fn time_family(family: JsValue, size: usize) -> Result<Task> {
    let (gpu, family) = (active_backend(), from_js("the family", family)?);
    Ok(Task::new(async move { Ok(time_kernels(gpu, family, size, &now).await?.into()) }))
}

/// No weights may be written before these have ended.
#[wasm_bindgen]
impl Loader {
    /// Checks the model or, once one has been added, its image encoder.
    #[wasm_bindgen(js_name = checkGpu)]
    pub fn check_gpu(&self) -> Result<Task> {
        let weights = self.weights(self.encoder.is_some());
        let ActiveBackend::Right(gpu) = weights.backend().clone() else { unreachable!("a GPU was taken") };
        let plans = self.encoder.as_ref().map_or_else(|| self.loader.plans(), |encoder| Ok(encoder.plans.to_vec()))?;
        Ok(Task::new(async move {
            let checked = check(gpu, &plans, |job| job.run(cpu())).await?;
            use_profile(checked.profile);
            Ok(to_js(&checked))
        }))
    }

    /// Resolves to null for a vocabulary, and if the CPU has no room.
    pub fn race(&self) -> Result<Task> {
        let (gpu, plans, shapes) =
            (self.loader.weights.backend().clone(), self.loader.plans()?, self.loader.weights.shapes());
        Ok(Task::new(async move {
            let Some(plan) = plans.first() else { return Ok(JsValue::NULL) };
            Ok(race(cpu(), gpu, plan, &shapes, &now).await?.map_or(JsValue::NULL, |race| to_js(&race)))
        }))
    }

    #[wasm_bindgen(js_name = leaveGpu)]
    pub fn leave_gpu(&mut self) -> Result<()> {
        self.loader.weights.move_to(cpu())?;
        GPU.set(None);
        Ok(())
    }
}

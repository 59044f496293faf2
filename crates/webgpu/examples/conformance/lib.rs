//! Each operation on a GPU against the scalar reference. `bench/gpu/conformance.mjs` runs this.
#![cfg(target_arch = "wasm32")]

mod cases;
mod interventions;
mod model;
mod random_plan;
mod script;

use cases::Case;
use js_sys::Promise;
use js_sys::futures::future_to_promise;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_reference::Reference;
use weft_webgpu::{Device, Gpu, Host, Profile};

/// What every adapter offers.
const DEFAULT_BINDING_BYTES: u64 = 128 << 20;

/// The largest difference, in units of the root mean square of its row. Infinite for a NaN.
fn largest_error(actual: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    assert!(!expected.is_empty() && actual.iter().map(Vec::len).eq(expected.iter().map(Vec::len)));
    let of_row = |(actual, expected): (&Vec<f32>, &Vec<f32>)| {
        let size = (expected.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / expected.len() as f64).sqrt() as f32;
        let errors = actual.iter().zip(expected).map(|(a, b)| if a == b { 0.0 } else { (a - b).abs() / size });
        errors.map(|error| if error.is_nan() { f32::INFINITY } else { error }).fold(0.0, f32::max)
    };
    actual.iter().zip(expected).map(of_row).fold(0.0, f32::max)
}

#[wasm_bindgen]
pub struct Conformance {
    device: Rc<Device>,
    cases: Rc<[Case]>,
}

#[wasm_bindgen]
impl Conformance {
    #[wasm_bindgen(constructor)]
    pub fn new(host: Host, random_plans: u32) -> Self {
        console_error_panic_hook::set_once();
        Self { device: Device::new(host).into(), cases: cases::all(random_plans.into()).into() }
    }

    pub fn names(&self) -> Vec<String> {
        self.cases.iter().map(|case| case.name.clone()).collect()
    }

    /// Resolves to a case's error and its tolerance. Only one case may run at a time.
    pub fn check(&self, case: usize, profile: JsValue) -> Promise {
        let (device, cases) = (self.device.clone(), self.cases.clone());
        let profile = serde_wasm_bindgen::from_value(profile).unwrap();
        future_to_promise(
            async move { Ok(serde_wasm_bindgen::to_value(&check(device, &cases[case], profile).await?)?) },
        )
    }
}

async fn check(device: Rc<Device>, case: &Case, profile: Profile) -> Result<[f32; 2]> {
    let Case { model, script, tolerance, packed_tolerance, binding_bytes, .. } = case;
    device.binding_bytes.set(binding_bytes.unwrap_or(DEFAULT_BINDING_BYTES));
    let expected = script.play(&mut model.open(Reference::default(), script.limits())?, &model.plan).await?;
    let actual = script.play(&mut model.open(Gpu::new(device, profile), script.limits())?, &model.plan).await?;
    let is_packed = profile.iter().any(|variant| variant.packed_dot);
    Ok([largest_error(&actual, &expected), packed_tolerance.filter(|_| is_packed).unwrap_or(*tolerance)])
}

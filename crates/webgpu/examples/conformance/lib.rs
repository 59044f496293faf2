//! Each operation on a GPU against the scalar reference.
//!
//! `tests/webgpu/operations.test.mjs` runs this as wasm in Chromium. On a GPU of your own:
//! `cargo test --package weft-webgpu --features native --example conformance`.
//! Either way, `$CASES` picks cases by name.
#![cfg(any(target_arch = "wasm32", feature = "native"))]

mod cases;
mod model;
mod script;

use cases::Case;
use std::rc::Rc;
use weft_core::error::{Error, Result, ensure};
use weft_reference::Reference;
use weft_webgpu::{Device, DeviceOptions, Features, Gpu};

#[derive(serde::Serialize)]
pub struct Outcome {
    name: String,
    /// The largest difference, in units of the root mean square of its row. Infinite for a NaN.
    error: f32,
    tolerance: f32,
    /// The dispatches of the script's last pass.
    dispatches: u64,
}

fn largest_error(actual: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    assert!(!expected.is_empty() && actual.iter().map(Vec::len).eq(expected.iter().map(Vec::len)));
    let of_row = |(actual, expected): (&Vec<f32>, &Vec<f32>)| {
        let size = (expected.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / expected.len() as f64).sqrt() as f32;
        let errors = actual.iter().zip(expected).map(|(a, b)| if a == b { 0.0 } else { (a - b).abs() / size });
        errors.map(|error| if error.is_nan() { f32::INFINITY } else { error }).fold(0.0, f32::max)
    };
    actual.iter().zip(expected).map(of_row).fold(0.0, f32::max)
}

async fn check(device: &mut Rc<Device>, case: Case) -> Result<Outcome> {
    let Case { name, model, script, tolerance, binding_bytes } = case;
    let alone = Rc::get_mut(device).expect("the case before has let go of the device");
    alone.binding_bytes = binding_bytes.unwrap_or(alone.raw.limits().max_storage_buffer_binding_size);

    let expected = script.play(&mut model.open(Reference::default(), script.limits())?, &model.plan, || ()).await?;
    let mut before_last_pass = 0;
    let mut session = model.open(Gpu::new(device.clone()), script.limits())?;
    let actual = script.play(&mut session, &model.plan, || before_last_pass = device.counters().dispatches).await?;
    let dispatches = device.counters().dispatches - before_last_pass;
    Ok(Outcome { name, error: largest_error(&actual, &expected), tolerance, dispatches })
}

/// Runs the cases whose names contain `only`, under default limits, with the optional features or without.
pub async fn check_all(optional: bool, only: &str, mut report: impl FnMut(Outcome)) -> Result<Features> {
    let (without_subgroups, without_packed_dot) = (!optional, !optional);
    let options = DeviceOptions { allows_software: true, default_limits: true, without_subgroups, without_packed_dot };
    let mut device = Rc::new(options.device().await?.0);
    let is_wanted = |case: &Case| case.name.contains(only) && (!optional || case.can_use_features());
    let cases = cases::all();
    ensure!(cases.iter().any(|case| case.name.contains(only)), InvalidArgument, "no case has \"{only}\" in its name");
    for case in cases.into_iter().filter(is_wanted) {
        let name = case.name.clone();
        let outcome = check(&mut device, case).await;
        report(outcome.map_err(|error: Error| error.about(&name))?);
    }
    Ok(device.features)
}

/// Reports each case's outcome, and returns whether the device had subgroups and packed dot products.
#[cfg(target_arch = "wasm32")]
#[wasm_bindgen::prelude::wasm_bindgen(js_name = checkOperations)]
pub async fn check_operations(optional: bool, only: &str, report: js_sys::Function) -> Result<Vec<u8>, String> {
    console_error_panic_hook::set_once();
    let report = |outcome| drop(report.call1(&report, &serde_wasm_bindgen::to_value(&outcome).unwrap()));
    let features = check_all(optional, only, report).await.map_err(|error| error.to_string())?;
    Ok(vec![features.subgroups.into(), features.packed_dot.into()])
}

#[test]
fn each_operation_matches_the_reference() {
    use std::task::{Context, Poll, Waker};
    let (mut failed, only) = (Vec::new(), std::env::var("CASES").unwrap_or_default());
    for optional in [false, true] {
        let report = |Outcome { name, error, tolerance, .. }| {
            println!("{name}: {error:e}");
            failed.extend((error > tolerance).then_some((name, optional)));
        };
        // Outside a browser, waiting for the GPU blocks.
        let polled = std::pin::pin!(check_all(optional, &only, report)).poll(&mut Context::from_waker(Waker::noop()));
        assert!(matches!(polled, Poll::Ready(Ok(_))), "{polled:?}");
    }
    assert_eq!(failed, []);
}

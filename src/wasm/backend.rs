//! The back end of this instance's model: the CPU with its threads, unless a GPU was taken before loading.

use super::task::Task;
use crate::tasks::self_check;
use js_sys::Function;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use wasm_bindgen::prelude::*;
use weft_core::backend::EitherBackend;
use weft_cpu::{Cpu, Pool, Processor};
use weft_webgpu::{Device, DeviceOptions, Gpu};

pub type ActiveBackend = EitherBackend<Cpu, Gpu>;

/// The threads of the CPU back end, shared by all workers of this instance.
static POOL: LazyLock<Arc<Pool>> = LazyLock::new(Arc::default);

thread_local!(static DEVICE: OnceCell<Rc<Device>> = const { OnceCell::new() });

fn device() -> Option<Rc<Device>> {
    DEVICE.with(|device| device.get().cloned())
}

fn backend_on(device: Option<Rc<Device>>) -> ActiveBackend {
    match device {
        None => ActiveBackend::Left(Cpu::new(POOL.clone(), Processor::probe()).into()),
        Some(device) => ActiveBackend::Right(Gpu::new(device).into()),
    }
}

pub fn active_backend() -> ActiveBackend {
    backend_on(device())
}

/// Makes a GPU the back end. With `any`, every adapter will do. Otherwise it must be hardware, and pass the self-check.
#[wasm_bindgen(js_name = takeGpu)]
pub fn take_gpu(any: bool, without_packed_dot: bool) -> Task {
    Task::new(async move {
        let request = DeviceOptions { allows_software: any, without_packed_dot, ..DeviceOptions::default() };
        let device = Rc::new(request.device().await?.0);
        if !any {
            self_check(backend_on(Some(device.clone())), backend_on(None)).await?;
        }
        DEVICE.with(|taken| drop(taken.set(device)));
        Ok(JsValue::NULL)
    })
}

/// Ends when the GPU, if there is one, has done all that it was given.
#[wasm_bindgen(js_name = settleGpu)]
pub fn settle_gpu() -> Task {
    Task::new(async {
        if let Some(device) = device() {
            device.settle().await?;
        }
        Ok(JsValue::NULL)
    })
}

/// Never succeeds, and fails as soon as the GPU does.
#[wasm_bindgen(js_name = watchGpu)]
pub fn watch_gpu() -> Task {
    Task::new(async { Err(device().expect("a GPU was taken").failure.watch().await) })
}

/// Lends the calling thread to the CPU back end until `stopHelpers`. `ready` is called once it has joined.
#[wasm_bindgen]
pub fn help(ready: &Function) {
    POOL.help(|| drop(ready.call0(&JsValue::NULL)));
}

#[wasm_bindgen(js_name = expectThreads)]
pub fn expect_threads(count: usize) {
    POOL.expect_threads(count);
}

/// For `bench/`: calls a function before and after each parallel section.
#[wasm_bindgen(js_name = observeSections)]
pub fn observe_sections(observer: Function) {
    thread_local!(static OBSERVER: OnceCell<Function> = const { OnceCell::new() });
    OBSERVER.with(|kept| drop(kept.set(observer)));
    POOL.observe(|| OBSERVER.with(|kept| drop(kept.get().map(|observer| observer.call0(&JsValue::NULL)))));
}

#[wasm_bindgen(js_name = stopHelpers)]
pub fn stop_helpers() {
    POOL.stop();
}

//! The back end of this instance's model: the CPU with its threads, unless a GPU was taken before loading.

use js_sys::Function;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use wasm_bindgen::prelude::*;
use weft_core::backend::EitherBackend;
use weft_cpu::{Cpu, Pool, Processor};
use weft_webgpu::{Device, Gpu, Profile};

pub type ActiveBackend = EitherBackend<Cpu, Gpu>;

/// The threads of the CPU back end, shared by all workers of this instance.
static POOL: LazyLock<Arc<Pool>> = LazyLock::new(Arc::default);

thread_local! {
    /// The GPU that was taken, and the variants that the next model on it starts from.
    pub static GPU: RefCell<Option<(Rc<Device>, Profile)>> = const { RefCell::new(None) };
}

pub fn new_cpu() -> Cpu {
    Cpu::new(POOL.clone(), Processor::probe())
}

pub fn cpu() -> ActiveBackend {
    ActiveBackend::Left(new_cpu().into())
}

pub fn active_backend() -> ActiveBackend {
    let gpu = GPU.with_borrow(Clone::clone);
    gpu.map_or_else(cpu, |(device, profile)| ActiveBackend::Right(Gpu::new(device, profile).into()))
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

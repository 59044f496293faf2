//! The device: its buffers, pipelines and commands. It knows nothing of models.
//!
//! The calls to WebGPU itself are made by a `GpuDevice` of `pkg/src/worker/gpu-device.ts`. All commands take effect in
//! the order in which they are given here.

use js_sys::{Promise, Uint8Array};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use wasm_bindgen::prelude::*;
use weft_core::error::{Code, Error, Result, ensure};

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type Host;
    #[wasm_bindgen(method, getter, js_name = bindingBytes)]
    fn binding_bytes(host: &Host) -> u32;
    /// A text that is to be used in place of one of the shaders' files.
    #[wasm_bindgen(method)]
    fn template(host: &Host, name: &str) -> Option<String>;

    #[wasm_bindgen(method)]
    fn allocate(host: &Host, bytes: u32, purpose: &str) -> JsValue;
    #[wasm_bindgen(method)]
    fn free(host: &Host, buffer: &JsValue);
    #[wasm_bindgen(method)]
    fn compile(host: &Host, name: &str, source: &str, accesses: &[u8]) -> JsValue;
    #[wasm_bindgen(method)]
    fn bind(host: &Host, pipeline: &JsValue, buffers: Vec<JsValue>, offset: u32, bytes: u32) -> JsValue;
    #[wasm_bindgen(method, js_name = beginAttempt)]
    fn begin_attempt(host: &Host);
    #[wasm_bindgen(method, js_name = endAttempt)]
    fn end_attempt(host: &Host) -> Promise;

    #[wasm_bindgen(method)]
    fn write(host: &Host, buffer: &JsValue, offset: u32, bytes: &[u8]);
    #[wasm_bindgen(method)]
    fn copy(host: &Host, source: &JsValue, from: u32, target: &JsValue, to: u32, bytes: u32);
    #[wasm_bindgen(method)]
    fn dispatch(host: &Host, kernel: &JsValue, x: usize, y: usize, z: usize);
    #[wasm_bindgen(method)]
    fn submit(host: &Host);
    #[wasm_bindgen(method)]
    fn read(host: &Host, buffer: &JsValue, offset: u32, bytes: usize) -> Promise;

    /// What the host's promises are rejected with.
    type Failure;
    #[wasm_bindgen(method, getter)]
    fn code(failure: &Failure) -> String;
    #[wasm_bindgen(method, getter)]
    fn message(failure: &Failure) -> String;
}

pub struct Device {
    host: Host,
    /// The most that a kernel can see through one binding. No buffer is larger. Tests lower it.
    pub binding_bytes: Cell<u64>,
    /// Each pipeline and its number, by its WGSL source.
    pipelines: RefCell<FxHashMap<String, Pipeline>>,
}

/// A buffer that frees its memory when dropped. Otherwise a browser would wait for its garbage collector.
pub struct Buffer {
    host: Host,
    raw: JsValue,
    pub bytes: u64,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.host.free(&self.raw);
    }
}

impl Buffer {
    pub fn write<T: bytemuck::Pod>(&self, offset: u64, data: &[T]) {
        self.host.write(&self.raw, offset as u32, bytemuck::cast_slice(data));
    }

    /// The offsets and `bytes` must be multiples of 4.
    pub fn copy_to(&self, from: u64, target: &Self, to: u64, bytes: u64) {
        self.host.copy(&self.raw, from as u32, &target.raw, to as u32, bytes as u32);
    }

    /// Waits for all commands so far, and fails if any has.
    pub async fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let bytes = wait(self.host.read(&self.raw, offset as u32, out.len())).await?;
        bytes.unchecked_into::<Uint8Array>().copy_to(out);
        Ok(())
    }
}

/// How a shader declares a buffer: `var<uniform>`, `var<storage>` or `var<storage, read_write>`.
#[derive(Clone, Copy)]
pub enum Access {
    Uniform,
    Read,
    Write,
}

#[derive(Clone)]
pub struct Pipeline {
    raw: JsValue,
    /// Counts the pipelines of its device.
    pub number: usize,
}

/// A pipeline with its buffers, ready to dispatch.
pub struct Kernel(JsValue);

async fn wait(promise: Promise) -> Result<JsValue> {
    promise.await.map_err(|failure| {
        let failure: Failure = failure.unchecked_into();
        let code = [Code::OutOfMemory, Code::DeviceLost].into_iter().find(|code| code.name() == failure.code());
        Error::new(code.unwrap_or(Code::Internal), format_args!("{}", failure.message()))
    })
}

impl Device {
    pub fn new(host: Host) -> Self {
        Self { binding_bytes: Cell::new(host.binding_bytes().into()), host, pipelines: RefCell::default() }
    }

    pub fn template(&self, name: &str) -> Option<String> {
        self.host.template(name)
    }

    /// Zeroed memory that can be bound in any way, written and copied.
    pub fn buffer(&self, bytes: u64, purpose: &str) -> Result<Buffer> {
        ensure!(
            bytes <= self.binding_bytes.get(),
            OutOfMemory,
            "cannot allocate {} MB for {purpose}: the GPU's buffers hold {} MB",
            bytes.div_ceil(1_000_000),
            self.binding_bytes.get() / 1_000_000
        );
        // No binding may be smaller than one element of its array.
        let bytes = bytes.max(64).next_multiple_of(16);
        Ok(Buffer { host: self.host.clone(), raw: self.host.allocate(bytes as u32, purpose), bytes })
    }

    /// Makes buffers or kernels, and waits until they can be used. A failure in here leaves the device usable, whereas
    /// any other ends it.
    pub async fn attempt<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.host.begin_attempt();
        let made = make();
        wait(self.host.end_attempt()).await?;
        made
    }

    /// An attempt whose outcome nobody waits for. It serves to start compiling.
    pub fn rehearse(&self, make: impl FnOnce() -> Result<()>) -> Result<()> {
        self.host.begin_attempt();
        let made = make();
        drop(self.host.end_attempt().into_future());
        made
    }

    /// Starts to compile a shader, unless that was done before. Only an [attempt](Self::attempt) may call this.
    pub fn pipeline(&self, name: &str, source: String, accesses: &[u8]) -> Pipeline {
        let mut pipelines = self.pipelines.borrow_mut();
        let number = pipelines.len();
        let compile = |source: &String| Pipeline { raw: self.host.compile(name, source, accesses), number };
        pipelines.entry(source).or_insert_with_key(compile).clone()
    }

    /// Of the first buffer, only the bytes in `arguments` are bound.
    pub fn kernel(&self, pipeline: &Pipeline, buffers: &[&Buffer], arguments: std::ops::Range<u32>) -> Kernel {
        let buffers = buffers.iter().map(|buffer| buffer.raw.clone()).collect();
        Kernel(self.host.bind(&pipeline.raw, buffers, arguments.start, arguments.len() as u32))
    }

    pub fn dispatch(&self, Kernel(kernel): &Kernel, [x, y, z]: [usize; 3]) {
        if x > 0 && y > 0 && z > 0 {
            self.host.dispatch(kernel, x, y, z);
        }
    }

    /// Lets the GPU start on the commands so far.
    pub fn submit(&self) {
        self.host.submit();
    }
}

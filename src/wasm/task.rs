//! Long work, which the worker drives a slice at a time and cancels by freeing.

use crate::error::Result;
use js_sys::{Function, Reflect};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use wasm_bindgen::prelude::*;
use web_sys::Performance;

#[wasm_bindgen]
pub struct Task(Pin<Box<dyn Future<Output = Result<JsValue>>>>);

impl Task {
    /// The future's value must not be `undefined`.
    pub fn new(future: impl Future<Output = Result<JsValue>> + 'static) -> Self {
        Self(Box::pin(future))
    }
}

#[wasm_bindgen]
impl Task {
    /// Returns the result, or `undefined` at the first pause after `performance.now()` has passed `deadline`.
    pub fn advance(&mut self, deadline: f64) -> Result<JsValue, JsValue> {
        let clock: Performance = Reflect::get(&js_sys::global(), &"performance".into())?.unchecked_into();
        loop {
            match self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => return Ok(result?),
                Poll::Pending if clock.now() > deadline => return Ok(JsValue::UNDEFINED),
                Poll::Pending => {}
            }
        }
    }
}

pub fn reporter(report: Function) -> impl Fn(u64, u64) {
    move |done, total| drop(report.call2(&JsValue::NULL, &(done as f64).into(), &(total as f64).into()))
}

//! Converts between JavaScript's values and the engine's. The package has already checked the types of what it sends.

use crate::tasks::Text;
use js_sys::Uint32Array;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use weft_core::error::{Result, error};

pub fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect("results are plain data")
}

pub fn from_js<T: DeserializeOwned>(what: &str, value: JsValue) -> Result<T> {
    serde_wasm_bindgen::from_value(value).map_err(|cause| {
        let cause = JsValue::from(cause).unchecked_into::<js_sys::Error>().message();
        error!(InvalidArgument, "{what}: {cause}")
    })
}

pub fn from_json<T: DeserializeOwned>(request: &str) -> Result<T> {
    serde_json::from_str(request).map_err(|cause| error!(InvalidArgument, "the request: {cause}"))
}

/// Takes a string, or a `Uint32Array` of token ids.
pub fn text(value: JsValue) -> Text {
    value.as_string().map_or_else(|| Text::Tokens(value.unchecked_ref::<Uint32Array>().to_vec()), Text::String)
}

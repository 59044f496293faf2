//! Bindings that turn texts into tokens, in the model's worker or in a text worker.

use super::values::{from_js, from_json, text};
use crate::models;
use crate::tasks::Text;
use crate::tasks::embedding::{encode_classified, encode_inputs, encode_pairs, input_length};
use crate::tasks::evaluation::{encode_continuations, encode_document};
use crate::tasks::generation::PromptRequest;
use js_sys::{Array, Uint32Array};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_chat::Budget;
use weft_core::error::Result;
use weft_tokenizer::EncodeOptions;

/// Beside a model, a method returns `undefined` where it would take too long.
#[wasm_bindgen]
pub struct Preprocessor {
    inner: Rc<models::Preprocessor>,
    is_beside_model: bool,
}

fn words(words: &[u32]) -> JsValue {
    Uint32Array::from(words).into()
}

impl Preprocessor {
    pub(super) fn beside_model(inner: Rc<models::Preprocessor>) -> Self {
        Self { inner, is_beside_model: true }
    }

    /// Runs work that may render a chat template, or add the model's own prompts to a text.
    fn within_budget(&self, work: &mut dyn FnMut(&Budget) -> Result<JsValue>) -> Result<JsValue> {
        let budget = if self.is_beside_model { Budget::brief() } else { Budget::default() };
        let result = work(&budget);
        if budget.is_spent() { Ok(JsValue::UNDEFINED) } else { result }
    }
}

#[wasm_bindgen]
impl Preprocessor {
    /// The heap that a method with a budget may take beside a model, apart from what depends on the size of its input.
    #[wasm_bindgen(js_name = briefHeapBytes)]
    pub fn brief_heap_bytes() -> f64 {
        Budget::BRIEF_HEAP_BYTES as f64
    }

    /// Takes what `Loader.finish` has written.
    #[wasm_bindgen(constructor)]
    pub fn new(header: &[u8]) -> Result<Preprocessor> {
        Ok(Self { inner: models::Preprocessor::read(header)?.into(), is_beside_model: false })
    }

    pub fn tokenize(&self, text: &str, add_special: bool, parse_special: bool) -> Vec<u32> {
        self.inner.tokenizer.encode(text, EncodeOptions { add_special, parse_special })
    }

    /// Returns each token, and the start and the end of its text in UTF-16 code units.
    #[wasm_bindgen(js_name = tokenizeWithOffsets)]
    pub fn tokenize_with_offsets(&self, text: &str, add_special: bool, parse_special: bool) -> Vec<u32> {
        let (tokens, spans) =
            self.inner.tokenizer.encode_with_offsets(text, EncodeOptions { add_special, parse_special });
        // Offsets mostly ascend, so each is counted from the one before.
        let (mut byte, mut unit) = (0, 0);
        let mut in_units = |next: usize| {
            let between = text[byte.min(next)..byte.max(next)].encode_utf16().count() as u32;
            (unit, byte) = (if next < byte { unit - between } else { unit + between }, next);
            unit
        };
        tokens
            .into_iter()
            .zip(spans)
            .flat_map(|(token, span)| [token, in_units(span.start), in_units(span.end)])
            .collect()
    }

    pub fn detokenize(&self, tokens: &[u32], special: bool) -> Result<String> {
        self.inner.tokenizer.decode(tokens, special)
    }

    #[wasm_bindgen(js_name = tokenizeChat, unchecked_return_type = "Uint32Array<ArrayBuffer> | undefined")]
    pub fn tokenize_chat(&self, request: &str) -> Result<JsValue> {
        let models::Preprocessor { tokenizer, chat_templates, .. } = &*self.inner;
        self.within_budget(&mut |budget| {
            Ok(words(&weft_chat::tokenize_chat(tokenizer, chat_templates, &from_json(request)?, budget)?))
        })
    }

    #[wasm_bindgen(js_name = renderChat, unchecked_return_type = "[text: string, tokenCount: number] | undefined")]
    pub fn render_chat(&self, request: &str) -> Result<JsValue> {
        let models::Preprocessor { tokenizer, chat_templates, .. } = &*self.inner;
        self.within_budget(&mut |budget| {
            let (text, tokens) = weft_chat::render_chat(tokenizer, chat_templates, &from_json(request)?, budget)?;
            Ok(Array::of2(&text.into(), &tokens.len().into()).into())
        })
    }

    /// Takes a `PromptRequest`, and returns its `TokenLists` and its `ReplySpec`.
    #[wasm_bindgen(js_name = encodePrompts, unchecked_return_type = "[Uint32Array<ArrayBuffer>, string] | undefined")]
    pub fn encode_prompts(&self, request: &str) -> Result<JsValue> {
        self.within_budget(&mut |budget| {
            let (prompts, spec) = from_json::<PromptRequest>(request)?.encode(&self.inner, budget)?;
            Ok(Array::of2(&words(&prompts.0), &serde_json::to_string(&spec).expect("it is plain data").into()).into())
        })
    }

    #[wasm_bindgen(js_name = encodeDocument)]
    pub fn encode_document(&self, document: JsValue) -> Result<Vec<u32>> {
        encode_document(&self.inner.tokenizer, &text(document))
    }

    /// Returns the prompt's tokens, and the continuations' `TokenLists`.
    #[wasm_bindgen(js_name = encodeContinuations, unchecked_return_type = "Uint32Array<ArrayBuffer>[]")]
    pub fn encode_continuations(&self, prompt: JsValue, continuations: Array) -> Result<JsValue> {
        let (prompt, lists) = encode_continuations(&self.inner, &text(prompt), &texts(&continuations))?;
        Ok(Array::of2(&words(&prompt), &words(&lists.0)).into())
    }

    /// Returns `TokenLists` for embeddings or, with a query, for reranking.
    #[wasm_bindgen(js_name = encodeInputs, unchecked_return_type = "Uint32Array<ArrayBuffer> | undefined")]
    pub fn encode_inputs(&self, query: Option<String>, inputs: Array, options: JsValue) -> Result<JsValue> {
        let (inputs, options) = (texts(&inputs), from_js("the input", options)?);
        self.within_budget(&mut |budget| match &query {
            None => encode_inputs(&self.inner, &inputs, &options, budget).map(|lists| words(&lists.0)),
            Some(query) => encode_pairs(&self.inner, query, &inputs, &options, budget).map(|lists| words(&lists.0)),
        })
    }

    /// How many tokens a text has as the input of an embedding, with its prompt and its special tokens.
    #[wasm_bindgen(js_name = inputLength)]
    pub fn input_length(&self, text: &str, prompt_name: Option<String>) -> Result<usize> {
        input_length(&self.inner, text, prompt_name.as_deref())
    }

    /// Returns `TokenLists` for a classifier. Each input is an array of one text or two.
    #[wasm_bindgen(js_name = encodeClassified, unchecked_return_type = "Uint32Array<ArrayBuffer>")]
    pub fn encode_classified(&self, inputs: Array, options: JsValue) -> Result<JsValue> {
        let pair = |texts: Array| (texts.get(0).as_string().unwrap_or_default(), texts.get(1).as_string());
        let inputs = Vec::from_iter(inputs.iter().map(|texts| pair(texts.unchecked_into())));
        Ok(words(&encode_classified(&self.inner, &inputs, &from_js("the input", options)?)?.0))
    }
}

fn texts(array: &Array) -> Vec<Text> {
    array.iter().map(text).collect()
}

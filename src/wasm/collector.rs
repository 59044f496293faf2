//! Passes a decode's outputs to JavaScript. All kinds of output travel as words, so a new kind needs no change here.

use crate::batch::{Output, Sink};
use wasm_bindgen::prelude::*;
use weft_core::backend::PassEntry;
use weft_core::error::{Error, Result, error};

#[wasm_bindgen]
extern "C" {
    /// The class in `pkg/src/worker/collector.ts`. Slices reach it as views of the wasm heap, and its methods throw
    /// when JavaScript is out of memory.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Collector;
    #[wasm_bindgen(method, catch)]
    fn reserve(this: &Collector, entries: usize, raw_rows: usize) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn place(this: &Collector, entry: usize, position: u32, keys: usize);
    #[wasm_bindgen(method, catch)]
    fn add(this: &Collector, entry: usize, kind: u32, key: u32, words: &[u32]) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn progress(this: &Collector, entries: usize);
}

fn out_of_memory(_: JsValue) -> Error {
    error!(OutOfMemory, "JavaScript cannot allocate memory for the outputs")
}

/// Joins successive outputs of one word, such as the log-probabilities of an entry's thousands of targets. A call into
/// JavaScript for each would take longer than computing them.
pub struct JoiningSink {
    collector: Collector,
    /// The entry, kind and key that `joined` belongs to.
    owner: (usize, u32, u32),
    joined: Vec<u32>,
}

impl JoiningSink {
    pub fn new(collector: Collector) -> Self {
        Self { collector, owner: (0, 0, 0), joined: Vec::new() }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.joined.is_empty() {
            let (entry, kind, key) = self.owner;
            self.collector.add(entry, kind, key, &self.joined).map_err(out_of_memory)?;
            self.joined.clear();
        }
        Ok(())
    }
}

impl Sink for JoiningSink {
    fn begin(&mut self, placed: &[PassEntry], raw_rows: usize) -> Result<()> {
        self.collector.reserve(placed.len(), raw_rows).map_err(out_of_memory)?;
        placed.iter().enumerate().for_each(|(index, entry)| self.collector.place(index, entry.position, entry.keys()));
        Ok(())
    }

    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()> {
        let (kind, key, words) = output.to_words();
        if self.owner != (entry, kind, key) {
            self.flush()?;
            self.owner = (entry, kind, key);
        }
        let &[word] = words else { return self.collector.add(entry, kind, key, words).map_err(out_of_memory) };
        self.joined.try_reserve(1).map_err(|_| error!(OutOfMemory, "cannot allocate the outputs of entry {entry}"))?;
        self.joined.push(word);
        Ok(())
    }

    fn end_pass(&mut self, entries: usize) -> Result<()> {
        self.flush()?;
        self.collector.progress(entries);
        Ok(())
    }
}

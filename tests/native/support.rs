//! A tiny seeded llama, and short ways to load it and to decode with it.

use crate::synthetic::SyntheticLlama;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use weft::batch::{Batch, Entry, Output, Request, Sink};
use weft::context::{Context, ContextOptions};
use weft::models::{Loader, Model, Quantize};
use weft::sampling::read_chain;
use weft::tasks::generation::{GenerationRequest, Prompt};
use weft_chat::ReplySpec;
use weft_core::Input;
use weft_core::backend::Backend;
use weft_core::error::{Code, Result};
pub use weft_core::pause::finish;
use weft_cpu::{Cpu, Pool, Processor};
use weft_formats::keys::ROTATES_HALVES;
use weft_formats::{Header, gguf};

pub const VOCAB_SIZE: u32 = 37;

/// The attention of a test model. RoPE rotates the first `rotated` dimensions of each head.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub rotated: usize,
    pub rotates_halves: bool,
}

pub const PLAIN: Shape = Shape { heads: 4, key_heads: 2, head_size: 16, rotated: 16, rotates_halves: false };

/// A seeded two-layer llama in F32.
pub fn writer(Shape { heads, key_heads, head_size, rotated, rotates_halves }: Shape) -> gguf::Writer {
    let vocab_size = VOCAB_SIZE as usize;
    let llama = SyntheticLlama {
        layers: 2,
        width: 32,
        feed_forward: 40,
        heads,
        key_heads,
        head_size,
        vocab_size,
        context_size: 1024,
    };
    let mut file = llama.seeded();
    file.metadata.set("llama.rope.dimension_count", rotated as u32);
    file.metadata.set(ROTATES_HALVES, rotates_halves);
    file
}

pub fn model_file(shape: Shape) -> Vec<u8> {
    writer(shape).finish()
}

/// The weights of one F32 tensor in a GGUF file.
pub fn weights_of<'a>(file: &'a mut [u8], name: &str) -> &'a mut [[u8; 4]] {
    let Ok(Header::Complete(manifest)) = gguf::read_header(file) else { panic!("the header is cut short") };
    let tensor = manifest.tensors.iter().find(|tensor| tensor.name == name).unwrap();
    file[tensor.offset as usize..tensor.end() as usize].as_chunks_mut().0
}

pub fn load_in_pieces<B: Backend>(file: &[u8], piece: usize, quantize: Quantize, backend: B) -> Result<Rc<Model<B>>> {
    let Header::Complete(manifest) = gguf::read_header(file)? else { panic!("the header is cut short") };
    let mut loader = Loader::new(manifest, quantize, backend)?;
    loader.weights.allocate()?;
    file.chunks(piece)
        .enumerate()
        .try_for_each(|(index, bytes)| loader.weights.write(0, (index * piece) as u64, bytes))?;
    loader.finish().map(Rc::new)
}

/// A context of three sequences on a freshly loaded model.
pub fn open<B: Backend>(shape: Shape, quantize: Quantize, backend: B, micro_batch_size: usize) -> Context<B> {
    let model = load_in_pieces(&model_file(shape), 1 << 20, quantize, backend).unwrap();
    let options =
        ContextOptions { sequences: Some(3), micro_batch_size: Some(micro_batch_size), ..ContextOptions::default() };
    Context::new(model, options).unwrap()
}

pub fn model() -> Rc<Model<Cpu>> {
    load_in_pieces(&model_file(PLAIN), 1 << 20, Quantize::None, cpu()).unwrap()
}

/// The tests choose the processor, whichever they run on.
fn processor(is_arm: bool) -> Processor {
    Processor { is_arm, ..Processor::probe() }
}

pub fn cpu() -> Cpu {
    Cpu::new(Arc::default(), processor(false))
}

/// A CPU back end with the kernels that Arm gets.
pub fn arm() -> Cpu {
    Cpu::new(Arc::default(), processor(true))
}

/// Runs `work` on a CPU back end that has this many threads.
pub fn with_threads<T>(threads: usize, work: impl FnOnce(Cpu) -> T) -> T {
    let (pool, (ready, joined)) = (Arc::new(Pool::default()), mpsc::channel());
    for _ in 1..threads {
        let (pool, ready) = (pool.clone(), ready.clone());
        std::thread::spawn(move || pool.help(|| ready.send(()).unwrap()));
        joined.recv().unwrap();
    }
    assert_eq!(pool.threads(), threads);
    let result = work(Cpu::new(pool.clone(), processor(false)));
    pool.stop();
    result
}

/// A batch with one entry for each index. Each asks for its logits, in the sequence that `sequence_of` gives.
pub fn batch(indices: std::ops::Range<u32>, sequence_of: impl Fn(u32) -> u32) -> Batch {
    let mut batch = Batch::default();
    for index in indices {
        batch.push(Entry {
            requests: &[Request::Logits],
            sequences: &[sequence_of(index)],
            ..Entry::new(index * index % VOCAB_SIZE)
        });
    }
    batch
}

/// Collects rows of logits, one after another.
#[derive(Default)]
pub struct Rows(pub Vec<f32>);

impl Sink for Rows {
    fn put(&mut self, _: usize, output: Output<'_>) -> Result<()> {
        if let Output::Logits(row) = output {
            self.0.extend(row);
        }
        Ok(())
    }
}

pub fn logits<B: Backend>(context: &mut Context<B>, batch: &Batch) -> Vec<f32> {
    let mut rows = Rows::default();
    finish(context.decode(batch, &mut rows)).unwrap();
    assert_eq!(rows.0.len(), batch.len() * VOCAB_SIZE as usize);
    rows.0
}

pub fn root_mean_square_error(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / a.len() as f32).sqrt()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, code: Code, words: &str) {
    let Err(error) = result else { panic!("no error about {words}") };
    assert!(error.code == code && error.message.contains(words), "{error}");
}

/// A request for one greedy reply, with its log-probabilities.
pub fn greedy_request(model: &Model<Cpu>, inputs: Vec<Input>, max_tokens: Option<usize>) -> GenerationRequest {
    let choice = serde_json::json!({ "n": 1, "maxTokens": max_tokens, "topLogprobs": 0, "reusesPrefixes": true, "speculates": true });
    GenerationRequest {
        prompts: vec![Prompt { inputs: inputs.into(), snapshot_at: None, interventions: None }],
        reply: ReplySpec::plain(None).unwrap(),
        chain: finish(read_chain(r#"[{"type": "greedy"}]"#, &model.grammar_compiler)).unwrap(),
        settings: serde_json::from_value(serde_json::json!({ "stop": [], "choice": choice })).unwrap(),
    }
}

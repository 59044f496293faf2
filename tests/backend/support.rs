use fastrand::Rng;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use weft::backend::Backend;
use weft::backend::cpu::{Cpu, DotKind, Pool};
use weft::batch::{Batch, Entry};
use weft::context::{Context, ContextOptions, Output, Sink};
use weft::error::Result;
use weft::format::{Header, ROTATES_HALVES, TensorType, gguf};
use weft::model::{Loader, Model, Quantize};

pub const VOCAB_SIZE: u32 = 37;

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
pub fn model_file(shape: Shape) -> Vec<u8> {
    let (width, feed_forward, mut rng, mut file) = (32, 40, Rng::with_seed(7), gguf::Writer::default());
    for (key, value) in [
        ("block_count", 2),
        ("context_length", 512),
        ("embedding_length", width),
        ("attention.head_count", shape.heads),
        ("attention.head_count_kv", shape.key_heads),
        ("attention.key_length", shape.head_size),
        ("rope.dimension_count", shape.rotated),
    ] {
        file.metadata.set(format!("llama.{key}"), value as u32);
    }
    file.metadata.set("general.architecture", "llama");
    file.metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
    file.metadata.set(ROTATES_HALVES, shape.rotates_halves);
    file.metadata.set("tokenizer.ggml.model", "llama");
    file.metadata.set("tokenizer.ggml.tokens", (0..VOCAB_SIZE).map(|token| format!("w{token}")).collect::<Vec<_>>());

    let mut add = |name: &str, columns: usize, rows: usize| {
        let (mean, spread) = if rows == 1 { (1.0, 0.5) } else { (0.0, 5.0 / (columns as f32).sqrt()) };
        let weights: Vec<f32> = (0..columns * rows).map(|_| mean + spread * (rng.f32() - 0.5)).collect();
        file.add_tensor(&format!("{name}.weight"), TensorType::F32, &[columns, rows], bytemuck::cast_slice(&weights));
    };
    let (queries, keys) = (shape.heads * shape.head_size, shape.key_heads * shape.head_size);
    add("token_embd", width, VOCAB_SIZE as usize);
    add("output_norm", width, 1);
    for layer in 0..2 {
        for (name, columns, rows) in [
            ("attn_norm", width, 1),
            ("attn_q", width, queries),
            ("attn_k", width, keys),
            ("attn_v", width, keys),
            ("attn_output", queries, width),
            ("ffn_norm", width, 1),
            ("ffn_gate", width, feed_forward),
            ("ffn_up", width, feed_forward),
            ("ffn_down", feed_forward, width),
        ] {
            add(&format!("blk.{layer}.{name}"), columns, rows);
        }
    }
    file.finish()
}

pub fn load_in_pieces<B: Backend>(file: &[u8], piece: usize, quantize: Quantize, backend: B) -> Result<Rc<Model<B>>> {
    let Header::Complete(manifest) = gguf::read_header(file)? else { panic!("the header is cut short") };
    let mut loader = Loader::new(manifest, quantize, backend)?;
    file.chunks(piece).enumerate().try_for_each(|(index, bytes)| loader.write(0, (index * piece) as u64, bytes))?;
    loader.finish().map(Rc::new)
}

pub fn open<B: Backend>(shape: Shape, quantize: Quantize, backend: B, micro_batch_size: usize) -> Context<B> {
    let model = load_in_pieces(&model_file(shape), 1 << 20, quantize, backend).unwrap();
    let options = ContextOptions { context_size: None, sequences: Some(3), micro_batch_size: Some(micro_batch_size) };
    Context::new(model, options).unwrap()
}

pub fn cpu() -> Cpu {
    Cpu::new(Arc::default(), DotKind::probe())
}

pub fn with_threads<T>(threads: usize, work: impl FnOnce(Cpu) -> T) -> T {
    let (pool, (ready, joined)) = (Arc::new(Pool::default()), mpsc::channel());
    for _ in 1..threads {
        let (pool, ready) = (pool.clone(), ready.clone());
        std::thread::spawn(move || pool.help(|| ready.send(()).unwrap()));
        joined.recv().unwrap();
    }
    assert_eq!(pool.threads(), threads);
    let result = work(Cpu::new(pool.clone(), DotKind::probe()));
    pool.stop();
    result
}

/// Entries that each ask for their row, in the sequences that `sequence_of` gives.
pub fn batch(indices: std::ops::Range<u32>, sequence_of: impl Fn(u32) -> u32) -> Batch {
    let mut batch = Batch::default();
    for index in indices {
        batch.push(Entry { logits: true, sequences: &[sequence_of(index)], ..Entry::new(index * index % VOCAB_SIZE) });
    }
    batch
}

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

/// Polls a job until it is done. Unlike an executor, this allocates nothing.
pub fn finish<T>(job: impl Future<Output = T>) -> T {
    let mut job = std::pin::pin!(job);
    loop {
        if let Poll::Ready(result) = job.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}

pub fn logits<B: Backend>(context: &mut Context<B>, batch: &Batch) -> Vec<f32> {
    let mut rows = Rows::default();
    finish(context.decode(batch, &mut rows)).unwrap();
    assert_eq!(rows.0.len(), batch.len() * VOCAB_SIZE as usize);
    rows.0
}

pub fn root_mean_square_error(a: &[f32], b: &[f32]) -> f32 {
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / a.len() as f32).sqrt()
}

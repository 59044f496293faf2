//! A llama of seeded Q4_0 weights.

use fastrand::Rng;
use half::f16;
use std::rc::Rc;
use weft::backend::gpu::{Device, Gpu};
use weft::error::Result;
use weft::format::{Header, TensorType, gguf};
use weft::model::{Loader, Model, Quantize};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub heads: usize,
    pub vocabulary: usize,
}

impl Shape {
    pub const SMOL_1700M: Self = Self { layers: 24, width: 2048, feed_forward: 8192, heads: 32, vocabulary: 49152 };
    pub const TINY: Self = Self { layers: 2, width: 128, feed_forward: 512, heads: 2, vocabulary: 1024 };
}

/// Its products are about as large as its inputs.
pub fn matrix(rows: usize, columns: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; rows * TensorType::Q4_0.row_bytes(columns)];
    rng.fill(&mut bytes);
    // Random codes less 8 have a root mean square of 4.64.
    let scale = f16::from_f32((4.64 * (columns as f32).sqrt()).recip());
    for block in bytes.chunks_exact_mut(TensorType::Q4_0.block().1) {
        block[..2].copy_from_slice(&if rng.bool() { scale } else { -scale }.to_le_bytes());
    }
    bytes
}

fn file(Shape { layers, width, feed_forward, heads, vocabulary }: Shape) -> Vec<u8> {
    let (mut file, mut rng) = (gguf::Writer::default(), Rng::with_seed(1));
    for (key, value) in [
        ("block_count", layers),
        ("context_length", 8192),
        ("embedding_length", width),
        ("attention.head_count", heads),
    ] {
        file.metadata.set(format!("llama.{key}"), value as u32);
    }
    file.metadata.set("general.architecture", "llama");
    file.metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
    file.metadata.set("tokenizer.ggml.model", "llama");
    file.metadata.set("tokenizer.ggml.tokens", (0..vocabulary).map(|token| format!("w{token}")).collect::<Vec<_>>());

    let mut add = |name: &str, columns: usize, rows: usize| {
        let (kind, bytes) = match rows {
            1 => (TensorType::F32, 1f32.to_le_bytes().repeat(columns)),
            _ => (TensorType::Q4_0, matrix(rows, columns, &mut rng)),
        };
        file.add_tensor(&format!("{name}.weight"), kind, &[columns, rows], &bytes);
    };
    add("token_embd", width, vocabulary);
    add("output_norm", width, 1);
    for layer in 0..layers {
        for (name, columns, rows) in [
            ("attn_norm", width, 1),
            ("attn_q", width, width),
            ("attn_k", width, width),
            ("attn_v", width, width),
            ("attn_output", width, width),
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

pub fn model(device: &Rc<Device>, shape: Shape) -> Result<Model<Gpu>> {
    const PIECE: usize = 16 << 20;
    let file = file(shape);
    let Header::Complete(manifest) = gguf::read_header(&file)? else { unreachable!("the file is whole") };
    let mut loader = Loader::new(manifest, Quantize::None, Gpu::new(device.clone()))?;
    for (index, piece) in file.chunks(PIECE).enumerate() {
        loader.write(0, (index * PIECE) as u64, piece)?;
        crate::finish(device.settle())?;
    }
    loader.finish()
}

//! Some drivers miscompile shaders without a word. So a tiny model runs on a back end, and on one that is trusted.

use super::Tracked;
use crate::backend::Backend;
use crate::batch::{Batch, Entry};
use crate::context::{Context, ContextOptions, Output};
use crate::error::{Result, ensure};
use crate::format::{Header, TensorType, gguf};
use crate::model::{Loader, Quantize};
use crate::sample::{Chain, Sampled, SamplerSpec};
use xxhash_rust::xxh3::xxh3_64;

const WIDTH: usize = 64;
const VOCAB_SIZE: usize = 300;
/// Enough for two passes, for keys in each subgroup of a tile, and for attention to cut the context in two.
const PROMPT_TOKENS: u32 = 140;
/// Of the logits' size. It is this wide because the CPU rounds activations to 8 bits.
const TOLERANCE: f32 = 0.05;

pub async fn self_check<B: Backend>(doubted: B, trusted: B) -> Result<()> {
    let file = model_file();
    let (numbers, draws_right) = exercise(&file, doubted).await?;
    let (expected, _) = exercise(&file, trusted).await?;
    let squared_error: f32 = numbers.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    let error = (squared_error / expected.iter().map(|x| x * x).sum::<f32>()).sqrt();
    ensure!(error < TOLERANCE, Unsupported, "the GPU failed its self-check: its logits are {:.0}% off", 100.0 * error);
    ensure!(draws_right, Unsupported, "the GPU failed its self-check: it drew the wrong token");
    Ok(())
}

/// The logits after a prompt and after one more token, and whether the back end draws from them as the engine does.
async fn exercise<B: Backend>(file: &[u8], backend: B) -> Result<(Vec<f32>, bool)> {
    let Header::Complete(manifest) = gguf::read_header(file)? else { unreachable!("the file is whole") };
    let mut loader = Loader::new(manifest, Quantize::Q4_0, backend)?;
    loader.write(0, 0, file)?;
    let mut context = Context::new(loader.finish()?.into(), ContextOptions::default())?;
    let specs = vec![SamplerSpec::TopK { k: 40 }, SamplerSpec::TopP { p: 0.9 }, SamplerSpec::Dist { seed: 1 }];
    let chain = Chain::new(specs, &context.model.tokenizer)?;

    let (mut logits, mut drawn) = (Vec::new(), None);
    let mut sink = Tracked::new(&|_, _| {}, 0, 0, |_, output| match output {
        Output::Logits(row) => logits.extend(row),
        Output::Sampled { result: Sampled::Token(token), .. } => drawn = Some(token),
        _ => {}
    });
    context.decode(&batch(0..PROMPT_TOKENS), &mut sink).await?;
    let step = batch(PROMPT_TOKENS..PROMPT_TOKENS + 1);
    context.decode(&step, &mut sink).await?;
    context.memory.retract(&step);
    context.set_chain(0, Some(chain.clone()));
    context.decode(&step, &mut sink).await?;

    let expected = context.sample(&logits[VOCAB_SIZE..], &chain, 0).ok();
    Ok((logits, drawn == expected))
}

fn batch(tokens: std::ops::Range<u32>) -> Batch {
    let mut batch = Batch::default();
    tokens.clone().for_each(|token| batch.push(Entry { logits: token + 1 == tokens.end, ..Entry::new(token) }));
    batch
}

/// A llama of two layers, since only the outputs pass the end of the last.
fn model_file() -> Vec<u8> {
    let mut file = gguf::Writer::default();
    let sizes = [("block_count", 2), ("context_length", 256), ("embedding_length", WIDTH), ("attention.head_count", 2)];
    for (key, size) in sizes {
        file.metadata.set(format!("llama.{key}"), size as u32);
    }
    file.metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
    file.metadata.set("general.architecture", "llama");
    file.metadata.set("tokenizer.ggml.model", "llama");
    file.metadata.set("tokenizer.ggml.tokens", (0..VOCAB_SIZE).map(|token| token.to_string()).collect::<Vec<_>>());

    let mut noise = (0u32..).map(|n| xxh3_64(&n.to_le_bytes()) as i32 as f32 / 2f32.powi(31));
    let mut add = |name: &str, rows: usize| {
        let mean = if rows == 1 { 1.0 } else { 0.0 };
        let weights: Vec<f32> = noise.by_ref().take(WIDTH * rows).map(|x| mean + x / 4.0).collect();
        file.add_tensor(&format!("{name}.weight"), TensorType::F32, &[WIDTH, rows], bytemuck::cast_slice(&weights));
    };
    add("token_embd", VOCAB_SIZE);
    add("output_norm", 1);
    for layer in 0..2 {
        ["attn_norm", "ffn_norm"].iter().for_each(|name| add(&format!("blk.{layer}.{name}"), 1));
        for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"] {
            add(&format!("blk.{layer}.{name}"), WIDTH);
        }
    }
    file.finish()
}

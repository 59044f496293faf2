//! The GPU's self-check. Some drivers miscompile shaders without an error, so a tiny model runs on the GPU and on the
//! CPU, and their results are compared.

use crate::batch::{Batch, Entry, Output, Request};
use crate::context::{Context, ContextOptions};
use crate::models::{Loader, Quantize, SyntheticLlama};
use crate::sampling::read_chain;
use crate::tasks::progress::ProgressSink;
use weft_core::backend::Backend;
use weft_core::error::{Result, ensure};
use weft_formats::{Header, gguf};

/// The model has two layers, since only a batch's outputs go through the end of the last one.
const MODEL: SyntheticLlama = SyntheticLlama {
    layers: 2,
    width: 64,
    feed_forward: 64,
    heads: 2,
    key_heads: 2,
    head_size: 32,
    vocab_size: 300,
    context_size: 256,
};
/// The prompt is long enough to take two passes, to put keys in each subgroup of a tile, and to make attention split
/// the context in two.
const PROMPT_TOKENS: u32 = 140;
/// The relative error that the logits may have. It is this large because the CPU rounds activations to 8 bits.
const TOLERANCE: f32 = 0.05;
const CHAIN: &str = r#"[
    {"type": "top-k", "fields": {"k": 40}}, {"type": "top-p", "fields": {"p": 0.9}}, {"type": "dist", "fields": {"seed": 1}}
]"#;

/// Fails with "unsupported" if the `tested` back end disagrees with the `trusted` one.
pub async fn self_check<B: Backend>(tested: B, trusted: B) -> Result<()> {
    let file = MODEL.seeded().finish();
    let (numbers, draws_right) = run_model(&file, tested).await?;
    let (expected, _) = run_model(&file, trusted).await?;
    let squared_error: f32 = numbers.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    let error = (squared_error / expected.iter().map(|x| x * x).sum::<f32>()).sqrt();
    ensure!(error < TOLERANCE, Unsupported, "the GPU failed its self-check: its logits are {:.0}% off", 100.0 * error);
    ensure!(draws_right, Unsupported, "the GPU failed its self-check: it drew the wrong token");
    Ok(())
}

/// Returns the logits after a prompt and after one more token, and whether the back end samples the same token from the
/// latter as the engine does.
async fn run_model<B: Backend>(file: &[u8], backend: B) -> Result<(Vec<f32>, bool)> {
    let Header::Complete(manifest) = gguf::read_header(file)? else { unreachable!("the file is whole") };
    let mut loader = Loader::new(manifest, Quantize::Q4_0, backend)?;
    loader.write(0, 0, file)?;
    let mut context = Context::new(loader.finish()?.into(), ContextOptions::default())?;
    let chain = read_chain(CHAIN, &context.model.grammar_compiler).await?;

    let (mut logits, mut drawn) = (Vec::new(), None);
    let mut sink = ProgressSink::new(&|_, _| {}, 0, 0, |_, output| match output {
        Output::Logits(row) => logits.extend(row),
        Output::Token { token, .. } => drawn = Some(token),
        _ => {}
    });
    context.decode(&batch(0..PROMPT_TOKENS), &mut sink).await?;
    let step = batch(PROMPT_TOKENS..PROMPT_TOKENS + 1);
    context.decode(&step, &mut sink).await?;
    context.retract(&step);
    context.set_chain(0, Some(chain.clone()));
    context.decode(&step, &mut sink).await?;

    let expected = context.sample(&logits[MODEL.vocab_size..], &chain, 0).await.ok();
    Ok((logits, drawn == expected))
}

/// A batch of consecutive token ids, of which the last asks for its logits.
fn batch(tokens: std::ops::Range<u32>) -> Batch {
    let mut batch = Batch::default();
    (tokens.start..tokens.end - 1).for_each(|token| batch.push(Entry::new(token)));
    batch.push(Entry { requests: &[Request::Logits], ..Entry::new(tokens.end - 1) });
    batch
}

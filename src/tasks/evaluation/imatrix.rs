//! The importance matrix: for each input column of each weight matrix, the sum of its squared activations over a text.

use super::windows::{WindowOptions, Windows};
use crate::batch::{Batch, Entry, Request};
use crate::context::Context;
use crate::models::Model;
use crate::tasks::progress::{ProgressSink, ReportProgress};
use std::rc::Rc;
use weft_core::TensorType;
use weft_core::backend::{Backend, InputSquares, Session};
use weft_core::error::{Result, ensure};
use weft_core::heap;
use weft_core::plan::Weight;
use weft_formats::gguf;

const PURPOSE: &str = "the importance matrix";

/// Returns a GGUF file as `llama-imatrix` writes it.
pub async fn imatrix<B: Backend>(
    model: Rc<Model<B>>,
    tokens: Vec<u32>,
    options: WindowOptions,
    report: ReportProgress<'_>,
) -> Result<Vec<u8>> {
    let windows = Windows::new(&model.tokenizer, tokens, WindowOptions { stride: None, ..options })?;
    let mut context = Context::new(model.clone(), windows.context_options())?;
    // No matrix has more sums than some value of the plan has numbers.
    let most_sums = model.plan.widths.iter().sum::<usize>() as u64;
    heap::require(8 * most_sums, PURPOSE)?;
    context.session.collect_input_squares();
    let (mut batch, tokens_before) = (Batch::default(), |window: usize| (window * windows.size) as u64);
    for window in 0..windows.count {
        batch.clear();
        batch.reserve(windows.size, windows.size)?;
        // Asking for embeddings takes every token through the last layer, but none through the vocabulary projection.
        (0..windows.size).for_each(|position| {
            batch.push(Entry { requests: &[Request::Embedding], ..Entry::new(*windows.token(window, position)) })
        });
        context
            .decode(
                &batch,
                &mut ProgressSink::new(report, tokens_before(window), tokens_before(windows.count), |_, _| {}),
            )
            .await?;
        context.kv_cache.keep(None);
    }

    heap::require(16 * most_sums, PURPOSE)?;
    let mut file = gguf::Writer::default();
    file.metadata.set("general.type", "imatrix");
    file.metadata.set("imatrix.datasets", vec![String::from("text")]);
    file.metadata.set("imatrix.chunk_count", windows.count as u32);
    file.metadata.set("imatrix.chunk_size", windows.size as u32);
    let mut by_name: Vec<(&String, InputSquares)> = Vec::new();
    for (Weight(weight), squares) in context.session.input_squares().await? {
        let name = &model.tensor_names[weight];
        by_name.insert(by_name.partition_point(|&(other, _)| other < name), (name, squares));
    }
    // The file is copied twice as it grows, and once more when it is finished.
    let columns: usize = by_name.iter().map(|(_, squares)| squares.sums.len()).sum();
    heap::require(6 * (columns * size_of::<f32>()) as u64, PURPOSE)?;
    for (name, squares) in by_name {
        let sums: Vec<f32> = squares.sums.iter().map(|&sum| sum as f32).collect();
        ensure!(sums.iter().all(|sum| sum.is_finite()), InvalidModel, "the inputs of {name} are not finite");
        file.add_tensor(&format!("{name}.in_sum2"), TensorType::F32, &[sums.len(), 1], bytemuck::cast_slice(&sums));
        file.add_tensor(&format!("{name}.counts"), TensorType::F32, &[1, 1], &(squares.rows as f32).to_le_bytes());
    }
    Ok(file.finish())
}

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
use weft_core::plan::{Op, Weight};
use weft_formats::gguf;

const PURPOSE: &str = "the importance matrix";

/// Returns a GGUF file as `llama-imatrix` writes it.
pub async fn imatrix<B: Backend>(
    model: Rc<Model<B>>,
    tokens: Vec<u32>,
    options: WindowOptions,
    report: ReportProgress<'_>,
) -> Result<Vec<u8>> {
    model.traits().require_text()?;
    let windows = Windows::new(&model.tokenizer, tokens, WindowOptions { stride: None, ..options })?;
    let mut context = Context::new(model.clone(), windows.context_options())?;
    let sums_of = |op: &Op| match *op {
        Op::MatMul { input, .. } => model.plan.widths[input.0] as u64,
        Op::ExpertMatMul(product) => (product.experts.count * model.plan.widths[product.input.0]) as u64,
        _ => 0,
    };
    let most_sums: u64 = model.plan.ops.iter().map(sums_of).sum();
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
        by_name.insert(by_name.partition_point(|&(other, _)| other <= name), (name, squares));
    }
    // The file is copied twice as it grows, and once more when it is finished.
    let columns: usize = by_name.iter().map(|(_, squares)| squares.sums.len()).sum();
    heap::require(6 * (columns * size_of::<f32>()) as u64, PURPOSE)?;
    for experts in by_name.chunk_by(|a, b| a.0 == b.0) {
        // An expert that no token chose has no sums.
        let (name, columns) = (experts[0].0, experts.iter().map(|(_, squares)| squares.sums.len()).max().unwrap_or(0));
        let padded =
            experts.iter().flat_map(|(_, squares)| squares.sums.iter().chain(std::iter::repeat(&0.0)).take(columns));
        let sums = Vec::from_iter(padded.map(|&sum| sum as f32));
        let counts = Vec::from_iter(experts.iter().map(|(_, squares)| squares.rows as f32));
        ensure!(sums.iter().all(|sum| sum.is_finite()), InvalidModel, "the inputs of {name} are not finite");
        file.add_tensor(
            &format!("{name}.in_sum2"),
            TensorType::F32,
            &[columns, counts.len()],
            bytemuck::cast_slice(&sums),
        );
        file.add_tensor(&format!("{name}.counts"), TensorType::F32, &[1, counts.len()], bytemuck::cast_slice(&counts));
    }
    Ok(file.finish())
}

//! The workloads on which a device's variants are timed. Their shapes are those of a model of about a billion weights.

use super::stopwatch::{Clock, Stopwatch};
use std::rc::Rc;
use weft_core::TensorType;
use weft_core::backend::{Backend, WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::plan::{KvLayer, Lookup, Mask, Norm, Op, Plan, Scores, Value, Weight};
use weft_webgpu::Family;

const WIDTH: usize = 2048;
const KV_LAYER: KvLayer = KvLayer { heads: 8, head_size: 128, rope: None, is_windowed: false, is_cross: false };
/// So many matrices or layers of the KV cache are more than most GPUs' caches hold. More work takes more passes.
const MAX_LAYERS: usize = 16;
const PROMPT_ROWS: usize = 128;
/// Attention is timed on a prompt, and on the steps of generation that go with it in a typical reply.
const STEPS: usize = 16;

/// Times a family's kernels on so many rows of Q4_0 weights, or so many keys. With a size of 0 it only compiles them.
pub async fn time_kernels<B: Backend>(mut gpu: B, family: Family, size: usize, clock: Clock<'_>) -> Result<f64> {
    let each = size.clamp(16, if family == Family::Attention { 1024 } else { 4096 });
    let layers = (size / each).clamp(1, MAX_LAYERS);
    let (mut workload, passes) = (Workload::default(), size / each / layers);
    // The rows of each kind of pass, and how often it counts.
    let (parts, depth): (&[_], _) = match family {
        Family::MatVec => (&[(1, 1)], 0),
        Family::MatMul => (&[(PROMPT_ROWS, 1)], 0),
        Family::Attention => (&[(PROMPT_ROWS / 4, 1), (1, STEPS)], each),
    };
    if family == Family::Attention {
        workload.attend(layers)
    } else {
        workload.multiply(layers, each)
    }
    workload.plan.ops.push(Op::KeepOutputs { targets: vec![workload.plan.hidden] });
    gpu.allocate(&workload.shapes)?;

    let (gpu, mut total) = (Rc::new(gpu), 0.0);
    for &(rows, repeats) in parts {
        let mut stopwatch = Stopwatch::new(&gpu, &workload.plan, rows, depth).await?;
        let mut best = f64::INFINITY;
        // The first round also clears the buffers.
        for _ in 0..if size > 0 { 3 } else { 0 } {
            best = best.min(stopwatch.time(passes * repeats, clock).await?);
        }
        total += best;
    }
    Ok(total)
}

#[derive(Default)]
struct Workload {
    plan: Plan,
    shapes: Vec<WeightShape>,
}

impl Workload {
    fn matrix(&mut self, rows: usize, columns: usize) -> Weight {
        self.shapes.push(WeightShape { kind: TensorType::Q4_0, rows, columns, usage: WeightUse::Matrix });
        Weight(self.shapes.len() - 1)
    }

    fn make(&mut self, width: usize, op: &dyn Fn(Value) -> Op) -> Value {
        self.plan.widths.push(width);
        self.plan.hidden = Value(self.plan.widths.len() - 1);
        self.plan.ops.push(op(self.plan.hidden));
        self.plan.hidden
    }

    fn input(&mut self, width: usize) -> Value {
        let table = self.matrix(1, WIDTH);
        self.make(width, &|out| Op::Embed { table, by: Lookup::Token, out })
    }

    fn multiply(&mut self, layers: usize, rows: usize) {
        let input = self.input(WIDTH);
        let norm = Norm { size: WIDTH, centred: false, epsilon: 1e-5, gain: None, bias: None };
        for _ in 0..layers {
            let (input, weight) = (self.make(WIDTH, &|out| Op::Norm { input, norm, out }), self.matrix(rows, WIDTH));
            self.make(rows, &|out| Op::MatMul { input, weight, bias: None, out });
        }
    }

    fn attend(&mut self, layers: usize) {
        let (mut queries, stored) = (self.input(WIDTH), self.input(KV_LAYER.heads * KV_LAYER.head_size));
        for kv_layer in 0..layers {
            self.plan.kv_layers.push(KV_LAYER);
            self.plan.ops.push(Op::Store { keys: stored, values: stored, kv_layer });
            queries = self.make(WIDTH, &|out| Op::Attention {
                queries,
                kv_layer,
                scores: Scores::scaled(1.0),
                mask: Mask::Sequence,
                layer: kv_layer as u32,
                out,
            });
        }
    }
}

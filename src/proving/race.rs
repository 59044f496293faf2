//! Races the CPU and the GPU on a model's own shapes, before its weights have arrived.
//!
//! The CPU gets seeded weights for only the first layers, since the heap never shrinks, and its time is scaled up.

use super::stopwatch::{Clock, Stopwatch};
use fastrand::Rng;
use serde::Serialize;
use std::rc::Rc;
use weft_core::backend::{Backend, ROW_RUN, WeightShape, WeightUse};
use weft_core::error::{Code, Error, Result};
use weft_core::plan::{ExpertProduct, Op, Plan, Weight};
use weft_webgpu::seeded;

/// The first layers are as many as have so many bytes, and so many mat-muls.
const LEAST_BYTES: f64 = 32e6;
const LEAST_MAT_MULS: usize = 6;
const PROMPT_ROWS: usize = 64;
/// The tokens before a step of generation.
const DEPTH: usize = 128;
/// Each is timed for this long, in which the JavaScript engine optimises the CPU's kernels and the GPU's clock rises.
const TIMING_MS: f64 = 60.0;
const SAMPLES: std::ops::Range<usize> = 3..12;
/// A shorter time is repeated, since a browser's clock may count whole milliseconds.
const LEAST_MS: f64 = 4.0;
const MAX_REPEATS: u32 = 16;

/// Milliseconds for a token, on the CPU and on the GPU.
#[derive(Serialize)]
pub struct Race {
    prompt: [f64; 2],
    /// It includes a read for each token. An encoder has none.
    generation: Option<[f64; 2]>,
}

/// There is no race if the CPU lacks the memory even for the first layers.
pub async fn race<B: Backend>(
    mut cpu: B,
    gpu: B,
    plan: &Plan,
    shapes: &[WeightShape],
    clock: Clock<'_>,
) -> Result<Option<Race>> {
    let start = first_layers(plan, shapes);
    if fill(&mut cpu, &start, shapes).is_err() {
        return Ok(None);
    }
    let projection = plan.projection.filter(|projection| !projection.classifies);
    // With a shortlist, the CPU reads about half of the output matrix.
    let bytes = bytes_read(plan, shapes) + projection.map_or(0.0, |one| bytes_of(shapes, one.weight) / 2.0);
    let per_prompt_token = plan.entry_work() / start.entry_work() / PROMPT_ROWS as f64;

    let mut race = Race { prompt: [0.0; 2], generation: projection.map(|_| [0.0; 2]) };
    // The CPU comes last, when the GPU's driver has finished and leaves it all cores.
    for (side, backend, stepped, scale) in [(1, gpu, plan, 1.0), (0, cpu, &start, bytes / bytes_read(&start, shapes))] {
        let backend = Rc::new(backend);
        let timing = async {
            race.prompt[side] = per_prompt_token * best_time(&backend, &start, PROMPT_ROWS, 0, clock).await?;
            if let Some(generation) = &mut race.generation {
                generation[side] = scale * best_time(&backend, stepped, 1, DEPTH, clock).await?;
            }
            Ok::<_, Error>(())
        };
        match timing.await {
            Err(error) if side == 0 && error.code == Code::OutOfMemory => return Ok(None),
            timed => timed?,
        }
    }
    Ok(Some(race))
}

async fn best_time<B: Backend>(
    backend: &Rc<B>,
    plan: &Plan,
    rows: usize,
    depth: usize,
    clock: Clock<'_>,
) -> Result<f64> {
    let mut stopwatch = Stopwatch::new(backend, plan, rows, depth).await?;
    let (begin, mut best) = (clock(), f64::INFINITY);
    for sample in 0..SAMPLES.end {
        if sample >= SAMPLES.start && clock() - begin > TIMING_MS {
            break;
        }
        let (mut ms, mut repeats) = (0.0, 0);
        while ms < LEAST_MS && repeats < MAX_REPEATS {
            (ms, repeats) = (ms + stopwatch.time(1, clock).await?, repeats + 1);
        }
        best = best.min(ms / f64::from(repeats));
    }
    Ok(best)
}

fn bytes_of(shapes: &[WeightShape], Weight(weight): Weight) -> f64 {
    shapes[weight].rows as f64 * shapes[weight].kind.row_bytes(shapes[weight].columns) as f64
}

fn matrix_of(op: &Op) -> Option<Weight> {
    match *op {
        Op::MatMul { weight, .. } | Op::ExpertMatMul(ExpertProduct { weight, .. }) => Some(weight),
        _ => None,
    }
}

/// The bytes of weights that one token reads.
fn bytes_read(plan: &Plan, shapes: &[WeightShape]) -> f64 {
    let share = |op: &Op| match *op {
        Op::ExpertMatMul(ExpertProduct { experts, rows, stride, .. }) => {
            (experts.used * rows) as f64 / (experts.count * stride) as f64
        }
        _ => 1.0,
    };
    plan.ops.iter().filter_map(|op| Some(share(op) * bytes_of(shapes, matrix_of(op)?))).sum()
}

/// The plan as far as a sum into the residual stream, without its projection.
fn first_layers(plan: &Plan, shapes: &[WeightShape]) -> Plan {
    let mut start = Plan { ops: Vec::new(), kv_layers: Vec::new(), projection: None, ..plan.clone() };
    let (mut bytes, mut mat_muls, mut ops) = (0.0, 0, plan.ops.iter());
    for op in ops.by_ref().filter(|op| !matches!(op, Op::KeepOutputs { .. })) {
        start.ops.push(op.clone());
        match *op {
            Op::MatMul { weight, .. } | Op::ExpertMatMul(ExpertProduct { weight, .. }) => {
                (bytes, mat_muls) = (bytes + bytes_of(shapes, weight), mat_muls + 1);
            }
            Op::Store { kv_layer, .. } => start.kv_layers = plan.kv_layers[..=kv_layer].into(),
            Op::Add { target, .. } if bytes >= LEAST_BYTES && mat_muls >= LEAST_MAT_MULS => {
                start.hidden = target;
                break;
            }
            _ => {}
        }
    }
    start.state_size = ops.find_map(Op::state).unwrap_or(plan.state_size);
    start.ops.push(Op::KeepOutputs { targets: vec![start.hidden] });
    start
}

/// Gives the CPU the matrices that the plan multiplies by, and one row of each other.
fn fill(cpu: &mut impl Backend, plan: &Plan, shapes: &[WeightShape]) -> Result<()> {
    let used = Vec::from_iter(plan.ops.iter().filter_map(matrix_of));
    let shorten = |(index, &shape): (usize, &WeightShape)| match shape.usage {
        WeightUse::Vector => shape,
        _ if used.contains(&Weight(index)) => shape,
        _ => WeightShape { rows: 1, usage: WeightUse::Matrix, ..shape },
    };
    let shapes = Vec::from_iter(shapes.iter().enumerate().map(shorten));
    cpu.allocate(&shapes)?;
    // Memory that was never written is all one page, which would always be in the cache.
    for (weight, &WeightShape { kind, rows, columns, .. }) in shapes.iter().enumerate() {
        let run = seeded::weights(kind, ROW_RUN.min(rows) * columns, 0.01, &mut Rng::with_seed(1));
        for first in (0..rows).step_by(ROW_RUN) {
            cpu.write_rows(Weight(weight), first, &run[..ROW_RUN.min(rows - first) * kind.row_bytes(columns)]);
        }
    }
    Ok(())
}

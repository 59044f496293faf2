//! How fast mat-vecs read their weights, beside how fast the GPU copies. Both go through far more than any cache holds.

use crate::{seconds, synthetic};
use fastrand::Rng;
use std::rc::Rc;
use weft::models::SyntheticLlama;
use weft_core::TensorType::Q4_0;
use weft_core::backend::{WeightUse, *};
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_core::plan::*;
use weft_webgpu::{Commands, Device, Gpu};

pub fn report(device: &Rc<Device>, shape: SyntheticLlama, bytes: usize) -> Result<()> {
    let copy = copy_rate(device, bytes as u64)?;
    println!("Copy, read and written: {:.1} GB/s", copy / 1e9);
    let SyntheticLlama { width, feed_forward, vocab_size, .. } = shape;
    for (rows, columns) in [(width, width), (feed_forward, width), (width, feed_forward), (vocab_size, width)] {
        let rate = mat_vec_rate(device, rows, columns, bytes)?;
        println!("Mat-vec of {rows} x {columns}: {:.1} GB/s, {:.0}% of the copy", rate / 1e9, 100.0 * rate / copy);
    }
    Ok(())
}

fn copy_rate(device: &Rc<Device>, bytes: u64) -> Result<f64> {
    const COPIES: usize = 8;
    let (bytes, mut commands) = ((bytes / 2).min(device.binding_bytes), Commands::new(device.clone()));
    let (source, target) = (device.buffer(bytes, "a copy")?, device.buffer(bytes, "a copy")?);
    // Some GPUs compress zeros.
    let mut noise = vec![0u8; bytes as usize];
    Rng::with_seed(1).fill(&mut noise);
    device.write(&source, 0, &noise);
    let time = seconds(|| {
        (0..COPIES).for_each(|_| commands.copy((&source, 0), (&target, 0), bytes));
        finish(commands.read(&target, 0, &mut [0u32]))
    })?;
    Ok(2.0 * COPIES as f64 * bytes as f64 / time)
}

/// Bytes of weights a second, in a pass of one entry through many matrices. That includes the cost of their dispatches.
fn mat_vec_rate(device: &Rc<Device>, rows: usize, columns: usize, bytes: usize) -> Result<f64> {
    let weights = synthetic::matrix(rows, columns, &mut Rng::with_seed(1));
    let (count, mut gpu) = (bytes.div_ceil(weights.len()), Gpu::new(device.clone()));
    gpu.allocate(&vec![WeightShape { kind: Q4_0, rows, columns, usage: WeightUse::Matrix }; count])?;
    for weight in (0..count).map(Weight) {
        for (run, bytes) in weights.chunks(ROW_RUN * Q4_0.row_bytes(columns)).enumerate() {
            gpu.write_rows(weight, run * ROW_RUN, bytes);
        }
        finish(device.settle())?;
    }

    let (input, sum) = (Value(0), Value(1));
    let mut ops =
        vec![Op::Embed { table: Weight(0), by: Lookup::Token, out: input }, Op::KeepOutputs { targets: vec![input] }];
    for index in 0..count {
        let out = Value(1 + index);
        ops.push(Op::MatMul { input, weight: Weight(index), bias: None, out });
        ops.push(if out == sum {
            Op::Activate { target: sum, function: Activation::Identity, factor: None }
        } else {
            Op::Add { target: sum, addend: out }
        });
    }
    let plan = Plan { ops, widths: [vec![columns], vec![rows; count]].concat(), hidden: sum, ..Plan::default() };
    let limits = Limits { cells: 1, states: 0, pass_entries: 1, projected_rows: 1 };
    let mut session = Rc::new(gpu).open(Rc::new(plan), limits, &mut Allocations::default())?;
    let pass =
        Pass { entries: &[PassEntry { visible: 1, ..PassEntry::default() }], outputs: &[0], sequences: &[vec![0]] };
    let time = seconds(|| {
        finish(session.run(&pass))?;
        finish(session.read_value(sum, 0)).map(drop)
    })?;
    Ok((count * weights.len()) as f64 / time)
}

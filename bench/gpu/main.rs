//! The GPU back end's speed outside a browser, on seeded weights in the shape of SmolLM2-1.7B.
//!
//! `cargo run --release --features native-gpu --example gpu_bench [-- --tiny --no-subgroups --no-packed-dot]`

mod bandwidth;
mod synthetic;

use std::rc::Rc;
use std::time::Instant;
use weft::batch::{Batch, Entry, Output, Request, Sink};
use weft::context::{Context, ContextOptions};
use weft::models::SyntheticLlama;
use weft::sampling::read_chain;
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_webgpu::{Device, DeviceOptions};

const ROUNDS: usize = 5;
const FLAGS: [&str; 3] = ["--tiny", "--no-subgroups", "--no-packed-dot"];

/// The median of several rounds, after one in which the driver warms up.
fn seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    let time = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64())
    };
    let mut times = (0..ROUNDS).map(time).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[ROUNDS / 2])
}

struct Discard;

impl Sink for Discard {
    fn put(&mut self, _: usize, _: Output<'_>) -> Result<()> {
        Ok(())
    }
}

/// A batch of so many tokens, of which only the last asks for logits.
fn batch(tokens: usize) -> Batch {
    let mut batch = Batch::default();
    (0..tokens).for_each(|index| {
        batch.push(Entry {
            requests: if index + 1 == tokens { &[Request::Logits] } else { &[] },
            ..Entry::new(index as u32 % 256)
        })
    });
    batch
}

fn report_model(device: &Rc<Device>, shape: SyntheticLlama, [prompt, generated]: [usize; 2]) -> Result<()> {
    let model = Rc::new(synthetic::model(device, shape)?);
    let greedy = finish(read_chain(r#"[{"type": "greedy"}]"#, &model.grammar_compiler))?;
    let mut context = Context::new(model, ContextOptions::default())?;
    context.set_chain(0, Some(greedy));

    let prefill = seconds(|| {
        context.kv_cache.clear(0);
        finish(context.decode(&batch(prompt), &mut Discard))
    })?;
    let (step, before) = (batch(1), device.counters());
    let generation = seconds(|| {
        context.kv_cache.remove(0, prompt as u32..u32::MAX)?;
        (0..generated).try_for_each(|_| finish(context.decode(&step, &mut Discard)))
    })?;
    let (after, steps) = (device.counters(), ((1 + ROUNDS) * generated) as f64);
    let (prefill, generation) = (prompt as f64 / prefill, generated as f64 / generation);
    println!("Prefill of {prompt} tokens: {prefill:.1} tokens/s, {:.1} times generation", prefill / generation);
    println!("Generation of {generated} more: {generation:.1} tokens/s");
    println!(
        "For each of those: {:.1} submits, {:.1} dispatches, {:.0} bytes read back",
        (after.submits - before.submits) as f64 / steps,
        (after.dispatches - before.dispatches) as f64 / steps,
        (after.bytes_read - before.bytes_read) as f64 / steps,
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Some(unknown) = arguments.iter().find(|argument| !FLAGS.contains(&argument.as_str())) {
        return Err(format!("{unknown} is not one of {}", FLAGS.join(", ")).into());
    }
    let [is_tiny, without_subgroups, without_packed_dot] =
        FLAGS.map(|flag| arguments.iter().any(|given| given == flag));
    let options = DeviceOptions { allows_software: true, without_subgroups, without_packed_dot, default_limits: false };
    let (device, adapter) = finish(options.device())?;
    println!("{} through {}, {:?}", adapter.name, adapter.backend, device.features);
    if adapter.device_type == wgpu::DeviceType::Cpu {
        println!("SOFTWARE ADAPTER: the figures below are a processor's, and say nothing of any GPU.");
    }

    let device = Rc::new(device);
    let (shape, tokens, stream_bytes) =
        if is_tiny { (synthetic::TINY, [32, 4], 1 << 20) } else { (synthetic::SMOL_1700M, [512, 128], 1 << 30) };
    println!("Q4_0, {shape:?}");
    bandwidth::report(&device, shape, stream_bytes)?;
    Ok(report_model(&device, shape, tokens)?)
}

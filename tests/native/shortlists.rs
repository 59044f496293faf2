//! A screened output matrix, on each kind of dot product, gives what the whole row gives.

use crate::support::*;
use crate::synthetic::SyntheticLlama;
use serde_json::json;
use std::rc::Rc;
use std::sync::Arc;
use weft::batch::{Batch, Entry, Output, Request, Sink};
use weft::context::{Context, ContextOptions};
use weft::models::{Model, Quantize};
use weft::sampling::read_chain;
use weft_core::backend::{Allocations, Backend, Limits, Pass, PassEntry, Session};
use weft_core::error::Result;
use weft_core::sampling::Shortlist;
use weft_cpu::{Cpu, Pool, Processor};
use weft_quant::simd::{PairSums, RELAXED_DOT, RelaxedDot};

const VOCAB_SIZE: usize = 4099;

/// A model for each of x86, VNNI and Arm, with a plain output head or one that has a scale and a cap.
fn models() -> impl Iterator<Item = Rc<Model<Cpu>>> {
    let sizes = SyntheticLlama {
        layers: 1,
        width: 32,
        feed_forward: 32,
        heads: 2,
        key_heads: 1,
        head_size: 16,
        vocab_size: VOCAB_SIZE,
        context_size: 64,
    };
    let file = sizes.seeded().finish();
    let engines =
        [(false, PairSums::Saturate, None), (false, PairSums::Exact, Some(3.0)), (true, PairSums::Exact, None)];
    engines.into_iter().map(move |(signed, pair_sums, cap)| {
        RELAXED_DOT.set(RelaxedDot { signed, pair_sums });
        let pool = Arc::new(Pool::default());
        pool.expect_threads(8);
        let cpu = Cpu::new(pool, Processor { is_arm: signed, ..Processor::probe() });
        let mut model = load_in_pieces(&file, 1 << 20, Quantize::Q8_0, cpu).unwrap();
        let projection = Rc::make_mut(&mut Rc::get_mut(&mut model).unwrap().plan).projection.as_mut().unwrap();
        (projection.cap, projection.scale) = (cap, if cap.is_some() { 0.7 } else { 1.0 });
        model
    })
}

#[test]
fn screening_skips_most_rows_and_none_that_could_win() {
    for model in models() {
        let limits = Limits::without_memory(1);
        let mut session = model.backend.clone().open(model.plan.clone(), limits, &mut Allocations::default()).unwrap();
        finish(session.reserve(1, 0)).unwrap();
        let mut ranked = vec![u32::MAX << 1; VOCAB_SIZE.div_ceil(32)];
        ranked[VOCAB_SIZE / 32] &= (1 << (VOCAB_SIZE % 32)) - 1;
        let listed = Vec::from_iter((0..ranked.len()).map(|word| u32::from(word % 9 == 0)));
        for (token, count) in [1, 5, 40].into_iter().cycle().take(12).enumerate() {
            let entries = [PassEntry { input: (token as u32).into(), visible: 1, ..PassEntry::default() }];
            finish(session.run(&Pass::new(&entries, &[0], &[vec![0]]))).unwrap();
            let whole = finish(session.project(&[0])).unwrap().next().unwrap().to_vec();
            let screened =
                finish(session.project_shortlist(0, &Shortlist { count, ranked: &ranked, listed: &listed })).unwrap();

            let best = |row: &[f32]| {
                let mut tokens = Vec::from_iter((0..VOCAB_SIZE).filter(|token| token % 32 != 0));
                tokens.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
                Vec::from_iter(tokens[..count].iter().map(|&token| (token, row[token])))
            };
            assert_eq!(best(screened), best(&whole));
            assert!((0..VOCAB_SIZE).step_by(9 * 32).all(|token| screened[token] == whole[token]));
            let computed = whole.iter().zip(screened).filter(|(a, b)| a == b).count();
            assert!(computed < VOCAB_SIZE / 4, "{computed} rows for the best {count}");
        }
    }
}

/// The bits of all that the chains have made.
#[derive(Default)]
struct Drawn(Vec<u32>);

impl Sink for Drawn {
    fn put(&mut self, _: usize, output: Output<'_>) -> Result<()> {
        if let Output::Token { .. } | Output::Candidates { .. } = output {
            self.0.extend(output.to_words().2);
        }
        Ok(())
    }
}

#[test]
fn chains_draw_the_same_from_a_screened_row() {
    let sampler = |kind: &str, fields| json!({ "type": kind, "fields": fields });
    let temperature = |value| sampler("temperature", json!({ "value": value }));
    let penalties = sampler("penalties", json!({ "repeat": 0.5, "presence": -1 }));
    let (top_k, top_p) = (sampler("top-k", json!({ "k": 20 })), sampler("top-p", json!({ "p": 0.9 })));
    let (greedy, dist) = (sampler("greedy", json!({})), sampler("dist", json!({ "seed": 1 })));
    let chains = [
        json!([greedy]),
        json!([penalties, greedy]),
        json!([penalties, temperature(3), top_k]),
        json!([top_k, top_p, dist]),
        json!([top_k, top_p, temperature(0), dist]),
    ];
    for model in models() {
        for chain in &chains {
            // An entry that also wants a log-probability gets its whole row.
            let [screened, whole] = [&[Request::Logits][..], &[Request::Logits, Request::Logprob(0)]].map(|requests| {
                let (mut context, mut drawn) =
                    (Context::new(model.clone(), ContextOptions::default()).unwrap(), Drawn::default());
                context.set_chain(0, Some(finish(read_chain(&chain.to_string(), &model.grammar_compiler)).unwrap()));
                for token in 0..12 {
                    let mut batch = Batch::default();
                    batch.push(Entry { requests, ..Entry::new(token * 331) });
                    finish(context.decode(&batch, &mut drawn)).unwrap();
                }
                drawn.0
            });
            assert!(screened.len() >= 12 && screened == whole, "{chain}");
        }
    }
}

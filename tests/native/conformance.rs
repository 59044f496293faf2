//! The CPU back end against the scalar reference, and against itself under other threads, pass sizes and cancellations.

use crate::support::*;
use std::pin::pin;
use std::task::Waker;
use weft::context::{Context, ContextOptions};
use weft::kv_cache::KvCache;
use weft::models::Quantize;
use weft_core::TensorType;
use weft_core::backend::{Backend, Session};
use weft_reference::Reference;

/// The CPU attends with up to four queries at once. These groups of query heads fill such a bundle, fall short of it
/// and spill over, with heads of several sizes.
const SHAPES: [Shape; 5] = [
    PLAIN,
    Shape { heads: 3, key_heads: 3, head_size: 8, rotated: 8, rotates_halves: true },
    Shape { heads: 6, key_heads: 2, head_size: 24, rotated: 16, rotates_halves: true },
    Shape { heads: 9, key_heads: 1, head_size: 16, rotated: 8, rotates_halves: false },
    Shape { heads: 2, key_heads: 1, head_size: 136, rotated: 64, rotates_halves: true },
];

/// The logits have a spread of about 1. The back ends differ by up to this much, since the CPU rounds keys, values, queries
/// and softmax weights to integers.
const TOLERANCE: f32 = 3e-4;

/// Returns the logits of a long prompt, of interleaved branches, and of single tokens after a removal and a shift of
/// shared cells.
fn script<B: Backend>(context: &mut Context<B>) -> Vec<f32> {
    let mut all = logits(context, &batch(0..267, |_| 0));
    context.kv_cache.copy(0, 1, KvCache::EVERYTHING).unwrap();
    context.kv_cache.copy(0, 2, 0..63).unwrap();
    all.extend(logits(context, &batch(0..21, |index| index % 5 % 3)));
    context.kv_cache.remove(1, 4..30).unwrap();
    finish(context.kv_cache.shift(&mut context.session, 1, 30..u32::MAX, -26)).unwrap();
    (0..6).for_each(|index| all.extend(logits(context, &batch(index..index + 1, |index| index % 3))));
    all
}

#[test]
fn the_cpu_matches_the_reference() {
    for shape in SHAPES {
        let expected = script(&mut open(shape, Quantize::None, Reference::exact(), 512));
        for (name, cpu) in [("x86", cpu()), ("Arm", arm())] {
            let error = root_mean_square_error(&script(&mut open(shape, Quantize::None, cpu, 50)), &expected);
            assert!(error < TOLERANCE, "{shape:?} on {name}: {error}");
        }
    }
}

#[test]
fn neither_threads_nor_the_size_of_passes_change_a_bit() {
    for (shape, quantize) in
        SHAPES.into_iter().zip([Quantize::Q4_0, Quantize::Q8_0, Quantize::None, Quantize::Q4_0, Quantize::None])
    {
        let expected = script(&mut open(shape, quantize, cpu(), 1));
        for (threads, micro_batch_size) in [(1, 512), (2, 1), (2, 64), (3, 7), (8, 128)] {
            let actual = with_threads(threads, |cpu| script(&mut open(shape, quantize, cpu, micro_batch_size)));
            assert!(actual == expected, "{shape:?} on {threads} threads in passes of {micro_batch_size}");
        }
        let [alone, together] = [1, 100].map(|size| script(&mut open(shape, quantize, arm(), size)));
        assert!(alone == together, "{shape:?} on Arm");
    }
}

#[test]
fn a_decode_dropped_at_any_pause_leaves_no_trace() {
    let (prompt, rest) = (batch(0..5, |_| 0), batch(5..12, |index| index % 2));
    let mut context = open(PLAIN, Quantize::None, cpu(), 3);
    logits(&mut context, &prompt);
    let (mut rows, mut pauses) = (Rows::default(), 0);
    loop {
        pauses += 1;
        rows.0.clear();
        let finished = {
            let mut decode = pin!(context.decode(&rest, &mut rows));
            (0..pauses).any(|_| decode.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_ready())
        };
        if finished {
            break;
        }
        assert_eq!(
            (context.kv_cache.used(), context.kv_cache.range(0), context.kv_cache.range(1)),
            (5, Some((0, 4)), None)
        );
    }
    assert!(pauses > 20);
    let mut undisturbed = open(PLAIN, Quantize::None, cpu(), 3);
    logits(&mut undisturbed, &prompt);
    assert_eq!(rows.0, logits(&mut undisturbed, &rest));
}

#[test]
fn a_decode_dropped_while_it_changes_long_ropes_factors_leaves_no_trace() {
    let mut file = writer(PLAIN);
    file.metadata.set("llama.rope.scaling.original_context_length", 6);
    for (set, factor) in [("short", 1.0f32), ("long", 5.0)] {
        file.add_tensor(
            &format!("rope_factors_{set}.weight"),
            TensorType::F32,
            &[8],
            bytemuck::cast_slice(&[factor; 8]),
        );
    }
    let model = load_in_pieces(&file.finish(), 1 << 20, Quantize::None, cpu()).unwrap();
    let after_prompt = || {
        let options = ContextOptions { micro_batch_size: Some(3), ..ContextOptions::default() };
        let mut context = Context::new(model.clone(), options).unwrap();
        logits(&mut context, &batch(0..5, |_| 0));
        context
    };
    let [short, long] = [batch(5..6, |_| 0), batch(5..8, |_| 0)];
    for next in [&short, &long] {
        let expected = logits(&mut after_prompt(), next);
        for pauses in 1..16 {
            let (mut context, mut rows) = (after_prompt(), Rows::default());
            {
                let (mut decode, mut waker) =
                    (pin!(context.decode(&long, &mut rows)), std::task::Context::from_waker(Waker::noop()));
                assert!((0..pauses).all(|_| decode.as_mut().poll(&mut waker).is_pending()));
            }
            assert!(logits(&mut context, next) == expected, "after {pauses} pauses");
        }
    }
}

#[test]
fn a_saved_state_does_not_depend_on_the_back_end() {
    let (mut source, mut state) = (open(SHAPES[2], Quantize::None, cpu(), 64), Vec::new());
    logits(&mut source, &batch(0..70, |_| 0));
    finish(source.save(0, &mut state)).unwrap();
    let mut target = open(SHAPES[2], Quantize::None, Reference::exact(), 64);
    finish(target.kv_cache.restore(&target.model, &mut target.session, 0, &state[..])).unwrap();
    let next = batch(70..75, |_| 0);
    assert!(root_mean_square_error(&logits(&mut target, &next), &logits(&mut source, &next)) < TOLERANCE);
}

#[test]
fn input_statistics_match_the_reference() {
    fn squares<B: Backend>(backend: B) -> Vec<(usize, u64, Vec<f64>)> {
        let mut context = open(PLAIN, Quantize::None, backend, 8);
        context.session.collect_input_squares();
        logits(&mut context, &batch(0..20, |_| 0));
        let squares = finish(context.session.input_squares()).unwrap();
        squares.into_iter().map(|(weight, squares)| (weight.0, squares.rows, squares.sums)).collect()
    }
    let (actual, expected) = (squares(cpu()), squares(Reference::exact()));
    assert_eq!((actual.len(), expected.len()), (14, 14));
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!((actual.0, actual.1, actual.2.len()), (expected.0, 20, expected.2.len()));
        assert!(actual.2.iter().zip(&expected.2).all(|(a, b)| (a / b - 1.0).abs() < 1e-3));
    }
}

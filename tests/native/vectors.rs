//! What the package cannot reach yet: rotary positions, and vectors in the prompts of the scheduler.

use crate::support::*;
use std::cell::RefCell;
use weft::batch::{Batch, Entry, Request};
use weft::context::{Context, ContextOptions};
use weft::models::Quantize;
use weft::tasks::generation::{Event, Scheduler};
use weft_core::backend::Backend;
use weft_core::error::{Code, Result};
use weft_core::{Input, Vector};
use weft_reference::Reference;

/// Each token with its rotary position, if that is stated.
fn rotated(sequences: &[u32], entries: &[(u32, Option<u32>)]) -> Batch {
    let mut batch = Batch::default();
    for &(token, rotary_position) in entries {
        batch.push(Entry { sequences, rotary_position, requests: &[Request::Logits], ..Entry::new(token) });
    }
    batch
}

const PICTURE: [(u32, Option<u32>); 5] = [(1, None), (2, None), (3, Some(1)), (4, Some(1)), (5, None)];

#[test]
fn keys_are_rotated_by_the_rotary_position_and_masked_by_the_order() {
    fn check<B: Backend>(backend: impl Fn() -> B) {
        // Rotations are relative, so there are none where all are the same. Then this model has no RoPE at all.
        let same = [1, 2, 3, 4].map(|token| (token, Some(0)));
        let actual = logits(&mut open(PLAIN, Quantize::None, backend(), 3), &rotated(&[0], &same));
        let mut model = load_in_pieces(&model_file(PLAIN), 1 << 20, Quantize::None, backend()).unwrap();
        let plan = std::rc::Rc::make_mut(&mut std::rc::Rc::get_mut(&mut model).unwrap().plan);
        plan.ropes.iter_mut().for_each(|rope| rope.frequencies.fill(0.0));
        let without_rope = logits(&mut Context::new(model, ContextOptions::default()).unwrap(), &batch_of(1..5));
        assert_eq!(actual, without_rope);
        assert_ne!(actual, logits(&mut open(PLAIN, Quantize::None, backend(), 3), &batch_of(1..5)));
    }
    check(cpu);
    check(Reference::default);
}

fn batch_of(tokens: std::ops::Range<u32>) -> Batch {
    rotated(&[0], &Vec::from_iter(tokens.map(|token| (token, None))))
}

#[test]
fn text_goes_on_from_the_last_rotary_position_after_a_copy_a_restore_and_a_shift() {
    let mut context = open(PLAIN, Quantize::None, cpu(), 4);
    let stated = [&PICTURE[..4], &[(5, Some(2)), (6, Some(3))]].concat();
    let expected = logits(&mut context, &rotated(&[0], &stated)).split_off(5 * VOCAB_SIZE as usize);
    context.kv_cache.keep(None);

    logits(&mut context, &rotated(&[0], &PICTURE));
    assert_eq!(context.kv_cache.range(0), Some((0, 4)));
    let mut state = Vec::new();
    finish(context.save(0, &mut state)).unwrap();
    let Context { model, session, kv_cache, .. } = &mut context;
    finish(kv_cache.restore(model, session, 1, &state[..])).unwrap();
    kv_cache.copy(0, 2, 0..5).unwrap();
    finish(kv_cache.shift(session, 2, 0..5, 7)).unwrap();
    assert_eq!(logits(&mut context, &rotated(&[0, 1], &[(6, None)])), expected);
    assert!(root_mean_square_error(&logits(&mut context, &rotated(&[2], &[(6, None)])), &expected) < 5e-3);
}

#[test]
fn sequences_that_differ_only_in_rotary_positions_share_nothing() {
    let mut context = open(PLAIN, Quantize::None, cpu(), 4);
    logits(&mut context, &rotated(&[0], &PICTURE));
    logits(&mut context, &rotated(&[1], &PICTURE.map(|(token, _)| (token, None))));
    let mut decode = |batch| finish(context.decode(&batch, &mut Rows::default()));
    assert_fails(decode(rotated(&[0, 1], &[(6, None)])), Code::InvalidBatch, "whose histories differ");
    assert_fails(decode(rotated(&[0], &[(6, Some(6))])), Code::InvalidBatch, "past its position, 5");
}

#[test]
fn a_prompt_is_reused_up_to_the_first_vector_that_differs() {
    let model = model();
    let prompt = |picture: f32| {
        let vector = Vector::new((0..32).map(|column| (picture * column as f32).sin()).collect()).unwrap();
        Vec::from_iter((0..20).map(Input::Token).chain([vector.into()]).chain((0..3).map(Input::Token)))
    };
    // Returns how many inputs were reused, and the reply's log-probabilities.
    let reply = |scheduler: &mut Scheduler<_>, id, inputs| {
        finish(scheduler.queue().submit(&model, id, greedy_request(&model, inputs, Some(4)))).unwrap();
        let seen = RefCell::new((usize::MAX, Vec::new()));
        let listener = |_, event: Result<Event>| match event.unwrap() {
            Event::Delta { logprobs: Some(logprobs), .. } => seen.borrow_mut().1.push(logprobs.drawn),
            Event::Finished { stats, .. } => seen.borrow_mut().0 = stats.reused,
            _ => {}
        };
        finish(scheduler.run(&|| 0.0, &listener));
        seen.into_inner()
    };
    let fresh = || Scheduler::new(model.clone(), None, ContextOptions::default()).unwrap();
    let [(_, first), (_, second)] = [1.0, 2.0].map(|picture| reply(&mut fresh(), 0, prompt(picture)));
    assert!(first.len() == 4 && first != second);

    let mut scheduler = fresh();
    assert_eq!(reply(&mut scheduler, 0, prompt(1.0)), (0, first.clone()));
    assert_eq!(reply(&mut scheduler, 1, prompt(2.0)), (20, second));
    assert_eq!(reply(&mut scheduler, 2, prompt(1.0)), (23, first));
}

//! Embedding and generation, in what the package cannot observe or set up.

use crate::support::*;
use serde_json::json;
use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::task::Waker;
use weft::context::ContextOptions;
use weft::tasks::embedding::{EmbedOptions, Reduction, TextBatch, TextBatcher};
use weft::tasks::generation::{Event, PromptRequest, Scheduler};
use weft_chat::Budget;
use weft_core::Input;
use weft_core::error::{Code, Result};

#[test]
fn embeddings_keep_a_small_context_that_carries_nothing_over() {
    let model = model();
    let (mut batcher, reduction) =
        (TextBatcher::new(model.clone()), Reduction::new(&model, EmbedOptions::default()).unwrap());
    let [short, other, long] = [&[5, 9][..], &[7], &[300]].map(|lengths| {
        let mut batch = TextBatch::default();
        for tokens in lengths.iter().map(|&len| Vec::from_iter((0..len).map(|index| index % VOCAB_SIZE))) {
            assert!(batcher.add(&mut batch, (&tokens, 0), reduction).unwrap());
        }
        batch
    });
    let first = finish(batcher.run(&short, &|_, _| {})).unwrap();
    {
        let mut abandoned = pin!(batcher.run(&other, &|_, _| {}));
        for _ in 0..4 {
            assert!(abandoned.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending());
        }
    }
    assert_eq!(finish(batcher.run(&short, &|_, _| {})).unwrap(), first);

    // Each context holds a reference to the model, as do the batcher and this test.
    let contexts = || Rc::strong_count(&model) - 2;
    batcher.rest();
    assert_eq!(contexts(), 1);
    finish(batcher.run(&long, &|_, _| {})).unwrap();
    assert_eq!((finish(batcher.run(&short, &|_, _| {})).unwrap(), contexts()), (first, 1));
    batcher.rest();
    assert_eq!(contexts(), 0);
}

#[test]
fn a_reply_ends_at_the_last_learned_position_even_in_a_larger_context() {
    let mut model = model();
    let parts = Rc::get_mut(&mut model).unwrap();
    Rc::make_mut(&mut parts.plan).positions = Some(12);
    Rc::get_mut(&mut parts.preprocessor).unwrap().model.positions = Some(12);
    let too_long = json!({ "input": { "prompts": [{ "tokens": vec![5; 12] }] }, "reply": {} });
    let too_long: PromptRequest = serde_json::from_value(too_long).unwrap();
    assert_fails(
        too_long.encode(&model.preprocessor, &Budget::default()),
        Code::ContextFull,
        "learned only 12 positions",
    );

    let mut scheduler = Scheduler::new(model.clone(), None, ContextOptions::default()).unwrap();
    finish(scheduler.queue().submit(&model, 1, greedy_request(&model, vec![Input::Token(5); 8], None))).unwrap();
    let endings = RefCell::new(Vec::new());
    let listener = |_, event: Result<Event>| {
        if let Event::Finished { reason, stats, .. } = event.unwrap() {
            endings.borrow_mut().push((json!(reason), stats.generated));
        }
    };
    finish(scheduler.run(&|| 0.0, &listener));
    assert_eq!(endings.into_inner(), [(json!("length"), 4)]);
}

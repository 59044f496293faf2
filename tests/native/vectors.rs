//! What the package cannot reach: plain vectors in the prompts of the scheduler.

use crate::support::*;
use std::cell::RefCell;
use weft::context::ContextOptions;
use weft::tasks::generation::{Event, Scheduler};
use weft_core::error::Result;
use weft_core::{Input, Vector};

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

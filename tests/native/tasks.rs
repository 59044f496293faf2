//! Embedding and generation, in what the package cannot observe or set up.

use crate::support::*;
use serde_json::json;
use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::task::Waker;
use weft::context::ContextOptions;
use weft::sampling::read_chain;
use weft::tasks::Text;
use weft::tasks::embedding::{EmbedOptions, Embedder};
use weft::tasks::generation::{Event, Scheduler};
use weft_core::error::{Code, Result};
use weft_cpu::Cpu;

async fn embed(embedder: &Embedder<Cpu>, lengths: &[u32]) -> Vec<f32> {
    let texts = lengths.iter().map(|&len| Text::Tokens((0..len).map(|index| index % VOCAB_SIZE).collect())).collect();
    embedder.embed(texts, EmbedOptions::default(), ContextOptions::default(), &|_, _| {}).await.unwrap().vectors
}

#[test]
fn embeddings_keep_a_small_context_that_carries_nothing_over() {
    let model = model();
    let embedder = Embedder::new(model.clone());
    // Each context holds a reference to the model, as do the embedder and this test.
    let contexts = || Rc::strong_count(&model) - 2;
    let first = finish(embed(&embedder, &[5, 9]));
    assert_eq!(contexts(), 1);
    {
        let mut abandoned = pin!(embed(&embedder, &[7]));
        for _ in 0..4 {
            assert!(abandoned.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending());
        }
        assert_eq!(contexts(), 1);
        assert_eq!(finish(embed(&embedder, &[5, 9])), first);
        assert_eq!(contexts(), 2);
    }
    assert_eq!(finish(embed(&embedder, &[5, 9])), first);
    assert_eq!(contexts(), 1);
    assert_eq!(finish(embed(&embedder, &[5, 9, 300]))[..first.len()], *first);
    assert_eq!(contexts(), 0);
}

#[test]
fn a_reply_ends_at_the_last_learned_position_even_in_a_larger_context() {
    let mut model = model();
    Rc::make_mut(&mut Rc::get_mut(&mut model).unwrap().plan).positions = Some(12);
    let mut scheduler = Scheduler::new(model.clone(), None, ContextOptions::default()).unwrap();
    let submit = |id, length| {
        let settings = json!({ "n": 1, "reusesPrefixes": true, "speculates": true });
        let input = json!({ "prompts": [{ "tokens": vec![5; length] }] });
        let request = json!({ "input": input, "reply": {}, "stop": [], "settings": settings });
        let greedy = read_chain(r#"[{"type": "greedy"}]"#, &model.grammar_compiler).unwrap();
        scheduler.queue().submit(&model, id, serde_json::from_value(request).unwrap(), &greedy)
    };
    assert_fails(submit(1, 12), Code::ContextFull, "learned only 12 positions");
    submit(2, 8).unwrap();

    let endings = RefCell::new(Vec::new());
    let listener = |_, event: Result<Event>| {
        if let Event::Finished { reason, stats, .. } = event.unwrap() {
            endings.borrow_mut().push((json!(reason), stats.generated));
        }
    };
    finish(scheduler.run(&|| 0.0, &listener));
    assert_eq!(endings.into_inner(), [(json!("length"), 4)]);
}

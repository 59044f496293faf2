//! Saved states. Chance would never get past the checksum, so an input says how to damage a sound state.

use super::models::{decode, load_gguf, open};
use super::{Target, pass_over};
use std::path::Path;
use weft::context::Context;
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_cpu::Cpu;
use xxhash_rust::xxh3::xxh3_64;

/// An input has the model's number, whether to mend the checksum, a change of length in 16 bits, and any number of
/// edits: a word's index in 16 bits, and its new value.
pub fn target(seeds: &Path) -> Target {
    let models = ["llama", "gemma4", "lfm2", "qwen35"].map(|family| {
        let model = load_gguf(&std::fs::read(seeds.join("gguf").join(family)).unwrap()).unwrap();
        let mut context = open(model.clone()).unwrap();
        decode(&mut context, 3).unwrap();
        (model, save(&mut context))
    });
    Box::new(move |input| {
        let (&[model, mends, low, high], edits) = input.split_first_chunk().ok_or_else(|| pass_over("too short"))?;
        let (model, sound) = &models[usize::from(model) % models.len()];
        let mut state = sound.clone();
        for [low, high, word @ ..] in edits.as_chunks::<6>().0 {
            let words = state.as_chunks_mut::<4>().0;
            words[usize::from(u16::from_le_bytes([*low, *high])) % words.len()] = *word;
        }
        state.resize(state.len().saturating_add_signed(i16::from_le_bytes([low, high]).into()), 0);
        if let Some((body, checksum)) = state.split_last_chunk_mut().filter(|_| mends > 0) {
            *checksum = xxh3_64(body).to_le_bytes();
        }

        let mut context = open(model.clone())?;
        restore(&mut context, sound).unwrap();
        let outcome = restore(&mut context, &state);
        // A state of an older version is saved in the current one, and perhaps with other numbers.
        let is_current = state.get(4..8) == sound.get(4..8);
        let expected = if outcome.is_ok() { is_current.then_some(&state) } else { Some(sound) };
        assert!(expected.is_none_or(|expected| save(&mut context) == *expected), "{outcome:?}");
        outcome.and_then(|()| decode(&mut context, 1))
    })
}

fn save(context: &mut Context<Cpu>) -> Vec<u8> {
    let mut state = Vec::new();
    finish(context.save(0, &mut state)).unwrap();
    state
}

fn restore(Context { model, kv_cache, session, .. }: &mut Context<Cpu>, state: &[u8]) -> Result<()> {
    finish(kv_cache.restore(model, session, 0, state))
}

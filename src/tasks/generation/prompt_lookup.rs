//! Prompt lookup, which is speculative decoding without a draft model. Where the last few tokens have occurred before,
//! the tokens that followed them then are the draft.
//!
//! Each new token shows whether a guess would have been right, even if none was drafted. So acceptance rates are learnt
//! for free, and nothing is drafted until they are high enough to save time.

use super::cost_model::DraftCost;
use weft_core::Input;

pub const MAX_DRAFT: usize = 15;
/// All matches of at least this length have one acceptance rate.
const LONG_MATCH: usize = 16;
/// The assumed chance that a match predicts the next token, for each [`bucket`], until the reply shows otherwise.
const INITIAL_ACCEPTANCE: [f64; 6] = [0.15, 0.3, 0.45, 0.6, 0.75, 0.9];
/// The weight of the latest token in the moving average of an acceptance rate.
const LEARNING_RATE: f64 = 0.1;
/// The rates are only estimates, so a draft must promise at least this speed-up.
const MIN_SPEEDUP: f64 = 1.05;

/// Groups the lengths of matches: 1, 2, 3, 4 to 7, 8 to 15, and longer.
fn bucket(length: usize) -> usize {
    if length < 4 { length - 1 } else { length.min(LONG_MATCH).ilog2() as usize + 1 }
}

/// An earlier occurrence of the text's last `length` inputs. It was followed by the input at index `next`.
#[derive(Clone, Copy)]
struct Match {
    next: usize,
    length: usize,
}

pub struct PromptLookup {
    current: Option<Match>,
    acceptance: [f64; INITIAL_ACCEPTANCE.len()],
}

impl Default for PromptLookup {
    fn default() -> Self {
        Self { current: None, acceptance: INITIAL_ACCEPTANCE }
    }
}

impl PromptLookup {
    /// Updates the acceptance rates and the match. Call it after each new token, which is the last of `inputs`.
    pub fn observe(&mut self, inputs: &[Input]) {
        let extended = self.current.and_then(|Match { next, length }| {
            let (is_right, acceptance) = (inputs.get(next) == inputs.last(), &mut self.acceptance[bucket(length)]);
            *acceptance += LEARNING_RATE * (f64::from(is_right) - *acceptance);
            is_right.then_some(Match { next: next + 1, length: length + 1 })
        });
        self.current = extended.or_else(|| longest_match(inputs));
    }

    /// Appends up to `most` guesses to `draft`: as many as give the most expected tokens per unit of time. Returns the
    /// speed-up that it expects.
    pub fn draft(&self, inputs: &[Input], most: usize, cost: DraftCost, draft: &mut Vec<u32>) -> f64 {
        let Some(Match { next, length }) = self.current else { return 1.0 };
        let (mut all_right, mut expected, mut time, mut best) = (1.0, 1.0, 1.0, (MIN_SPEEDUP, 0));
        for count in 1..=most.min(MAX_DRAFT) {
            let acceptance = self.acceptance[bucket(length + count - 1)];
            time += cost.of_guess(count, all_right, acceptance);
            all_right *= acceptance;
            expected += all_right;
            let speedup = expected / time;
            best = if speedup > best.0 { (speedup, count) } else { best };
        }
        // A match that runs into the end of the text is a loop. A model cannot draw a vector, so the draft ends at one.
        draft.extend(inputs[next..].iter().cycle().take(best.1).map_while(Input::token));
        if draft.is_empty() { 1.0 } else { best.0 }
    }
}

/// Finds the longest earlier occurrence of the end of `inputs`. Of several, it takes the latest.
fn longest_match(inputs: &[Input]) -> Option<Match> {
    let mut best = Match { next: 0, length: 0 };
    for next in (1..inputs.len()).rev() {
        let pairs = inputs[..next].iter().rev().zip(inputs.iter().rev());
        let length = pairs.take(LONG_MATCH).take_while(|(a, b)| a == b).count();
        if length > best.length {
            best = Match { next, length };
        }
    }
    (best.length > 0).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that `reply` takes after `prompt`, over its time without speculation.
    fn relative_time(prompt: &[u32], reply: &[u32], per_token: f64) -> f64 {
        let (mut lookup, mut tokens, mut time) =
            (PromptLookup::default(), Vec::from_iter(prompt.iter().map(|&token| Input::Token(token))), 0.0);
        while let rest @ [_, ..] = &reply[tokens.len() - prompt.len()..] {
            let mut draft = Vec::new();
            lookup.draft(&tokens, rest.len() - 1, DraftCost { per_token, repeats_on_miss: false }, &mut draft);
            time += 1.0 + per_token * draft.len() as f64;
            for &token in &rest[..=draft.iter().zip(rest).take_while(|(a, b)| a == b).count()] {
                tokens.push(token.into());
                lookup.observe(&tokens);
            }
        }
        time / reply.len() as f64
    }

    fn noise(seed: u64, vocab_size: u32) -> Vec<u32> {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..400).map(|_| rng.u32(..vocab_size)).collect()
    }

    #[test]
    fn copying_gains() {
        let text = noise(1, 1000);
        assert!(relative_time(&text, &text, 0.35) < 0.5);
        assert!(relative_time(&[1, 2, 3], &[1, 2, 3].repeat(100), 0.35) < 0.5);
    }

    #[test]
    fn a_match_goes_through_equal_vectors_only_and_its_draft_ends_at_a_vector() {
        let vector = |number| Input::from(weft_core::Vector::new([number; 8].into()).unwrap());
        let run = |picture: f32, follower: &[Input]| {
            [&[vector(picture)][..], &Vec::from_iter((0..12).map(Input::Token)), follower].concat()
        };
        let draft_after = |picture| {
            let texts = [run(1.0, &[20.into(), vector(3.0), 21.into()]), run(2.0, &[30.into()]), run(picture, &[])];
            let (inputs, mut lookup, mut draft) = (texts.concat(), PromptLookup::default(), Vec::new());
            lookup.observe(&inputs);
            lookup.draft(&inputs, 3, DraftCost { per_token: 0.0, repeats_on_miss: false }, &mut draft);
            draft
        };
        // Where no vector is the same, the latest of the matches is taken.
        assert_eq!([draft_after(1.0), draft_after(2.0), draft_after(4.0)], [[20], [30], [30]]);
    }

    #[test]
    fn matches_that_mean_nothing_cost_little() {
        for vocab_size in [2, 4, 16, 1000] {
            for per_token in [0.1, 0.35, 0.7] {
                let time = relative_time(&noise(1, vocab_size), &noise(2, vocab_size), per_token);
                assert!(time < 1.03, "{time} with {vocab_size} tokens that cost {per_token}");
            }
        }
    }
}

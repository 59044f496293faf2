//! Decides, for one reply, how much a draft model may do. No guess is sure to pay, so the draft lives on an account: it is
//! credited with the time that it saves and with a small allowance, and charged for the time that it takes. While it is
//! overdrawn it rests. So a reply is never much slower than without it.
//!
//! Time is counted in *tokens*: the time that a token takes without a draft.

use super::cost_model::DraftCost;
use std::ops::Range;
use weft_core::Input;

/// The share of the model's own time that the draft may lose.
const ALLOWANCE: f64 = 0.02;
/// A reply starts with so much credit, and may overdraw by as much. That outlasts a few wrong guesses in a row.
const GRANT: f64 = 0.6;
/// Savings beyond this are not kept, so that a draft soon stops where the text turns hard.
const MAX_SAVINGS: f64 = 4.0;
/// A draft that cannot afford to read all of the text reads only its end, within these bounds.
const MIN_WINDOW: usize = 16;
const MAX_WINDOW: usize = 512;
/// A draft may overdraw to read so many tokens, since otherwise it would fall further behind.
const KEEPING_UP: usize = 8;
/// The leads over the runner-up, in nats, at which a guess goes from one *level* of confidence to the next.
const LEVELS: [f64; 5] = [0.3, 0.7, 1.3, 2.2, 3.5];
/// Until the reply shows otherwise: the chance that a guess of each level is right, and each level's share of all guesses.
/// They are about those of SmolLM2-135M guessing for the 1.7B in greedy chat.
const INITIAL_ACCEPTANCE: PerLevel = [0.35, 0.45, 0.55, 0.72, 0.88, 0.97];
const INITIAL_FREQUENCY: PerLevel = [0.13, 0.16, 0.15, 0.15, 0.13, 0.28];
/// The weight of the latest sample in each moving average.
const LEARNING_RATE: f64 = 0.05;

type PerLevel = [f64; LEVELS.len() + 1];

pub struct DraftAccount {
    credit: f64,
    acceptance: PerLevel,
    frequency: PerLevel,
    /// Moving averages of the tokens that a step with guesses gives, and of its time.
    tokens: f64,
    time: f64,
    /// The guesses of this step, with their levels. The last may be too unlikely to be checked, but still teaches.
    guesses: Vec<(u32, usize)>,
    /// The chance that all of them are right.
    all_right: f64,
    /// The time that the draft has taken to make them.
    spent: f64,
}

impl Default for DraftAccount {
    fn default() -> Self {
        let (acceptance, frequency) = (INITIAL_ACCEPTANCE, INITIAL_FREQUENCY);
        Self {
            credit: GRANT,
            acceptance,
            frequency,
            tokens: 1.25,
            time: 1.0,
            guesses: Vec::new(),
            all_right: 1.0,
            spent: 0.0,
        }
    }
}

/// What becomes of a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Checking it would probably cost more than it saves.
    Drop,
    Last,
    GoOn,
}

fn learn(average: &mut f64, sample: f64) {
    *average += LEARNING_RATE * (sample - *average);
}

/// What a guess is expected to gain, given what checking one of each level gains. Only those that gain are checked.
fn expected_gain(gains: PerLevel, frequency: PerLevel) -> f64 {
    gains.iter().zip(frequency).map(|(gain, frequency)| gain.max(0.0) * frequency).sum()
}

/// Whether even a good draft, which is so large against the model, could pay. Where arithmetic is the limit and not the
/// memory, checking a guess takes nearly as long as a token of its own.
pub fn could_pay(relative_size: f64, cost: DraftCost) -> bool {
    let gains = INITIAL_ACCEPTANCE.map(|acceptance| acceptance - cost.of_guess(1, 1.0, acceptance));
    expected_gain(gains, INITIAL_FREQUENCY) > relative_size * (1.0 + cost.per_token)
}

impl DraftAccount {
    pub fn is_solvent(&self) -> bool {
        self.credit > -GRANT
    }

    /// How many times as fast as without them the reply runs in steps with guesses.
    pub fn speedup(&self) -> f64 {
        (self.tokens / self.time).max(1.0)
    }

    /// Credits the allowance on so much of the model's own time.
    pub fn allow(&mut self, time: f64) {
        self.credit += ALLOWANCE * time;
    }

    pub fn charge(&mut self, time: f64) {
        self.credit -= time;
    }

    /// Where the draft should start to read a text of `len` tokens, of which it holds `held`, if each takes `token_cost`.
    /// Anywhere but at `held.end` it starts afresh. `None` if it has to wait.
    pub fn reading_start(&self, held: Range<usize>, len: usize, token_cost: f64) -> Option<usize> {
        let affordable = |overdraft: f64| ((self.credit + overdraft) / token_cost) as usize;
        let window = affordable(0.0).min(MAX_WINDOW);
        // The more of the text it sees, the better it guesses. But reading it again pays only if it has missed much.
        let seen = len - held.start;
        if 2 * held.start > seen && window >= len.min(2 * seen) {
            Some(len.saturating_sub(window))
        } else if len - held.end <= window.max(affordable(GRANT).min(KEEPING_UP)) {
            Some(held.end)
        } else {
            (window >= MIN_WINDOW).then(|| len - window)
        }
    }

    /// Forgets the guesses of a step that did not come about.
    pub fn begin_step(&mut self) {
        self.guesses.clear();
        (self.all_right, self.spent) = (1.0, 0.0);
    }

    /// Weighs the next guess, which took `time` to make.
    pub fn weigh(&mut self, token: u32, lead: f64, time: f64, cost: DraftCost) -> Verdict {
        let level = LEVELS.partition_point(|&start| start <= lead);
        (0..).zip(&mut self.frequency).for_each(|(its, frequency)| learn(frequency, f64::from(its == level)));
        self.guesses.push((token, level));
        (self.credit, self.spent) = (self.credit - time, self.spent + time);

        let speedup = self.speedup();
        let gain = |count, all_right: f64, acceptance: f64| {
            all_right * acceptance / speedup - cost.of_guess(count, all_right, acceptance)
        };
        if gain(self.guesses.len(), self.all_right, self.acceptance[level]) <= 0.0 {
            return Verdict::Drop;
        }
        self.all_right *= self.acceptance[level];
        let gains = self.acceptance.map(|acceptance| gain(self.guesses.len() + 1, self.all_right, acceptance));
        if expected_gain(gains, self.frequency) > time { Verdict::GoOn } else { Verdict::Last }
    }

    /// Learns from the tokens that a step has given. If it checked `drafted` of the guesses, what that saved is credited.
    pub fn settle(&mut self, tokens: &[Input], drafted: usize, cost: DraftCost) {
        for (&(guess, level), token) in self.guesses.iter().zip(tokens) {
            learn(&mut self.acceptance[level], f64::from(token.token() == Some(guess)));
            if token.token() != Some(guess) {
                break;
            }
        }
        if !self.guesses.is_empty() {
            let given = tokens.len().min(drafted + 1);
            let repeated = if cost.repeats_on_miss && given <= drafted { given } else { 0 };
            let time = 1.0 + cost.per_token * (drafted + repeated) as f64;
            self.credit = (self.credit + given as f64 - time).min(self.credit.max(MAX_SAVINGS));
            learn(&mut self.tokens, given as f64);
            learn(&mut self.time, time + self.spent);
        }
        self.begin_step();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The speed of a prompt of 60 tokens and a reply of 200, over that without a draft. The draft is so `large` against the
    /// model. Its guesses are right `honesty` times as often as a good draft's.
    fn speed(per_token: f64, large: f64, honesty: f64, repeats_on_miss: bool, seed: u64) -> f64 {
        let (mut rng, cost) = (fastrand::Rng::with_seed(seed), DraftCost { per_token, repeats_on_miss });
        let (mut account, mut held, mut len, mut time) = (DraftAccount::default(), 0..0, 60, 60.0 * per_token);
        account.allow(time);
        while len < 260 {
            let (mut tokens, mut drafted, mut all_right) = (Vec::new(), 0, true);
            account.allow(1.0);
            if let Some(start) = account.reading_start(held.clone(), len, large * per_token) {
                let mut spent = large * (1.0 + per_token * (len - start - 1) as f64);
                held = (if start == held.end { held.start } else { start })..len;
                let mut verdict = Verdict::GoOn;
                while verdict == Verdict::GoOn {
                    let lead = -2.5 * rng.f64().ln();
                    verdict = account.weigh(0, lead, spent, cost);
                    (time, spent, drafted) = (time + spent, large, drafted + usize::from(verdict != Verdict::Drop));
                    if all_right {
                        all_right = rng.f64() < honesty * (1.0 - 0.75 * (-lead / 2.0).exp());
                        tokens.push(Input::Token((!all_right).into()));
                    }
                }
            }
            if all_right && tokens.len() == drafted {
                tokens.push(Input::Token(1));
            }
            account.settle(&tokens, drafted, cost);
            let repeated = if repeats_on_miss && tokens.len() <= drafted { tokens.len() } else { 0 };
            (len, time) = (len + tokens.len(), time + 1.0 + per_token * (drafted + repeated) as f64);
        }
        (60.0 * per_token + (len - 60) as f64) / time
    }

    #[test]
    fn a_good_draft_gains() {
        let speeds = Vec::from_iter((0..20).map(|seed| speed(0.2, 0.07, 1.0, false, seed)));
        assert!(speeds.iter().sum::<f64>() > 20.0 * 1.3, "{speeds:?}");
    }

    #[test]
    fn a_draft_is_not_tried_where_guesses_are_dear_to_check_or_to_make() {
        let could_pay = |size, per_token| could_pay(size, DraftCost { per_token, repeats_on_miss: false });
        assert_eq!([could_pay(0.07, 0.4), could_pay(0.07, 0.8), could_pay(0.6, 0.2)], [true, false, false]);
    }

    #[test]
    fn no_draft_loses_a_twentieth_however_slow_or_wrong_it_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        for seed in 0..2000 {
            let (per_token, large, honesty) = (0.05 + 0.75 * rng.f64(), 0.02 + rng.f64().powi(2), rng.f64().powi(2));
            let speed = speed(per_token, large, honesty, rng.bool(), seed);
            assert!(speed > 0.95, "{speed} at a cost of {per_token}, a size of {large} and an honesty of {honesty}");
        }
    }
}

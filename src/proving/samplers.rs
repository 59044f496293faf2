//! Reductions that between them take every op of a device's samplers, and what the CPU's samplers make of the same.

use fastrand::Rng;
use weft_core::sampling::SamplerOp::*;
use weft_core::sampling::{Reductions, SamplerOp};
use weft_cpu::sampling::distribution::{likeliest, log_sum_exp};
use weft_cpu::sampling::{Candidate, Candidates, noise};

/// So many tokens stand out from the rest, far enough apart that a last digit is most unlikely to decide a cut.
const PEAKS: usize = 64;
const TOP_K: usize = 40;
const PENALTIES: [f32; 3] = [1.3, 0.25, 0.5];
/// The first filter of a chain runs on slices of the row too, so each kind of filter comes first once.
const CHAINS: [&[SamplerOp]; 9] = [
    &[TopK],
    &[Mask, TopK],
    &[Bias, Penalties, TopK, Temperature],
    &[Temperature, TopP, TopK],
    &[TopK, TopP, Within],
    &[Draw],
    &[Temperature, Draw],
    &[Mask, TopP, Draw],
    &[Within],
];
/// Noise that is wrong changes only some draws, so this many follow the last chain.
const DRAWS: usize = 64;
const TOLERANCE: f32 = 1e-4;

pub struct SamplerTrial {
    /// The second row has a logit that is not a number.
    pub rows: [Vec<f32>; 2],
    /// The first is greedy, and asks for a target too. Then come the chains, the draws, and one on the second row.
    pub reductions: Reductions,
    /// The survivors of each chain.
    expected: Vec<Vec<Candidate>>,
}

impl SamplerTrial {
    pub fn new(vocab_size: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut row = Vec::from_iter((0..vocab_size).map(|_| -16.0 - 4.0 * rng.f32()));
        let peaks = Vec::from_iter((0..PEAKS).map(|peak| ((peak + 1) * (vocab_size - 1) / PEAKS) as u32));
        peaks.iter().for_each(|&peak| row[peak as usize] = 4.0 * rng.f32() - 1.0);
        let mut damaged = row.clone();
        damaged[vocab_size / 3] = f32::NAN;

        let mut trial = Self { rows: [row, damaged], reductions: Reductions::default(), expected: Vec::new() };
        trial.add_greedy(0);
        let mut buffer = vec![Candidate::new(0, 0.0); vocab_size];
        for chain in CHAINS {
            let mut candidates = Candidates::fill(&mut buffer, &trial.rows[0]);
            trial.reductions.open(0, false, []);
            chain.iter().for_each(|&op| trial.add_op(op, &peaks, rng.u64(..), &mut candidates));
            trial.reductions.close(PEAKS);
            trial.expected.push(candidates.0.into());
        }
        for _ in 0..DRAWS {
            let mut left = trial.expected[CHAINS.len() - 1].clone();
            let mut candidates = Candidates(&mut left);
            trial.reductions.open(0, false, []);
            [Within, Draw].into_iter().for_each(|op| trial.add_op(op, &peaks, rng.u64(..), &mut candidates));
            trial.reductions.close(1);
            trial.expected.push(candidates.0.into());
        }
        trial.add_greedy(1);
        trial
    }

    fn add_greedy(&mut self, row: u32) {
        self.reductions.open(row, true, [self.rows[0].len() as u32 / 2]);
        self.reductions.push(TopK, [1]);
        self.reductions.close(1);
    }

    /// Adds an op to the open reduction, and does the same to the candidates.
    fn add_op(&mut self, op: SamplerOp, peaks: &[u32], key: u64, candidates: &mut Candidates<'_>) {
        let mut operands = Vec::new();
        let mut change = |change: &dyn Fn(u32, f32) -> f32| {
            candidates.0.iter_mut().for_each(|one| one.logit = change(one.token, one.logit));
            candidates.retain(|one| one.logit.is_finite());
        };
        match op {
            Bias => {
                let mut biases = vec![(peaks[3], f32::NEG_INFINITY), (peaks[30], 2.5), (peaks[PEAKS - 1], 1.5)];
                biases.dedup_by_key(|&mut (token, _)| token);
                change(&|token, logit| logit + biases.iter().find(|one| one.0 == token).map_or(0.0, |one| one.1));
                operands.extend(biases.iter().flat_map(|&(token, bias)| [token, bias.to_bits()]));
            }
            Penalties => {
                // The likeliest token counts once more, as the result of the first reduction.
                let seen = || peaks.iter().step_by(2).chain(peaks.iter().step_by(6)).copied();
                let [repeat, frequency, presence] = PENALTIES;
                let all = Vec::from_iter(seen().chain([likeliest(&self.rows[0])]));
                change(&|token, logit| match all.iter().filter(|&&other| other == token).count() {
                    0 => logit,
                    count => {
                        (if logit > 0.0 { logit / repeat } else { logit * repeat })
                            - (count as f32 * frequency + presence)
                    }
                });
                return self.reductions.push_penalties(PENALTIES, &[self.reductions.all[0].token_word()], seen());
            }
            Mask => {
                operands.resize(self.rows[0].len().div_ceil(32), 0xb6db_6db5);
                change(&|token, logit| if operands[0] >> (token % 32) & 1 == 1 { logit } else { f32::NEG_INFINITY });
            }
            Temperature => {
                operands.push(0.7f32.to_bits());
                change(&|_, logit| logit / 0.7);
            }
            TopK => {
                operands.push(TOP_K as u32);
                candidates.top_k(TOP_K);
            }
            TopP => {
                operands.push(0.75f32.to_bits());
                candidates.top_p(0.75, 1);
            }
            Within => {
                operands.push(16f32.ln().to_bits());
                candidates.min_p(1.0 / 16.0, 1);
            }
            Draw => {
                operands.extend([key as u32, (key >> 32) as u32]);
                let token = noise::draw(candidates, key);
                candidates.retain(|one| one.token == token);
            }
        }
        self.reductions.push(op, operands);
    }

    pub fn accepts(&self, results: &[u32]) -> bool {
        let (row, all) = (&self.rows[0], &self.reductions.all);
        let is_near = |actual: f32, expected: f32| (actual - expected).abs() <= TOLERANCE;
        let leaves = |index: usize, expected: &[Candidate]| {
            all[index].survivor_count(results) == expected.len() && {
                let reduced = all[index].read(results);
                let is_left = |one: &Candidate| {
                    let found = reduced.survivors.iter().find(|survivor| survivor.token == one.token);
                    found.is_some_and(|found| {
                        is_near(found.logit, one.logit) && found.raw_logit == row[one.token as usize]
                    })
                };
                reduced.summary.is_finite() && expected.iter().all(is_left)
            }
        };
        let (best, last) = (likeliest(row), all[all.len() - 1]);
        leaves(0, &[Candidate::new(best, row[best as usize])])
            && is_near(all[0].read(results).summary.log_sum_exp() as f32, log_sum_exp(row) as f32)
            && all[0].read(results).target_logits == [row[row.len() / 2]]
            && (1..).zip(&self.expected).all(|(index, expected)| leaves(index, expected))
            && last.survivor_count(results) <= 1
            && !last.read(results).summary.is_finite()
    }
}

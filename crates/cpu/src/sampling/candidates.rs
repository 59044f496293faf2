//! The tokens that a chain still considers, and the filters that thin them out. None of these sorts.

use bytemuck::{Pod, Zeroable};
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub token: u32,
    pub logit: f32,
    /// It is only valid after [`Candidates::normalise`].
    pub probability: f32,
}

impl Candidate {
    #[inline]
    pub fn new(token: u32, logit: f32) -> Self {
        // Adding zero turns -0 into 0, which would otherwise rank apart.
        Self { token, logit: logit + 0.0, probability: 0.0 }
    }
}

/// Ties go to the lower token, so that no result depends on the order in which candidates lie.
fn likelier_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.logit.total_cmp(&a.logit).then(a.token.cmp(&b.token))
}

/// The tokens that remain, in no particular order.
pub struct Candidates<'a>(pub &'a mut [Candidate]);

impl<'a> Candidates<'a> {
    pub fn fill(buffer: &'a mut [Candidate], row: &[f32]) -> Self {
        for ((token, candidate), &logit) in (0..).zip(buffer.iter_mut()).zip(row) {
            *candidate = Candidate::new(token, logit);
        }
        Self(buffer)
    }

    pub fn into_sorted(self) -> &'a mut [Candidate] {
        self.0.sort_unstable_by(likelier_first);
        self.0
    }

    /// Sorts the likeliest first, and subtracts `offset` from each logit.
    pub fn into_logprobs(self, offset: f64) -> &'a [Candidate] {
        let sorted = self.into_sorted();
        sorted.iter_mut().for_each(|candidate| candidate.logit = (f64::from(candidate.logit) - offset) as f32);
        sorted
    }

    pub fn best(&self) -> Option<Candidate> {
        self.0.iter().copied().min_by(likelier_first)
    }

    pub fn highest_logit(&self) -> f32 {
        self.0.iter().fold(f32::MIN, |highest, c| if c.logit > highest { c.logit } else { highest })
    }

    /// Sets the probabilities to the softmax of the logits.
    pub fn normalise(&mut self) {
        let (highest, mut sum) = (self.highest_logit(), 0.0);
        for candidate in self.0.iter_mut() {
            candidate.probability = (candidate.logit - highest).exp();
            sum += f64::from(candidate.probability);
        }
        self.0.iter_mut().for_each(|c| c.probability = (f64::from(c.probability) / sum) as f32);
    }

    pub fn retain(&mut self, keep: impl Fn(&Candidate) -> bool) {
        let Some(first_gap) = self.0.iter().position(|candidate| !keep(candidate)) else { return };
        let mut len = first_gap;
        for index in first_gap..self.0.len() {
            self.0[len] = self.0[index];
            len += usize::from(keep(&self.0[len]));
        }
        self.truncate(len);
    }

    fn truncate(&mut self, len: usize) {
        self.0 = &mut std::mem::take(&mut self.0)[..len];
    }

    /// Keeps the `k` likeliest. Contenders gather at the front, and each time they are cut back to `k`, the lowest
    /// logit among them becomes the bar. So few tokens ever pass it.
    pub fn top_k(&mut self, k: usize) {
        if k == 0 || k >= self.0.len() {
            return;
        }
        let (mut len, mut bar) = (0, f32::NEG_INFINITY);
        for index in 0..self.0.len() {
            if self.0[index].logit < bar {
                continue;
            }
            self.0[len] = self.0[index];
            len += 1;
            if len == 2 * k + 32 {
                bar = self.0[..len].select_nth_unstable_by(k - 1, likelier_first).1.logit;
                len = k;
            }
        }
        self.0[..len].select_nth_unstable_by(k - 1, likelier_first);
        self.truncate(k);
    }

    /// This and the other filters with a `min_keep` leave at least so many tokens, if there are that many.
    pub fn top_p(&mut self, p: f64, min_keep: usize) {
        self.normalise();
        // The tokens below this probability together hold less than the `1 - p` that is dropped anyway.
        let negligible = ((1.0 - p) / (2 * self.0.len()) as f64) as f32;
        self.retain(|candidate| candidate.probability >= negligible || min_keep > 1);
        self.keep_until(likelier_first, |mass| mass >= p, min_keep);
    }

    pub fn typical(&mut self, p: f64, min_keep: usize) {
        self.normalise();
        // A token's surprise exceeds the entropy by as much as its logit falls short of the mean logit.
        let mean = self.0.iter().map(|c| f64::from(c.probability) * f64::from(c.logit)).sum::<f64>() as f32;
        let distance = |candidate: &Candidate| (candidate.logit - mean).abs();
        self.keep_until(
            |a, b| distance(a).total_cmp(&distance(b)).then(a.token.cmp(&b.token)),
            |mass| mass > p,
            min_keep,
        );
    }

    /// Keeps the shortest prefix, in `order`, whose probability mass is `enough`. It bisects, and so only has to
    /// partition the half in doubt.
    fn keep_until(
        &mut self,
        order: impl Fn(&Candidate, &Candidate) -> Ordering + Copy,
        enough: impl Fn(f64) -> bool,
        min_keep: usize,
    ) {
        let (mut too_few, mut sufficient, mut mass) = (0, self.0.len(), 0.0);
        while sufficient - too_few > 1 {
            let half = (sufficient - too_few) / 2;
            let (front, ..) = self.0[too_few..sufficient].select_nth_unstable_by(half, order);
            let with_front = mass + front.iter().map(|c| f64::from(c.probability)).sum::<f64>();
            match enough(with_front) && too_few + half >= min_keep {
                true => sufficient = too_few + half,
                false => (too_few, mass) = (too_few + half, with_front),
            }
        }
        self.truncate(sufficient);
    }

    pub fn min_p(&mut self, p: f64, min_keep: usize) {
        let bar = self.bar(-p.ln());
        match min_keep > 1 && self.0.iter().filter(|candidate| candidate.logit >= bar).count() < min_keep {
            true => self.top_k(min_keep),
            false => self.retain(|candidate| candidate.logit >= bar),
        }
    }

    pub fn top_n_sigma(&mut self, n: f64) {
        let (logits, count) = (self.0.iter().map(|c| f64::from(c.logit)), self.0.len() as f64);
        let mean = logits.clone().sum::<f64>() / count;
        let bar = self.bar(n * (logits.map(|logit| (logit - mean).powi(2)).sum::<f64>() / count).sqrt());
        self.retain(|candidate| candidate.logit >= bar);
    }

    /// The logit that lies so far below the highest.
    fn bar(&self, distance: f64) -> f32 {
        (f64::from(self.highest_logit()) - distance) as f32
    }

    /// XTC: drops all tokens whose probability reaches `threshold`, except the least likely of them. It does nothing if that
    /// would leave too few.
    pub fn exclude_top_choices(&mut self, threshold: f32, min_keep: usize) {
        self.normalise();
        let top = self.0.iter().copied().filter(|c| c.probability >= threshold);
        let left = self.0.len() + 1 - top.clone().count();
        if let Some(last) = top.max_by(likelier_first).filter(|_| left >= min_keep) {
            self.retain(|candidate| likelier_first(candidate, &last).is_ge());
        }
    }

    /// The entropy as a share of the most that so many tokens can have, from 0 to 1.
    pub fn relative_entropy(&mut self) -> f32 {
        self.normalise();
        let possible = self.0.iter().filter(|c| c.probability > 0.0);
        let entropy: f64 = possible.map(|c| f64::from(-c.probability * c.probability.ln())).sum();
        entropy as f32 / (self.0.len().max(2) as f32).ln()
    }
}

//! One entry's logits, wherever they were computed.

use super::shortlist::Cut;
use weft_core::sampling::{Reduced, Reduction, Survivor};
use weft_cpu::sampling::distribution::{is_finite, log_sum_exp};

/// A whole row of logits, or the results of the reductions that a device ran on it. Either gives the same answers, as
/// long as they are asked for in the order in which the reductions were written.
pub struct Row<'a> {
    source: Source<'a>,
    log_sum_exp: Option<f64>,
}

enum Source<'a> {
    Whole(&'a [f32]),
    /// A row that is only good for the shortlist which the sampler holds.
    Shortlisted(&'a [f32], Cut),
    Reduced {
        /// The row's reductions that are still to be read, each with the number of stages of its chain that it ran.
        left: std::iter::Zip<std::slice::Iter<'a, Reduction>, std::slice::Iter<'a, usize>>,
        results: &'a [u32],
        /// The first reduction's result. If the entry has targets or top tokens, they are here.
        first: Reduced<'a>,
    },
}

/// The tokens that a filter or a chain starts from.
#[derive(Clone, Copy)]
pub(super) enum Tokens<'a> {
    All(&'a [f32]),
    Survivors(&'a [Survivor]),
}

impl<'a> Row<'a> {
    pub fn whole(logits: &'a [f32]) -> Self {
        Self { source: Source::Whole(logits), log_sum_exp: None }
    }

    pub fn shortlisted(logits: &'a [f32], cut: Cut) -> Self {
        Self { source: Source::Shortlisted(logits, cut), log_sum_exp: None }
    }

    pub(super) fn cut(&self) -> Option<Cut> {
        if let Source::Shortlisted(_, cut) = self.source { Some(cut) } else { None }
    }

    pub(super) fn reduced(reductions: &'a [Reduction], stages_done: &'a [usize], results: &'a [u32]) -> Self {
        let (first, mut left) = (reductions[0].read(results), reductions.iter().zip(stages_done));
        let log_sum_exp = (reductions[0].wants_log_sum_exp != 0).then(|| first.summary.log_sum_exp());
        if log_sum_exp.is_some() {
            left.next();
        }
        Self { source: Source::Reduced { left, results, first }, log_sum_exp }
    }

    /// `None` if the row has stayed on the device, or only a shortlist of it was computed.
    pub fn logits(&self) -> Option<&'a [f32]> {
        if let Source::Whole(logits) = self.source { Some(logits) } else { None }
    }

    pub fn is_finite(&self) -> bool {
        match &self.source {
            Source::Whole(logits) | Source::Shortlisted(logits, _) => is_finite(logits),
            Source::Reduced { first, .. } => first.summary.is_finite(),
        }
    }

    /// What to subtract from a logit for its log-probability. It is computed once, and only if it is needed.
    pub(super) fn log_sum_exp(&mut self) -> f64 {
        let logits = self.logits();
        *self.log_sum_exp.get_or_insert_with(|| log_sum_exp(logits.expect("the device was asked for it")))
    }

    pub fn logprob(&mut self, logit: f32) -> f32 {
        (f64::from(logit) - self.log_sum_exp()) as f32
    }

    /// The logit of the entry's next target, which is `token`.
    pub fn next_target(&mut self, token: u32) -> f32 {
        match &mut self.source {
            Source::Whole(logits) => logits[token as usize],
            Source::Shortlisted(..) => unreachable!("targets take the whole row"),
            Source::Reduced { first, .. } => *first.target_logits.split_off_first().expect("the device got the target"),
        }
    }

    /// Tokens among which are all the top tokens that the entry asked for.
    pub(super) fn likeliest(&self) -> Tokens<'a> {
        match &self.source {
            Source::Whole(logits) => Tokens::All(logits),
            Source::Shortlisted(..) => unreachable!("top tokens take the whole row"),
            Source::Reduced { first, .. } => Tokens::Survivors(first.survivors),
        }
    }

    /// For the entry's next chain: the tokens that are left, and how many of its stages have been run on them.
    pub(super) fn next_chain(&mut self) -> (Tokens<'a>, usize) {
        match &mut self.source {
            Source::Whole(logits) | Source::Shortlisted(logits, _) => (Tokens::All(logits), 0),
            Source::Reduced { left, results, .. } => {
                let (reduction, &stages_done) = left.next().expect("the device got the chain");
                (Tokens::Survivors(reduction.read(results).survivors), stages_done)
            }
        }
    }
}

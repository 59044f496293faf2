//! What a back end is told of samplers, so that it can do less than deliver a whole row of logits.
//!
//! With a shortlist, the CPU computes only part of the row. With reductions, a device makes a few tokens of it, and only
//! those have to be fetched. The engine writes them in `src/sampling/offload.rs`, and `crates/webgpu/src/reducer.rs` runs them.

use bytemuck::{Pod, Zeroable, cast_slice};

/// The tokens of a row that a sampler chain may still choose: the `count` highest of those that are `ranked`, and all that
/// are `listed`. Each set has a bit for each token, and no token is in both.
pub struct Shortlist<'a> {
    pub count: usize,
    pub ranked: &'a [u32],
    pub listed: &'a [u32],
}

impl Shortlist<'_> {
    pub const MAX_COUNT: usize = 256;
}

/// One sampler, as a device runs it. Each comment gives its operands. The shaders use the same numbers for the kinds.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum SamplerOp {
    /// Pairs of a token and what to add to its logit, by ascending token. -∞ bans the token.
    Bias,
    /// The penalties for repeats, frequency and presence. Then the number of tokens that were not yet read back, and the
    /// word of the results that holds each. Then pairs of any other token and how often it occurred, by ascending token.
    Penalties,
    /// A bit for each token, set if the token may stay.
    Mask,
    /// The number that divides the logits.
    Temperature,
    /// k, which is at least 1.
    TopK,
    /// p, the probability mass to keep.
    TopP,
    /// How far a logit may lie below the highest. This is min-p.
    Within,
    /// The key of the noise, low word first. Only the token that is drawn stays.
    Draw,
}

/// Runs sampler ops on one row. Its result is a [`Summary`], the logits of its targets, and the tokens that survive.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Reduction {
    /// Which of the pass's outputs the row belongs to.
    pub output: u32,
    /// 1 if [`Summary::log_sum_exp`] is wanted. The first op must then be [`SamplerOp::TopK`].
    pub wants_log_sum_exp: u32,
    /// `targets..ops` in [`Reductions::program`] are token ids, and `ops..end` the ops. An op is its kind, its length in
    /// words, and its operands.
    targets: u32,
    ops: u32,
    end: u32,
    /// The word at which its result starts.
    result: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    /// Other than 0 if a logit of the row is infinite or NaN.
    non_finite: u32,
    survivors: u32,
    highest: f32,
    /// The sum of `exp(logit - highest)` over the row.
    total: f32,
}

impl Summary {
    pub fn is_finite(&self) -> bool {
        self.non_finite == 0
    }

    pub fn log_sum_exp(&self) -> f64 {
        f64::from(self.highest) + f64::from(self.total).ln()
    }
}

/// A token that the ops have left.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Survivor {
    pub token: u32,
    pub logit: f32,
    /// Its logit before any op.
    pub raw_logit: f32,
}

pub struct Reduced<'a> {
    pub summary: &'a Summary,
    pub target_logits: &'a [f32],
    /// They come in no particular order.
    pub survivors: &'a [Survivor],
}

const fn words<T>() -> usize {
    size_of::<T>() / 4
}

impl Reduction {
    /// The word of the results that holds the token of its first survivor.
    pub fn token_word(&self) -> u32 {
        self.result + words::<Summary>() as u32 + (self.ops - self.targets)
    }

    /// How many survivors the device says that it has left.
    pub fn survivor_count(&self, results: &[u32]) -> usize {
        results[self.result as usize + 1] as usize
    }

    /// Finds its part of what [`Session::read_reduced`](crate::backend::Session::read_reduced) returned.
    pub fn read<'a>(&self, results: &'a [u32]) -> Reduced<'a> {
        let (summary, rest) = results[self.result as usize..].split_at(words::<Summary>());
        let summary: &Summary = &cast_slice(summary)[0];
        let (targets, rest) = rest.split_at((self.ops - self.targets) as usize);
        let survivors = cast_slice(&rest[..summary.survivors as usize * words::<Survivor>()]);
        Reduced { summary, target_logits: cast_slice(targets), survivors }
    }
}

/// The reductions whose results are read back together: pass by pass, and by ascending output.
#[derive(Debug, Default)]
pub struct Reductions {
    pub all: Vec<Reduction>,
    pub program: Vec<u32>,
    pub result_words: usize,
    /// The one that is being written.
    open: Reduction,
    /// Kept between calls of [`Self::push_penalties`], so that sorting allocates nothing.
    sorted_tokens: Vec<u32>,
}

impl Reductions {
    /// The most that [`Self::words`] may be at a time.
    pub const CAPACITY: usize = 1 << 18;

    /// The size of the reductions, their program and their results together.
    pub fn words(&self) -> usize {
        self.all.len() * words::<Reduction>() + self.program.len() + self.result_words
    }

    /// Where the program of reduction number `index` starts.
    pub fn program_start(&self, index: usize) -> usize {
        self.all[..index].last().map_or(0, |before| before.end as usize)
    }

    /// Starts a reduction, which counts only once it is closed. One that was left open is forgotten.
    pub fn open(&mut self, output: u32, wants_log_sum_exp: bool, targets: impl IntoIterator<Item = u32>) {
        let start = self.program_start(self.all.len()) as u32;
        self.program.truncate(start as usize);
        self.program.extend(targets);
        let (ops, result) = (self.program.len() as u32, self.result_words as u32);
        let wants_log_sum_exp = wants_log_sum_exp.into();
        self.open = Reduction { output, wants_log_sum_exp, targets: start, ops, end: ops, result };
    }

    pub fn push(&mut self, op: SamplerOp, operands: impl IntoIterator<Item = u32>) {
        let start = self.program.len();
        self.program.extend([op as u32, 0].into_iter().chain(operands));
        self.program[start + 1] = (self.program.len() - start) as u32;
    }

    /// Pushes a [`SamplerOp::Penalties`] for tokens in any order, and for those in the `unread` words of the results.
    pub fn push_penalties(&mut self, penalties: [f32; 3], unread: &[u32], tokens: impl Iterator<Item = u32>) {
        let mut sorted = std::mem::take(&mut self.sorted_tokens);
        sorted.clear();
        sorted.extend(tokens);
        sorted.sort_unstable();
        let pairs = sorted.chunk_by(u32::eq).flat_map(|same| [same[0], same.len() as u32]);
        let start = penalties.map(f32::to_bits).into_iter().chain([unread.len() as u32]).chain(unread.iter().copied());
        self.push(SamplerOp::Penalties, start.chain(pairs));
        self.sorted_tokens = sorted;
    }

    /// `survivors` is the most tokens that the open reduction's ops can leave.
    pub fn close(&mut self, survivors: usize) {
        let Reduction { targets, ops, .. } = self.open;
        self.all.push(Reduction { end: self.program.len() as u32, ..self.open });
        self.result_words += words::<Summary>() + (ops - targets) as usize + survivors * words::<Survivor>();
    }

    /// Keeps the first `count` reductions.
    pub fn truncate(&mut self, count: usize) {
        self.result_words = self.all.get(count).map_or(self.result_words, |first| first.result as usize);
        self.all.truncate(count);
        self.program.truncate(self.program_start(self.all.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn penalties_list_each_token_once_in_ascending_order() {
        let mut reductions = Reductions::default();
        reductions.push_penalties([1.0, 2.0, 3.0], &[70], [9, 4, 9, 0, 9].into_iter());
        let [one, two, three] = [1.0, 2.0, 3.0].map(f32::to_bits);
        assert_eq!(reductions.program, [SamplerOp::Penalties as u32, 13, one, two, three, 1, 70, 0, 1, 4, 1, 9, 3]);
    }
}

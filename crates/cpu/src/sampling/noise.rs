//! Randomness without state: all noise is a hash of a seed, a position and a token. `noise.wgsl` computes the same.

use super::candidates::{Candidate, Candidates};

/// No token has this number, so XTC's coin is independent of a draw with the same seed.
const XTC_STREAM: u64 = 1 << 32;

/// The finaliser of SplitMix64.
fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The key from which all noise at one position is made.
pub fn key(seed: u64, position: u32) -> u64 {
    mix(mix(seed ^ 0x9e37_79b9_7f4a_7c15).wrapping_add(position.into()))
}

/// A number strictly between 0 and 1.
fn uniform(bits: u64) -> f64 {
    ((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64
}

/// Tosses the coin that decides whether XTC acts at this position.
pub fn toss(key: u64, probability: f64) -> bool {
    uniform(mix(key ^ XTC_STREAM)) < probability
}

fn gumbel(bits: u64) -> f64 {
    -(-uniform(bits).ln()).ln()
}

/// What a draw adds to a token's logit.
pub fn of_token(token: u32, key: u64) -> f64 {
    gumbel(mix(key ^ u64::from(token)))
}

/// The Gumbel-max draw: each token adds its own noise to its logit, and the highest wins. It needs no order and no
/// sums, and two models with one seed tend to draw the same token, which is what speculation wants.
pub fn draw(candidates: &Candidates<'_>, key: u64) -> u32 {
    let (highest, mut winner) = (candidates.highest_logit(), (f64::NEG_INFINITY, candidates.0[0].token));
    for &Candidate { token, logit, .. } in candidates.0.iter() {
        let (bits, logit) = (mix(key ^ u64::from(token)), f64::from(logit - highest));
        // The noise is at most -ln(1 - u). That bound rules out nearly all tokens without a logarithm.
        if logit + f64::from(bits.leading_ones() + 2) * std::f64::consts::LN_2 > winner.0 {
            let score = logit + gumbel(bits);
            winner = if score > winner.0 { (score, token) } else { winner };
        }
    }
    winner.1
}

//! Finds when each token was spoken, from where the decoder's alignment heads looked. `transformers` does the same.
//!
//! Here a *frame* is one of the encoder's entries, which is 20 ms.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::*;

/// A median over so many frames smooths the weights.
const SMOOTHING: usize = 7;

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub struct Alignment {
    frames: usize,
    /// How well each token fits each frame, summed over the heads: `[token][frame]`.
    fits: Vec<f32>,
}

/// The step by which the best path comes to a token and a frame.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Both,
    Token,
    Frame,
}

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
impl Alignment {
    /// Neither count may be 0.
    #[cfg_attr(target_arch = "wasm32", wasm_bindgen(constructor))]
    pub fn new(tokens: usize, frames: usize) -> Self {
        Self { frames, fits: vec![0.0; tokens * frames] }
    }

    /// Takes one head's weights, `[token][frame]`.
    #[cfg_attr(target_arch = "wasm32", wasm_bindgen(js_name = addHead))]
    pub fn add_head(&mut self, mut weights: Vec<f32>) {
        let (frames, tokens) = (self.frames, (weights.len() / self.frames) as f64);
        // Some frames draw all tokens' attention, so each frame's weights are standardised.
        for frame in 0..frames {
            let column = weights[frame..].iter().step_by(frames).map(|&weight| f64::from(weight));
            let mean = column.clone().sum::<f64>() / tokens;
            let deviation = (column.map(|weight| (weight - mean).powi(2)).sum::<f64>() / tokens).sqrt();
            for weight in weights[frame..].iter_mut().step_by(frames) {
                *weight = ((f64::from(*weight) - mean) / deviation.max(f64::MIN_POSITIVE)) as f32;
            }
        }
        for (fits, weights) in self.fits.chunks_mut(frames).zip(weights.chunks(frames)) {
            (0..).zip(fits).for_each(|(frame, fit)| *fit += median_around(weights, frame));
        }
    }

    /// Dynamic time warping. Returns the first frame of each token on the path that fits best.
    pub fn finish(self) -> Vec<u32> {
        let Self { frames, fits } = self;
        // The best sum that ends at each frame, after a first place for "before any". It holds the previous token's at first.
        let (mut sums, mut steps) = (vec![f32::NEG_INFINITY; 1 + frames], Vec::with_capacity(fits.len()));
        sums[0] = 0.0;
        for fits in fits.chunks(frames) {
            let mut diagonal = std::mem::replace(&mut sums[0], f32::NEG_INFINITY);
            for (frame, fit) in fits.iter().enumerate() {
                let (above, left) = (sums[frame + 1], sums[frame]);
                let (step, sum) = match () {
                    () if diagonal > above && diagonal > left => (Step::Both, diagonal),
                    () if above > left => (Step::Token, above),
                    () => (Step::Frame, left),
                };
                steps.push(step);
                (diagonal, sums[frame + 1]) = (above, sum + fit);
            }
        }

        let (mut starts, mut frame) = (vec![0; fits.len() / frames], frames - 1);
        for (start, steps) in starts.iter_mut().zip(steps.chunks(frames)).rev() {
            while frame > 0 && steps[frame] == Step::Frame {
                frame -= 1;
            }
            *start = frame as u32;
            frame = frame.saturating_sub(usize::from(steps[frame] == Step::Both));
        }
        starts
    }
}

/// The row is mirrored at both ends.
fn median_around(row: &[f32], centre: usize) -> f32 {
    if row.len() <= SMOOTHING / 2 {
        return row[centre];
    }
    let mut around: [f32; SMOOTHING] = std::array::from_fn(|offset| {
        let at = (centre + offset).abs_diff(SMOOTHING / 2);
        row[at.min(2 * (row.len() - 1) - at)]
    });
    // A fixed order of comparisons has no branches to mispredict. Each round brings the largest that is left to the end.
    for end in (SMOOTHING / 2..SMOOTHING).rev() {
        for at in 0..end {
            let (a, b) = (around[at], around[at + 1]);
            (around[at], around[at + 1]) = if b < a { (b, a) } else { (a, b) };
        }
    }
    around[SMOOTHING / 2]
}

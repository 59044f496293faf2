//! Brings a stream of samples to Whisper's rate, without shifting it in time.

use crate::SAMPLE_RATE;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::*;

/// Longer blocks give a steeper filter. With these, it keeps all but the highest hundredth or two of the band.
const BLOCKS_PER_SECOND: usize = 10;

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub struct Resampler {
    fft: Fft<f32>,
    rate: usize,
    /// The samples that do not fill a block yet.
    waiting: Vec<f32>,
    /// How many samples have come in, and how many the filter has made, those of its delay included.
    taken: u64,
    made: u64,
}

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
impl Resampler {
    /// The rate must not be 0.
    #[cfg_attr(target_arch = "wasm32", wasm_bindgen(constructor))]
    pub fn new(rate: usize) -> Self {
        let fft = Fft::new(rate, SAMPLE_RATE, rate.div_ceil(BLOCKS_PER_SECOND), 1, FixedSync::Both);
        Self { fft: fft.expect("the rates are positive"), rate, waiting: Vec::new(), taken: 0, made: 0 }
    }

    /// Returns the samples that are ready.
    pub fn push(&mut self, samples: &[f32]) -> Vec<f32> {
        self.taken += samples.len() as u64;
        self.waiting.extend(samples);
        self.filter()
    }

    /// Returns the rest.
    pub fn finish(mut self) -> Vec<f32> {
        let given = self.made.saturating_sub(self.fft.output_delay() as u64);
        let missing = (self.taken * SAMPLE_RATE as u64).div_ceil(self.rate as u64) - given;
        // The delay is half a block, so two blocks hold all that is left.
        self.waiting.resize(2 * self.fft.input_frames_next(), 0.0);
        let mut rest = self.filter();
        rest.truncate(missing as usize);
        rest
    }

    fn filter(&mut self) -> Vec<f32> {
        let (size, mut out) = (self.fft.input_frames_next(), Vec::new());
        for block in self.waiting.chunks_exact(size) {
            let block = InterleavedSlice::new(block, 1, size).expect("it is that long");
            out.extend(self.fft.process(&block, None).expect("it is a whole block").take_data());
        }
        self.waiting.drain(..self.waiting.len() / size * size);
        let delayed = (self.fft.output_delay() as u64).saturating_sub(self.made) as usize;
        self.made += out.len() as u64;
        out.split_off(delayed.min(out.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tone(hertz: f64, rate: usize, seconds: f64) -> Vec<f32> {
        let at = |index| (std::f64::consts::TAU * hertz * index as f64 / rate as f64).sin() as f32;
        (0..(seconds * rate as f64) as usize).map(at).collect()
    }

    fn resampled(samples: &[f32], rate: usize) -> Vec<f32> {
        let mut resampler = Resampler::new(rate);
        let start = Vec::from_iter(samples.chunks(777).flat_map(|piece| resampler.push(piece)));
        [start, resampler.finish()].concat()
    }

    #[test]
    fn a_tone_keeps_its_pitch_its_phase_and_its_length() {
        let expected = tone(200.0, SAMPLE_RATE, 2.0);
        for rate in [8000, 11_025, 22_050, 44_100, 44_101, 48_000, 192_000] {
            let actual = resampled(&tone(200.0, rate, 2.0), rate);
            assert_eq!(actual.len(), expected.len(), "{rate}");
            // Only whole samples of the delay can be taken out. One more would make an error of 0.08.
            let errors = actual.iter().zip(&expected).map(|(a, b)| (a - b).abs());
            let worst = errors.skip(1000).take(30_000).fold(0.0, f32::max);
            assert!(worst < 0.078, "{rate}: {worst}");
        }
    }

    #[test]
    fn what_lies_above_the_new_band_does_not_fold_into_it() {
        let loudest =
            |hertz| resampled(&tone(hertz, 48_000, 1.0), 48_000)[2000..14_000].iter().fold(0.0, |a, b| b.max(a));
        assert!(loudest(8200.0) < 1e-3 && loudest(7700.0) > 0.98, "{} and {}", loudest(8200.0), loudest(7700.0));
    }
}

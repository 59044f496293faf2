//! Whisper's log-mel spectrogram of one window.

use crate::SAMPLE_RATE;
use realfft::RealFftPlanner;
use std::f64::consts::TAU;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::*;

/// A *frame* is 25 ms long, and one starts every 10 ms.
const FRAME: usize = 400;
const HOP: usize = 160;
const FRAMES: usize = 3000;
const WINDOW: usize = FRAMES * HOP;
/// In powers of ten: the least power, and how far below the window's highest one any may lie.
const FLOOR: f32 = -10.0;
const RANGE: f32 = 8.0;

/// Takes up to 30 seconds, which are filled up with silence. Returns `[FRAMES][bins]`.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen(js_name = logMelSpectrogram))]
pub fn log_mel_spectrogram(samples: &[f32], bins: usize) -> Vec<f32> {
    let (fft, filters) = (RealFftPlanner::new().plan_fft_forward(FRAME), mel_filters(bins));
    let hann: [f32; FRAME] = std::array::from_fn(|at| (0.5 - 0.5 * (TAU * at as f64 / FRAME as f64).cos()) as f32);
    let (mut frame, mut spectrum, mut scratch) = (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());

    let mut logs = vec![FLOOR; FRAMES * bins];
    for (index, logs) in logs.chunks_mut(bins).enumerate().take((samples.len() + FRAME).div_ceil(HOP)) {
        for (at, (out, weight)) in (index * HOP..).zip(frame.iter_mut().zip(hann)) {
            // A frame is centred on its hop, and the window is mirrored at both ends.
            let at = at.abs_diff(FRAME / 2);
            *out = weight * samples.get(at.min(2 * (WINDOW - 1) - at)).unwrap_or(&0.0);
        }
        fft.process_with_scratch(&mut frame, &mut spectrum, &mut scratch).expect("the lengths are its own");
        for (log, (first, weights)) in logs.iter_mut().zip(&filters) {
            let power: f32 = weights.iter().zip(&spectrum[*first..]).map(|(weight, x)| weight * x.norm_sqr()).sum();
            *log = power.log10().max(FLOOR);
        }
    }
    let least = logs.iter().copied().fold(FLOOR, f32::max) - RANGE;
    logs.iter_mut().for_each(|log| *log = (log.max(least) + 4.0) / 4.0);
    logs
}

/// Triangles of equal area on Slaney's mel scale. Each is its first bin of the FFT, and its weights from there on.
fn mel_filters(bins: usize) -> Vec<(usize, Vec<f32>)> {
    // The scale is linear up to 1 kHz, which is 15 mel. From there on, 27 mel make a factor of 6.4.
    let to_hertz = |mel: f64| if mel < 15.0 { mel * 1000.0 / 15.0 } else { 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0) };
    let highest = 15.0 + 27.0 * (SAMPLE_RATE as f64 / 2.0 / 1000.0).log(6.4);
    let spacing = SAMPLE_RATE as f64 / FRAME as f64;
    let filter = |bin: usize| {
        let [low, peak, high] = [0, 1, 2].map(|corner| to_hertz(highest * (bin + corner) as f64 / (bins + 1) as f64));
        let weight =
            |hertz: f64| ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)) * 2.0 / (high - low);
        let first = (low / spacing).ceil() as usize;
        (first, (first..=(high / spacing) as usize).map(|at| weight(at as f64 * spacing) as f32).collect())
    };
    (0..bins).map(filter).collect()
}

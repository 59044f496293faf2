//! The arithmetic on sound that comes before a transcriber's encoder, and after its decoder.
//!
//! This is a wasm module of its own, so only a page that transcribes downloads it. It runs on the caller's thread, beside the
//! browser's decoders, and no call takes more than some milliseconds.

mod alignment;
mod resampler;
mod spectrogram;

pub use alignment::Alignment;
pub use resampler::Resampler;
pub use spectrogram::log_mel_spectrogram;

/// The samples in a second of all that Whisper hears.
pub const SAMPLE_RATE: usize = 16_000;

/// The media type that a file's first bytes show, such as "audio/amr".
#[cfg(target_arch = "wasm32")]
#[wasm_bindgen::prelude::wasm_bindgen(js_name = mediaTypeOf)]
pub fn media_type_of(start: &[u8]) -> Option<String> {
    infer::get(start).map(|found| found.mime_type().into())
}

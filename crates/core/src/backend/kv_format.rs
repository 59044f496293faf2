//! How a session stores its keys and values.

use crate::plan::KvLayer;
use half::f16;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KvFormat {
    pub kv_type: KvType,
    /// Whether the layers with sliding-window attention (SWA) have a cache of their own, with fewer cells.
    pub has_swa_cache: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KvType {
    /// Sixteen bits for each number: F16 on a GPU, and on the CPU an integer, with a [`word_scale`] for each head.
    #[default]
    F16,
    /// A byte for each number, and a [`ByteScale`] for each head.
    Q8,
}

/// Each cache numbers its cells by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Main,
    Swa,
    /// The keys and values that an encoder has made for cross-attention. All sequences share them, and the encoder's entry
    /// `n` has cell `n`.
    Cross,
}

impl KvFormat {
    pub fn cache_of(self, layer: &KvLayer) -> Cache {
        match layer {
            KvLayer { is_cross: true, .. } => Cache::Cross,
            KvLayer { is_windowed: true, .. } if self.has_swa_cache => Cache::Swa,
            _ => Cache::Main,
        }
    }
}

/// The magnitude of a 16-bit integer of the cache has at most so many bits.
pub const WORD_BITS: u32 = 14;

/// The power of two in which a head's 16-bit integers count, given the largest magnitude among its numbers. Rounding the
/// products again gives the same scale.
#[inline]
pub fn word_scale(largest: f32) -> f32 {
    let rounded = largest.to_bits() + (1 << (23 - WORD_BITS));
    // Nothing is gained below the last bit of F16's subnormals.
    f32::from_bits(((rounded >> 23).max(127 - 25 + WORD_BITS) + 1 - WORD_BITS) << 23)
}

/// How one head's numbers become bytes. `kv_cache.wgsl` does the same.
///
/// The scale has four significant bits and a byte has seven, so each product is an F16 number and a saved state holds it
/// exactly. Rounding those products again gives the same scale and the same bytes.
#[derive(Clone, Copy)]
pub struct ByteScale {
    pub scale: f32,
    /// The largest magnitude of a byte. One more could be rounded again with the next scale.
    pub limit: f32,
}

impl ByteScale {
    /// Takes the largest magnitude among the numbers.
    #[inline]
    pub fn new(largest: f32) -> Self {
        // The smallest scale still counts in the last bit of F16's subnormals.
        let bits = (largest / 112.0).max(8.0 * f16::MIN_POSITIVE_SUBNORMAL.to_f32()).to_bits() & 0xfff0_0000;
        let (scale, next) = (f32::from_bits(bits), f32::from_bits(bits + (1 << 20)));
        Self { scale, limit: ((112.0 * next / scale).ceil() - 1.0).min((f16::MAX.to_f32() / scale).floor()) }
    }

    pub fn byte_of(self, number: f32) -> i8 {
        (number / self.scale).round_ties_even().clamp(-self.limit, self.limit) as i8
    }
}

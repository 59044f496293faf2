//! The memory of the KV cache, in pages of 256 cells that are allocated as the context fills.
//!
//! The keys or the values of one head are kept as 16-bit integers with one scale, so that attention can multiply them as
//! they are. The scale is a power of two. The head's largest numbers keep three bits more than F16 would.
//! A quantised cache keeps bytes in their place.
//!
//! A page is `[kv_layer][keys, values][head]`, and each head has a scale for each cell and then `[cell][head_size / 8]`.

use crate::simd::*;
use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use half::f16;
use weft_core::backend::{ByteScale, KvType, word_scale};
use weft_core::error::{Result, bail};
use weft_core::heap::zeroed;
use weft_core::plan::KvLayer;

/// A head of so many cells is long enough for the processor to fetch ahead. With 64, generation attends a fifth slower.
const PAGE_CELLS: usize = 256;
const SCALES_LEN: usize = PAGE_CELLS / 4;

/// Eight stored integers.
pub trait Eight: Pod {
    fn widen(self) -> v128;
}

impl Eight for v128 {
    #[inline(always)]
    fn widen(self) -> v128 {
        self
    }
}

/// Eight bytes.
impl Eight for u64 {
    #[inline(always)]
    fn widen(self) -> v128 {
        i16x8_extend_low_i8x16(u64x2(self, 0))
    }
}

/// Where the keys, or the values, of one head lie in each page.
#[derive(Clone, Copy)]
pub struct HeadPlace {
    offset: usize,
    /// `head_size / 8`, since a vector holds eight integers.
    len: usize,
}

impl HeadPlace {
    pub fn size(self) -> usize {
        8 * self.len
    }

    #[inline(always)]
    fn integers<E: Eight>(self, cell: u32) -> std::ops::Range<usize> {
        let start =
            (self.offset + SCALES_LEN) * (size_of::<v128>() / size_of::<E>()) + cell as usize % PAGE_CELLS * self.len;
        start..start + self.len
    }

    #[inline(always)]
    fn scale(self, cell: u32) -> usize {
        4 * self.offset + cell as usize % PAGE_CELLS
    }
}

/// Where one KV layer lies in each page.
#[derive(Clone, Copy)]
pub struct KvLayout {
    pub heads: usize,
    first: HeadPlace,
    /// The vectors from one head to the next.
    stride: usize,
}

impl KvLayout {
    pub fn head_size(&self) -> usize {
        8 * self.first.len
    }

    pub fn keys(&self, head: usize) -> HeadPlace {
        HeadPlace { offset: self.first.offset + head * self.stride, ..self.first }
    }

    pub fn values(&self, head: usize) -> HeadPlace {
        self.keys(self.heads + head)
    }

    /// The keys of all heads, then their values.
    pub fn all(self) -> impl Iterator<Item = HeadPlace> {
        (0..2 * self.heads).map(move |head| self.keys(head))
    }
}

pub struct KvPages {
    pub kv_type: KvType,
    pages: Vec<Box<[v128]>>,
    page_len: usize,
    cells: usize,
}

impl KvPages {
    /// It will hold up to so many cells.
    pub fn new(kv_type: KvType, cells: usize) -> Self {
        Self { kv_type, pages: Vec::with_capacity(cells.div_ceil(PAGE_CELLS)), page_len: 0, cells }
    }

    /// Gives a layer its place in each page. All layers come before the first page.
    pub fn add_layer(&mut self, layer: &KvLayer) -> KvLayout {
        let first = HeadPlace { offset: self.page_len, len: layer.head_size / 8 };
        // The only page of a small context is no larger than it needs to be.
        let integers =
            (first.len * self.cells.min(PAGE_CELLS)).div_ceil(if self.kv_type == KvType::Q8 { 2 } else { 1 });
        let layout = KvLayout { heads: layer.heads, first, stride: SCALES_LEN + integers };
        self.page_len = layout.values(layer.heads).offset;
        layout
    }

    /// Allocates the pages for the first `cells` cells. If one fails it keeps none, so that the heap is not left full.
    pub fn commit(&mut self, cells: usize) -> Result<()> {
        let (before, pages) = (self.pages.len(), cells.div_ceil(PAGE_CELLS));
        self.pages.extend((before..pages).map_while(|_| zeroed(self.page_len as u64, "a page").ok()));
        if self.pages.len() < pages {
            self.pages.truncate(before);
            let megabytes = ((pages - before) as u64 * self.page_len as u64 * 16).div_ceil(1_000_000);
            bail!(OutOfMemory, "cannot allocate {megabytes} MB more for the keys and values of {cells} tokens");
        }
        Ok(())
    }

    /// How many of these cells, from the first on, lie one after the other in a page.
    #[inline(always)]
    pub fn neighbours(cells: &[u32]) -> usize {
        let cells = &cells[..cells.len().min(PAGE_CELLS - cells[0] as usize % PAGE_CELLS)];
        // Mostly all do, which a loop without a branch finds out sooner.
        let gaps = cells.iter().zip(cells[0]..).map(|(cell, next)| cell ^ next);
        if gaps.clone().fold(0, |any, gap| any | gap) == 0 {
            cells.len()
        } else {
            gaps.take_while(|&gap| gap == 0).count()
        }
    }

    /// One head of `count` neighbours from `cell` on: its integers, `[cell][head_size / 8]`, and its scales.
    #[inline(always)]
    pub fn get<E: Eight>(&self, head: HeadPlace, cell: u32, count: usize) -> (&[E], &[f32]) {
        let page = &self.pages[cell as usize / PAGE_CELLS];
        (
            &cast_slice(page)[head.integers::<E>(cell).start..][..count * head.len],
            &cast_slice(page)[head.scale(cell)..][..count],
        )
    }

    /// The same for any four cells, whose scales have a lane each.
    #[inline(always)]
    pub fn get_four<E: Eight>(&self, head: HeadPlace, [a, b, c, d]: [u32; 4]) -> ([&[E]; 4], v128) {
        let (a, b, c, d) = (self.get(head, a, 1), self.get(head, b, 1), self.get(head, c, 1), self.get(head, d, 1));
        ([a.0, b.0, c.0, d.0], cast([a.1[0], b.1[0], c.1[0], d.1[0]]))
    }

    /// Stores what [`encode`] has made.
    pub fn set(&mut self, head: HeadPlace, cell: u32, encoded: &[v128]) {
        let page = &mut self.pages[cell as usize / PAGE_CELLS];
        match self.kv_type {
            // Heads are too short for the engine's memory.copy to pay.
            KvType::F16 => page[head.integers::<v128>(cell)]
                .iter_mut()
                .zip(encoded)
                .for_each(|(out, &words)| *out = hoisted(words)),
            KvType::Q8 => {
                let outs = cast_slice_mut::<_, u64>(page)[head.integers::<u64>(cell)].iter_mut();
                outs.zip(encoded)
                    .for_each(|(out, &words)| *out = cast::<_, [u64; 2]>(i8x16_narrow_i16x8(words, words))[0]);
            }
        }
        cast_slice_mut(page)[head.scale(cell)] = scale_of(encoded);
    }

    /// Reads a head as `[head_size / 8]` pairs of vectors.
    pub fn read(&self, head: HeadPlace, cell: u32) -> impl Iterator<Item = [v128; 2]> {
        let scale = f32x4_splat(self.get::<u64>(head, cell, 1).1[0]);
        (0..head.len).map(move |index| {
            let words = match self.kv_type {
                KvType::F16 => self.get::<v128>(head, cell, 1).0[index],
                KvType::Q8 => self.get::<u64>(head, cell, 1).0[index].widen(),
            };
            join_halves(ZERO, words).map(|integers| f32x4_mul(f32x4_convert_i32x4(i32x4_shr(integers, 16)), scale))
        })
    }
}

/// Turns one head, `[head_size / 4]`, into `[head_size / 8]` vectors of integers and one more with their scale. That is NaN
/// if the numbers are beyond F16's range, which a GPU that restores them has to keep to.
pub fn encode(kv_type: KvType, floats: &[v128], out: &mut [v128]) {
    let (scale, out) = out.split_last_mut().expect("there is room for the scale");
    let (largest, eights) = (largest_magnitude(floats.iter().copied()), out.iter_mut().zip(floats.as_chunks::<2>().0));
    let unit = if kv_type == KvType::Q8 {
        let rounding = ByteScale::new(largest);
        let (unit, most, least) =
            (f32x4_splat(rounding.scale), f32x4_splat(rounding.limit), f32x4_splat(-rounding.limit));
        let level = |floats| f32x4_pmax(f32x4_pmin(f32x4_div(floats, unit), most), least);
        eights.for_each(|(out, &[low, high])| *out = round_to_words([level(low), level(high)]));
        rounding.scale
    } else {
        let unit = word_scale(largest);
        let inverse = f32x4_splat(unit.recip());
        eights
            .for_each(|(out, &[low, high])| *out = round_to_words([f32x4_mul(low, inverse), f32x4_mul(high, inverse)]));
        unit
    };
    *scale = f32x4_splat(if largest <= f16::MAX.to_f32_const() { unit } else { f32::NAN });
}

pub fn scale_of(encoded: &[v128]) -> f32 {
    f32x4_extract_lane::<0>(encoded[encoded.len() - 1])
}

#[cfg(test)]
mod tests {
    use super::*;
    use weft_core::backend::WORD_BITS;

    fn stored(kv_type: KvType, floats: [f32; 16]) -> [f32; 16] {
        let mut pages = KvPages::new(kv_type, 1);
        let (mut encoded, head) = (
            [ZERO; 3],
            pages
                .add_layer(&KvLayer { heads: 1, head_size: 16, rope: None, is_windowed: false, is_cross: false })
                .values(0),
        );
        pages.commit(1).unwrap();
        encode(kv_type, &cast::<_, [v128; 4]>(floats), &mut encoded);
        pages.set(head, 0, &encoded);
        cast_slice(&pages.read(head, 0).collect::<Vec<_>>()).try_into().unwrap()
    }

    #[test]
    fn a_head_is_within_half_a_level_and_survives_being_stored_again() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in (-30..=15).flat_map(|exponent| [2f32.powi(exponent); 20]) {
            let mut floats: [f32; 16] =
                std::array::from_fn(|_| (3.998 * rng.f32() - 1.999) * size / rng.u8(1..40) as f32);
            // This one may round up to a power of two.
            floats[0] = size * (1.0 - rng.f32() / 1e4);
            let (kept, largest) =
                (stored(KvType::F16, floats), floats.iter().fold(0.0, |largest, x| x.abs().max(largest)));
            let allowed = (1.001 * largest / (1 << WORD_BITS) as f32).max(2f32.powi(-25));
            assert!(floats.iter().zip(kept).all(|(x, kept)| (x - kept).abs() <= allowed), "{floats:?} became {kept:?}");
            assert_eq!(stored(KvType::F16, kept), kept);
        }
    }

    #[test]
    fn a_quantised_head_is_within_a_level_and_survives_being_saved() {
        let mut rng = fastrand::Rng::with_seed(2);
        for size in (-26..=15).flat_map(|exponent| [2f32.powi(exponent); 500]) {
            let floats: [f32; 16] = std::array::from_fn(|_| (3.998 * rng.f32() - 1.999) * size / rng.u8(1..9) as f32);
            let (kept, largest) =
                (stored(KvType::Q8, floats), floats.iter().fold(0.0, |largest, x| x.abs().max(largest)));
            let level = (largest / 112.0).max(2f32.powi(-21));
            assert!(floats.iter().zip(kept).all(|(x, kept)| (x - kept).abs() <= level), "{floats:?} became {kept:?}");
            assert_eq!(stored(KvType::Q8, kept.map(|x| f16::from_f32(x).to_f32())), kept);
        }
    }
}

//! Mat-mul of quantised weights and eight-bit activations.
//!
//! A *tile* of weights is unpacked into registers, and stays there while the tokens stream past. One token or many, each
//! output sums its tiles in the same order with the same instructions.

use super::dot::{Dot, OneWay};
use super::operands::{Layout, prepare};
use super::packing::{Packed, StripBytes, code_at};
use super::panel::{Accumulators, MatrixKernels, Panel, PanelSums, QUADS, Run, side_by_side};
use super::unpacker::{BlockCodes, Unpacker};
use crate::simd::*;
use crate::threads::Pool;
use bytemuck::{cast_slice, cast_slice_mut};
use std::marker::PhantomData;
use weft_quant::BLOCK;

pub fn kernels<P: Packed, D: Dot>() -> MatrixKernels {
    MatrixKernels {
        table: P::SCHEME.table.unwrap_or_default(),
        quad_bytes: quad_bytes::<P::Like>,
        pack: if const { stores_signs::<P>() } { pack_with_signs::<P, D> } else { pack::<P> },
        read_row: if const { stores_signs::<P>() } { read_row::<P, D> } else { read_row::<P::Like, OneWay> },
        prepare: prepare_for::<P::Like, D>,
        multiply_one: multiply_one::<P::Like, D>,
        multiply_many: multiply_many::<P::Like, D>,
    }
}

fn quad_bytes<P: Packed>(columns: usize) -> [usize; 2] {
    [P::STRIP.strip_bytes(), P::LOW_BYTES].map(|bytes| columns / P::COLUMNS * bytes)
}

fn prepare_for<'a, P: Packed, D: Dot>(
    pool: &Pool,
    input: &'a [v128],
    tokens: usize,
    scratch: &'a mut [v128],
) -> &'a [v128] {
    prepare::<P, D>(pool, input, tokens, scratch)
}

/// The bits that turn sixteen codes into the bytes that a dot product takes, and back.
const fn sign_bits<D: Dot>() -> v128 {
    let word = D::SIGNED[0] as u32 * 0x0080_0080 + D::SIGNED[1] as u32 * 0x8000_8000;
    u32x4(word, word, word, word)
}

/// Whether the codes fill whole bytes, which are then stored as the dot product takes them.
const fn stores_signs<P: Packed>() -> bool {
    P::STRIP.codes_bytes() == size_of::<BlockCodes>()
}

#[inline(never)]
fn pack<P: Packed>(rows: [&[u8]; 4], [quad, low_bits]: [&mut [u8]; 2]) {
    let strips = quad.chunks_exact_mut(P::STRIP.strip_bytes()).zip(side_by_side(rows, P::FILE_BYTES));
    for (index, (strip, file_blocks)) in strips.enumerate() {
        P::pack(file_blocks, strip, &mut low_bits[index * P::LOW_BYTES..][..P::LOW_BYTES]);
    }
}

fn pack_with_signs<P: Packed, D: Dot>(rows: [&[u8]; 4], [quad, low_bits]: [&mut [u8]; 2]) {
    pack::<P>(rows, [quad, low_bits]);
    for strip in quad.chunks_exact_mut(P::STRIP.strip_bytes()) {
        for codes in strip[P::STRIP.scales_bytes()..].as_chunks_mut::<16>().0 {
            *codes = bytemuck::cast(v128_xor(load(codes, 0), sign_bits::<D>()));
        }
    }
}

/// Takes the next `count` strips off each of the four streams.
#[inline(always)]
fn take_strips<'a, P: Packed>(
    streams: &mut Panel<'a>,
    count: usize,
) -> impl Iterator<Item = [StripBytes<'a>; QUADS]> + use<'a, P> {
    let take =
        |bytes: &mut &'a [u8], len| bytes.split_off(..count * len).expect("the stream is whole").chunks_exact(len);
    let mut quad = |quad: usize| {
        let strips = take(&mut streams.quads[quad], P::STRIP.strip_bytes());
        // A matrix that is not split walks its own bytes twice, which the compiler then leaves out.
        let low = if P::LOW_BYTES > 0 { take(&mut streams.low_bits[quad], P::LOW_BYTES) } else { strips.clone() };
        strips.zip(low).map(|(bytes, low_bits)| StripBytes { bytes, low_bits })
    };
    quad(0).zip(quad(1)).zip(quad(2)).zip(quad(3)).map(|(((a, b), c), d)| [a, b, c, d])
}

/// Walks the strips of a panel's four quads together.
#[inline(always)]
fn strips<'a, P: Packed>(panel: &Panel<'a>) -> impl Iterator<Item = [StripBytes<'a>; QUADS]> {
    take_strips::<P>(&mut { *panel }, panel.quads[0].len() / P::STRIP.strip_bytes())
}

fn read_row<P: Packed, D: Dot>(panel: &Panel<'_>, row: usize, out: &mut [v128]) {
    let (scheme, unpacker) = (P::SCHEME, P::unpacker(panel.table));
    let lane = |vector| bytemuck::cast::<_, [f32; 4]>(vector)[row % 4];
    for (strips, out) in strips::<P>(panel).zip(cast_slice_mut::<_, f32>(out).chunks_exact_mut(P::COLUMNS)) {
        let strip = strips[row / 4];
        for (first, out) in (0..).step_by(16).zip(out.as_chunks_mut::<16>().0) {
            let signs = if stores_signs::<P>() { sign_bits::<D>() } else { ZERO };
            let codes = P::shared_codes(&unpacker, strip, first / BLOCK).map(|codes| v128_xor(codes, signs));
            let (scale, min) = P::real_scales(&unpacker, strip.bytes, first / scheme.group);
            let min = if scheme.has_min { lane(min) } else { 0.0 };
            for (column, out) in (first % BLOCK..).zip(out) {
                *out = lane(scale) * f32::from(i16::from(code_at(&codes, row % 4, column)) - scheme.zero) + min;
            }
        }
    }
}

/// One quad's part of a tile, unpacked into registers. The scales have a lane for each row.
struct Weights<P, D: Dot> {
    dot: D,
    codes: [[D::Codes; 2]; 4],
    /// For each group in the tile. In a nested scheme these are only the integer scales.
    scales: [v128; 2],
    min: v128,
    /// The vectors as they are stored, for [`Dot::sum_nibbles`], if that is to be used.
    nibbles: Option<[v128; 4]>,
    packed: PhantomData<P>,
}

/// A tile's place in its group. Until the group is complete, its sum is carried on as an integer.
#[derive(Clone, Copy)]
struct Place {
    opens: bool,
    closes: bool,
}

/// Runs a block with `$place` as a constant, so that the loops in it have no branches.
macro_rules! with_place {
    ($place:ident of $tile:expr, $tiles:expr, $body:block) => {
        unroll!(KIND in [0, 1, 2] {
            let $place = Place { opens: KIND == 0, closes: KIND == 2 || $tiles == 1 };
            if $place.opens == ($tile % $tiles == 0) && $place.closes == (($tile + 1) % $tiles == 0) {
                $body
            }
        })
    };
}

impl<P: Packed, D: Dot> Weights<P, D> {
    #[inline(always)]
    fn unpack(unpacker: &Unpacker, dot: D, strip: StripBytes<'_>, block: usize, column: usize) -> Self {
        Self::new(unpacker, dot, P::shared_codes(unpacker, strip, block), strip, block, column)
    }

    #[inline(always)]
    fn new(unpacker: &Unpacker, dot: D, bytes: BlockCodes, strip: StripBytes<'_>, block: usize, column: usize) -> Self {
        let mut codes = [[D::codes(ZERO); 2]; 4];
        let signs = if stores_signs::<P>() { ZERO } else { sign_bits::<D>() };
        unroll!(EIGHTH in [0, 1, 2, 3] {
            if let Some(&[straight, crossed]) = bytes.as_chunks().0[column / 8..].get(EIGHTH) {
                codes[EIGHTH] = [D::codes(v128_xor(straight, signs)), D::codes(v128_xor(crossed, signs))];
            }
        });
        let group = (block * BLOCK + column) / P::SCHEME.group;
        let (scale, min) = P::scales(unpacker, strip.bytes, group);
        let second = P::scales(unpacker, strip.bytes, group + Layout::<P, D>::GROUPS_IN_TILE - 1).0;
        Self { dot, codes, scales: [scale, second], min, nibbles: None, packed: PhantomData }
    }

    /// Like [`Self::unpack`], for weights that are used only once.
    #[inline(always)]
    fn for_one_token(unpacker: &Unpacker, dot: D, strip: StripBytes<'_>, block: usize, column: usize) -> Self {
        let mut weights = Self::new(unpacker, dot, P::codes(unpacker, strip, block), strip, block, column);
        if D::TAKES_NIBBLES && P::SCHEME.bits == 4 && P::SCHEME.table.is_none() {
            let stored = P::STRIP.block(strip.bytes, block);
            weights.nibbles = Some([load(stored, 0), load(stored, 16), load(stored, 32), load(stored, 48)]);
        }
        weights
    }

    /// Multiplies by one token's operand. Returns the new value of the sum if the tile closes its group, and otherwise
    /// that of the carry.
    #[inline(always)]
    fn multiply(&self, operand: &[v128], place: Place, mut sum: v128, carry: v128) -> v128 {
        let eighths = Layout::<P, D>::COLUMNS / 8 / Layout::<P, D>::GROUPS_IN_TILE;
        let activations: &[D::Activations] = cast_slice(&operand[..Layout::<P, D>::START]);
        unroll!(GROUP in [0, 1] {
            if (0..Layout::<P, D>::GROUPS_IN_TILE).contains(&GROUP) {
                let start = match (place.opens, Layout::<P, D>::HAS_START) {
                    (false, _) if D::STARTS_IN_HALVES => ZERO,
                    (false, _) => carry,
                    (true, true) => operand[Layout::<P, D>::START + GROUP],
                    (true, false) => ZERO,
                };
                let part = GROUP * eighths..(GROUP + 1) * eighths;
                let integers = match &self.nibbles {
                    Some(stored) => self.dot.sum_nibbles(stored, activations, start),
                    None => self.dot.sum(&self.codes[part.clone()], &activations[part], start, P::FIT),
                };
                let integers = if D::STARTS_IN_HALVES && !place.opens { i32x4_add(integers, carry) } else { integers };
                if !place.closes {
                    return integers;
                }
                let scale = match Layout::<P, D>::HAS_SCALE {
                    true => f32x4_mul(self.scales[GROUP], operand[Layout::<P, D>::SCALE]),
                    false => self.scales[GROUP],
                };
                sum = multiply_add(f32x4_convert_i32x4(integers), scale, sum);
            }
        });
        let has_min = P::SCHEME.has_min && !P::SCHEME.nested;
        if has_min { multiply_add(self.min, operand[Layout::<P, D>::SUM], sum) } else { sum }
    }
}

/// What completes one quad's strip in a nested scheme: its float scales, and the integer mins of two groups at a time.
struct StripScales<P> {
    scale: v128,
    min: v128,
    min_pairs: [v128; 8],
    packed: PhantomData<P>,
}

impl<P: Packed> StripScales<P> {
    #[inline(always)]
    fn unpack(strip: &[u8]) -> Self {
        let ((scale, min), mut min_pairs) = (P::strip_scales(strip), [ZERO; 8]);
        unroll!(PAIR in [0, 1, 2, 3, 4, 5, 6, 7] {
            if P::SCHEME.has_min && 2 * PAIR < P::GROUPS {
                min_pairs[PAIR] = P::min_pair(strip, PAIR);
            }
        });
        Self { scale, min, min_pairs, packed: PhantomData }
    }

    /// Adds the strip to a token's total. `partial` is the sum of its tiles.
    #[inline(always)]
    fn add(&self, trailer: &[v128], partial: v128, total: v128) -> v128 {
        let (mut sum, mut mins) = (f32x4_mul(partial, self.scale), ZERO);
        unroll!(PAIR in [0, 1, 2, 3, 4, 5, 6, 7] {
            if let Some(&sums) = trailer.get(1 + PAIR) {
                mins = i32x4_add(mins, i32x4_dot_i16x8(self.min_pairs[PAIR], sums));
            }
        });
        if P::SCHEME.has_min {
            sum = multiply_add(f32x4_convert_i32x4(mins), self.min, sum);
        }
        multiply_add(sum, trailer[0], total)
    }
}

/// Reads the four streams side by side.
pub fn multiply_one<P: Packed, D: Dot>(panels: &Panel<'_>, prepared: &[v128], out: &mut [PanelSums]) {
    let (unpacker, dot, len) = (P::unpacker(panels.table), D::new(), Layout::<P, D>::OPERAND);
    let (tiles_in_block, mut panels) = (BLOCK / Layout::<P, D>::COLUMNS, *panels);
    for out in out {
        let (strips, mut totals) =
            (take_strips::<P>(&mut panels, prepared.len() / Layout::<P, D>::STRIP), [ZERO; QUADS]);
        for (strips, prepared) in strips.zip(prepared.chunks_exact(Layout::<P, D>::STRIP)) {
            let (operands, trailer) = prepared.split_at(Layout::<P, D>::TILES * len);
            let (mut sums, mut carries) = (if P::SCHEME.nested { [ZERO; QUADS] } else { totals }, [ZERO; QUADS]);
            for (block, operands) in operands.chunks_exact(tiles_in_block * len).enumerate() {
                unroll!(QUAD in [0, 1, 2, 3] {
                    unroll!(HALF in [0, 1] {
                        if let Some(operand) = operands.chunks_exact(len).nth(HALF) {
                            let weights = Weights::<P, D>::for_one_token(&unpacker, dot, strips[QUAD], block, 16 * HALF);
                            with_place!(place of block * tiles_in_block + HALF, Layout::<P, D>::TILES_IN_GROUP, {
                                let result = weights.multiply(operand, place, sums[QUAD], carries[QUAD]);
                                (if place.closes { &mut sums } else { &mut carries })[QUAD] = result;
                            });
                        }
                    });
                });
            }
            unroll!(QUAD in [0, 1, 2, 3] {
                totals[QUAD] = match P::SCHEME.nested {
                    true => StripScales::<P>::unpack(strips[QUAD].bytes).add(trailer, sums[QUAD], totals[QUAD]),
                    false => sums[QUAD],
                };
            });
        }
        *out = totals;
    }
}

fn multiply_many<P: Packed, D: Dot>(panel: &Panel<'_>, prepared: &[v128], run: Run, sums: &mut Accumulators) {
    let (unpacker, dot, len) = (P::unpacker(panel.table), D::new(), Layout::<P, D>::OPERAND);
    let Accumulators { totals, partials, carries } = sums;
    let (totals, partials, carries) = (&mut totals[..run.len], &mut partials[..run.len], &mut carries[..run.len]);
    let mut prepared = &prepared[run.first * (panel.quads[0].len() / P::STRIP.strip_bytes()) * Layout::<P, D>::STRIP..];
    let mut take = |len: usize| &prepared.split_off(..run.stride * len).expect("all was prepared")[..run.len * len];
    for strips in strips::<P>(panel) {
        let sums = if P::SCHEME.nested { &mut *partials } else { &mut *totals };
        for block in 0..P::COLUMNS / BLOCK {
            unroll!(HALF in [0, 1] {
                if HALF * Layout::<P, D>::COLUMNS < BLOCK {
                    let (operands, tile) = (take(len), block * BLOCK / Layout::<P, D>::COLUMNS + HALF);
                    with_place!(place of tile, Layout::<P, D>::TILES_IN_GROUP, {
                        // With loads of its own for each stream, the processor sees their strides and fetches ahead.
                        unroll!(QUAD in [0, 1, 2, 3] {
                            if QUAD.is_multiple_of(Layout::<P, D>::QUADS) {
                                let (last, column) = (QUAD + Layout::<P, D>::QUADS - 1, 16 * HALF);
                                let first = Weights::<P, D>::unpack(&unpacker, dot, strips[QUAD], block, column);
                                let second = match last == QUAD {
                                    true => Weights { ..first },
                                    false => Weights::unpack(&unpacker, dot, strips[last], block, column),
                                };
                                multiply_tile(&[first, second], QUAD, place, operands, sums, carries);
                            }
                        });
                    });
                }
            });
        }
        if P::SCHEME.nested {
            let trailers = take(Layout::<P, D>::TRAILER).chunks_exact(Layout::<P, D>::TRAILER);
            for (quad, strip) in strips.iter().enumerate() {
                let scales = StripScales::<P>::unpack(&strip.bytes[..P::STRIP.strip_bytes()]);
                for ((totals, partials), trailer) in totals.iter_mut().zip(&mut *partials).zip(trailers.clone()) {
                    totals[quad] = scales.add(trailer, std::mem::replace(&mut partials[quad], ZERO), totals[quad]);
                }
            }
        }
    }
}

/// Multiplies a tile, which starts at `quad`, by the operands of a run. It takes four tokens to an iteration, since V8
/// spends several instructions on each iteration.
#[inline(always)]
fn multiply_tile<P: Packed, D: Dot>(
    weights: &[Weights<P, D>; 2],
    quad: usize,
    place: Place,
    operands: &[v128],
    sums: &mut [PanelSums],
    carries: &mut [PanelSums],
) {
    let (len, last) = (Layout::<P, D>::OPERAND, quad + Layout::<P, D>::QUADS - 1);
    macro_rules! multiply {
        ($operand:expr, $sums:expr, $carries:expr) => {
            let first = weights[0].multiply($operand, place, $sums[quad], $carries[quad]);
            let second = weights[1].multiply($operand, place, $sums[last], $carries[last]);
            let out = if place.closes { &mut $sums } else { &mut $carries };
            (out[last], out[quad]) = (second, first);
        };
    }
    let ((sums, last_sums), (carries, last_carries)) = (sums.as_chunks_mut::<4>(), carries.as_chunks_mut::<4>());
    let last_operands = &operands[sums.len() * 4 * len..];
    for ((sums, carries), operands) in sums.iter_mut().zip(carries).zip(operands.chunks_exact(4 * len)) {
        unroll!(TOKEN in [0, 1, 2, 3] { multiply!(&operands[TOKEN * len..], sums[TOKEN], carries[TOKEN]); });
    }
    for ((sums, carries), operand) in last_sums.iter_mut().zip(last_carries).zip(last_operands.chunks_exact(len)) {
        multiply!(operand, *sums, *carries);
    }
}

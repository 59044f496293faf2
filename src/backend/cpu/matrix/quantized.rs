//! Mat-mul of quantised weights and eight-bit activations.
//!
//! A quad's block of weights is unpacked into registers and stays there while the tokens stream past. One token or
//! many, each output sums its blocks in the same order with the same instructions.

use super::dot::Dot;
use super::form::{BLOCK, Format, code_at};
use super::{Input, Kernels, PANEL, QUADS, Totals};
use crate::backend::cpu::simd::*;
use crate::backend::cpu::threads::{Cut, Pool, Tiles};
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// 32 activations of one token. A pass keeps them block by block, each block token by token.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Block<A> {
    codes: A,
    scale: f32,
    /// For each group, see [`Dot::start`].
    starts: [u32; 2],
    /// For each group, the sum of its activations, which the weights' mins multiply.
    sums: [f32; 2],
    padding: u32,
}

/// Room for the quantised form of `activations` floats, whichever [`Dot`] takes them.
pub const fn scratch_bytes(activations: u64) -> u64 {
    activations.div_ceil(BLOCK as u64) * size_of::<Block<[u8; 2 * BLOCK]>>() as u64
}

pub fn kernels<F: Format, D: Dot>() -> Kernels {
    Kernels {
        panel_bytes: |columns| columns / BLOCK / F::FORM.blocks_per_strip() * QUADS * F::FORM.strip_bytes(),
        pack: pack::<F>,
        read_row: read_row::<F>,
        prepare: prepare::<F, D>,
        multiply_one: multiply_one::<F, D>,
        multiply_many: multiply_many::<F, D>,
    }
}

fn pack<F: Format>(rows: &[&[u8]; PANEL], panel: &mut [u8]) {
    let strips = panel.chunks_exact_mut(F::FORM.strip_bytes());
    let file_block_bytes = rows[0].len() / (strips.len() / QUADS);
    for (index, strip) in strips.enumerate() {
        let (file_block, quad) = (index / QUADS, index % QUADS);
        F::pack(std::array::from_fn(|row| &rows[4 * quad + row][file_block * file_block_bytes..]), strip);
    }
}

fn read_row<F: Format>(panel: &[u8], row: usize, out: &mut [f32]) {
    let (form, unpacker) = (F::FORM, F::unpacker());
    let strips = panel.chunks_exact(form.strip_bytes()).skip(row / 4).step_by(QUADS);
    let lane = |vector| bytemuck::cast::<_, [f32; 4]>(vector)[row % 4];
    for (strip, out) in strips.zip(out.chunks_exact_mut(form.blocks_per_strip() * BLOCK)) {
        for (group, out) in out.chunks_exact_mut(form.group).enumerate() {
            let codes = F::codes(&unpacker, strip, group / form.groups_per_block());
            let (scale, min) = F::scales(&unpacker, strip, group);
            let min = if form.has_min { lane(min) } else { 0.0 };
            for (column, out) in (group * form.group % BLOCK..).zip(out) {
                *out = lane(scale) * f32::from(i16::from(code_at(&codes, row % 4, column)) - form.zero) + min;
            }
        }
    }
}

fn prepare<F: Format, D: Dot>(pool: &Pool, input: &[v128], tokens: usize, scratch: &mut [u8]) {
    let input: &[[v128; BLOCK / 4]] = input.as_chunks().0;
    let blocks = input.len() / tokens;
    let out = bytemuck::cast_slice_mut(&mut scratch[..input.len() * size_of::<Block<D::Activations>>()]);
    // Less than this is not worth waking another thread for.
    let unit = 512usize.div_ceil(tokens);
    Tiles::new(pool, out, tokens, Cut::Rows { unit }).run(pool, |mut tile, _| {
        for block in tile.rows() {
            for (token, out) in tile.row(block).iter_mut().enumerate() {
                *out = quantize::<F, D>(&input[token * blocks + block]);
            }
        }
    });
}

#[inline(always)]
fn quantize<F: Format, D: Dot>(floats: &[v128; BLOCK / 4]) -> Block<D::Activations> {
    // Magnitudes compare as integers do, and that way a NaN reaches the scale.
    let largest = floats.iter().fold(ZERO, |largest, &x| i32x4_max(largest, f32x4_abs(x)));
    let largest = f32x4_extract_lane::<0>(max_of_integer_lanes(largest));
    let (scale, inverse) = (largest / 127.0, if largest > 1e-30 { 127.0 / largest } else { 0.0 });
    let round = |x| {
        let rounder = f32x4_splat(ROUNDER);
        i32x4_sub(f32x4_add(f32x4_mul(x, f32x4_splat(inverse)), rounder), rounder)
    };
    let half = |at: usize| {
        let [a, b, c, d] = [round(floats[at]), round(floats[at + 1]), round(floats[at + 2]), round(floats[at + 3])];
        let bytes = i8x16_narrow_i16x8(i16x8_narrow_i32x4(a, b), i16x8_narrow_i32x4(c, d));
        (bytes, i32x4_add(i32x4_add(a, b), i32x4_add(c, d)))
    };
    let (low, high) = (half(0), half(4));

    let mut block = Block { codes: D::activations([low.0, high.0]), scale, ..Block::zeroed() };
    let group_sums: &[v128] = if F::FORM.group == BLOCK { &[i32x4_add(low.1, high.1)] } else { &[low.1, high.1] };
    for (group, &sums) in group_sums.iter().enumerate() {
        let pairs = i32x4_add(sums, swap_neighbours(sums));
        let pairs = [i32x4_extract_lane::<0>(pairs), i32x4_extract_lane::<2>(pairs)];
        block.starts[group] = D::start(F::FORM.zero, pairs);
        block.sums[group] = scale * pairs[0].wrapping_add(pairs[1]) as f32;
    }
    block
}

/// One block of one quad, ready to multiply.
struct Unpacked<D: Dot> {
    codes: [D::Codes; 8],
    /// Scales and mins, for each group.
    scales: [(v128, v128); 2],
}

impl<D: Dot> Unpacked<D> {
    #[inline(always)]
    fn add_product<F: Format>(&self, total: v128, block: &Block<D::Activations>) -> v128 {
        let (form, codes, mut total) = (F::FORM, block.codes, total);
        unroll!(GROUP in [0, 1] {
            if let Some(weights) = self.codes.chunks_exact(form.group / 4).nth(GROUP) {
                let (scale, min) = self.scales[GROUP];
                let start = if form.zero == 0 { ZERO } else { u32x4_splat(block.starts[GROUP]) };
                let sum = f32x4_convert_i32x4(D::sum(weights, &codes, [0, 16][GROUP], start));
                total = multiply_add(sum, f32x4_mul(scale, f32x4_splat(block.scale)), total);
                if form.has_min {
                    total = multiply_add(min, f32x4_splat(block.sums[GROUP]), total);
                }
            }
        });
        total
    }
}

/// Walks a panel in memory order, and gives `visit` each quad's index, a block's index and its weights.
#[inline(always)]
fn for_each_block<F: Format, D: Dot>(panel: &[u8], mut visit: impl FnMut(usize, usize, &Unpacked<D>)) {
    let (form, unpacker) = (F::FORM, F::unpacker());
    for (file_block, strips) in panel.chunks_exact(QUADS * form.strip_bytes()).enumerate() {
        for (quad, strip) in strips.chunks_exact(form.strip_bytes()).enumerate() {
            for block in 0..form.blocks_per_strip() {
                let bytes = F::codes(&unpacker, strip, block);
                let mut codes = [D::codes(ZERO); 8];
                unroll!(CODE in [0, 1, 2, 3, 4, 5, 6, 7] { codes[CODE] = D::codes(bytes[CODE]); });
                let first = block * form.groups_per_block();
                let last = first + form.groups_per_block() - 1;
                let scales = [F::scales(&unpacker, strip, first), F::scales(&unpacker, strip, last)];
                visit(quad, file_block * form.blocks_per_strip() + block, &Unpacked { codes, scales });
            }
        }
    }
}

fn blocks_of<'a, D: Dot>(input: &Input<'a>) -> &'a [Block<D::Activations>] {
    let count = input.floats.len() / (BLOCK / 4);
    bytemuck::cast_slice(&input.quantized[..count * size_of::<Block<D::Activations>>()])
}

fn multiply_one<F: Format, D: Dot>(panel: &[u8], input: &Input<'_>) -> [v128; QUADS] {
    let (blocks, mut totals) = (blocks_of::<D>(input), [ZERO; QUADS]);
    for_each_block::<F, D>(
        panel,
        #[inline(always)]
        |quad, block, weights| totals[quad] = weights.add_product::<F>(totals[quad], &blocks[block]),
    );
    totals
}

fn multiply_many<F: Format, D: Dot>(panel: &[u8], input: &Input<'_>, tokens: Range<usize>, totals: &mut Totals) {
    let blocks = blocks_of::<D>(input);
    for_each_block::<F, D>(
        panel,
        #[inline(always)]
        |quad, block, weights| {
            let blocks = &blocks[block * input.tokens..][tokens.clone()];
            let (fours, rest) = totals[quad][..blocks.len()].as_chunks_mut::<4>();
            for (totals, blocks) in fours.iter_mut().zip(blocks.as_chunks::<4>().0) {
                unroll!(TOKEN in [0, 1, 2, 3] { totals[TOKEN] = weights.add_product::<F>(totals[TOKEN], &blocks[TOKEN]); });
            }
            for (total, block) in rest.iter_mut().zip(blocks.as_chunks::<4>().1) {
                *total = weights.add_product::<F>(*total, block);
            }
        },
    );
}

//! How weights lie on the GPU. `matrix.wgsl` reads them.
//!
//! A row becomes 32-bit words: the codes of all its blocks, then their scales, then the floats of nested scales. A
//! block's codes are split into a low and a high *plane* of 1, 2, 4 or 8 bits, so that a shift and a mask bring out
//! four of them, one to a byte. Float types stay as they are. With a codebook, a block has the low bytes of its four or
//! eight indices, and then its signs. The high bits of the indices follow its scales, and the codebook comes before the rows.
//!
//! A *panel* of 16 rows is interleaved word by word, as `[word][row]`. So one aligned load gives the same word of a
//! *quad* of four rows, and four threads read 64 consecutive bytes.

use crate::formats::{FormatVisitor, visit_format};
use crate::scheme::{BLOCK, BlockFormat, RowScales, Scheme};
use weft_core::TensorType;
use weft_core::backend::ROW_RUN;

/// The rows in a panel.
pub const PANEL: usize = ROW_RUN;

/// The layout of one matrix.
#[derive(Clone, Copy)]
pub struct GpuLayout {
    pub kind: TensorType,
    pub columns: usize,
    /// A float type has no scheme.
    pub scheme: Option<Scheme>,
    pack_row: fn(&GpuLayout, row: &[u8], words: &mut [u32]),
}

/// Fills in the parts of a layout that depend on a quantised format.
struct Quantized(GpuLayout);

impl FormatVisitor for Quantized {
    type Output = GpuLayout;

    fn visit<F: BlockFormat>(self) -> GpuLayout {
        GpuLayout { scheme: Some(F::SCHEME), pack_row: pack::<F>, ..self.0 }
    }
}

impl GpuLayout {
    // Inlined, this would have the WebGPU crate compile the loops for size.
    #[inline(never)]
    pub fn new(kind: TensorType, columns: usize) -> Self {
        let floats = Self { kind, columns, scheme: None, pack_row: copy };
        visit_format(kind, Quantized(floats)).unwrap_or(floats)
    }

    pub fn panel_bytes(&self) -> u64 {
        (4 * PANEL * self.row_words()) as u64
    }

    /// What comes before the first panel.
    pub fn codebook(&self) -> &'static [u8] {
        self.scheme.and_then(|scheme| scheme.codebook).map_or(&[], |codebook| codebook.entries())
    }

    /// The byte at which a panel starts.
    pub fn panel_at(&self, panel: usize) -> u64 {
        self.codebook().len() as u64 + panel as u64 * self.panel_bytes()
    }

    /// Packs up to 16 rows, as a file stores them, into `panel`: `[word][row]`.
    #[inline(never)]
    pub fn pack_panel(&self, rows: &[u8], panel: &mut Vec<[u32; PANEL]>) {
        let mut words = vec![0; self.row_words()];
        panel.clear();
        panel.resize(words.len(), [0; PANEL]);
        for (index, row) in rows.chunks_exact(self.kind.row_bytes(self.columns)).enumerate() {
            words.fill(0);
            (self.pack_row)(self, row, &mut words);
            panel.iter_mut().zip(&words).for_each(|(of_all_rows, &word)| of_all_rows[index] = word);
        }
    }

    fn blocks(&self) -> usize {
        self.columns.div_ceil(BLOCK)
    }

    /// The bits of one code or float, which is also the words of one block.
    pub fn bits(&self) -> usize {
        self.scheme.map_or(8 * self.kind.block().1, words_per_block)
    }

    /// The word of a row at which the blocks' scales start.
    pub fn scales_at(&self) -> usize {
        self.blocks() * self.bits()
    }

    /// The word of a row at which the F16 scale and min of each file block start, if that is longer than a block.
    pub fn floats_at(&self) -> usize {
        self.scales_at() + self.scheme.map_or(0, |scheme| (self.blocks() * scale_bits(scheme)).div_ceil(32))
    }

    pub fn row_words(&self) -> usize {
        let blocks_per_strip = self.scheme.map(Scheme::blocks_per_strip).filter(|&blocks| blocks > 1);
        self.floats_at() + blocks_per_strip.map_or(0, |blocks| self.blocks() / blocks)
    }
}

/// The words of a block that hold the low bytes of its indices.
pub const fn index_words(scheme: Scheme) -> usize {
    if let Some(codebook) = scheme.codebook { codebook.indices_per_block() / 4 } else { 0 }
}

const fn words_per_block(scheme: Scheme) -> usize {
    index_words(scheme) + scheme.bits
}

/// How many of a code's bits lie in the low plane.
pub const fn low_bits(bits: usize) -> usize {
    1 << bits.ilog2()
}

/// The bits that one block's scales and mins take together, with the high bits of its indices.
pub const fn scale_bits(scheme: Scheme) -> usize {
    match (scheme.codebook, scheme.nested, scheme.has_min) {
        (Some(codebook), ..) => (4 * codebook.index_bits() - 24).next_power_of_two(),
        _ if scheme.nibble_gain.is_some() => 4,
        _ if scheme.group > BLOCK => 0,
        (_, false, true) => 32,
        (_, true, false) => 8 * scheme.groups_per_block(),
        _ => 16,
    }
}

fn copy(_: &GpuLayout, row: &[u8], words: &mut [u32]) {
    bytemuck::cast_slice_mut(words)[..row.len()].copy_from_slice(row);
}

fn pack<F: BlockFormat>(layout: &GpuLayout, row: &[u8], words: &mut [u32]) {
    let (scheme, scales_at, floats_at) = (F::SCHEME, layout.scales_at(), layout.floats_at());
    for (index, file_block) in row.chunks_exact(F::TYPE.block().1).enumerate() {
        let scales = F::file_scales(file_block);
        let floats = u32::from(scales.scale.to_bits()) | u32::from(scales.min.to_bits()) << 16;
        if scheme.blocks_per_strip() > 1 {
            words[floats_at + index] = floats;
        }
        for inner in 0..scheme.blocks_per_strip() {
            let block = index * scheme.blocks_per_strip() + inner;
            let codes =
                bytemuck::cast([F::file_codes(file_block, 2 * inner), F::file_codes(file_block, 2 * inner + 1)]);
            let (first, mut own) = (block * words_per_block(scheme), floats);
            if scheme.nested {
                own = nested_scales(scheme, &scales, inner);
            }
            if let Some(codebook) = scheme.codebook {
                for nth in 0..codebook.indices_per_block() {
                    let entry = F::file_index(file_block, codebook.indices_per_block() * inner + nth) as u32;
                    words[first + nth / 4] |= (entry & 255) << (nth % 4 * 8);
                    own |= entry >> 8 << (8 + nth * (codebook.index_bits() - 8));
                }
            }
            if scheme.bits > 0 {
                let planes = first + index_words(scheme);
                split_into_planes(scheme.bits, codes, &mut words[planes..][..scheme.bits]);
            }
            if scale_bits(scheme) > 0 {
                let bit = block * scale_bits(scheme);
                words[scales_at + bit / 32] |= own << (bit % 32);
            }
        }
    }
}

/// `groups` holds a block's 32 codes, one to a byte.
#[inline(always)]
fn split_into_planes(bits: usize, groups: [u32; 8], words: &mut [u32]) {
    let low = low_bits(bits);
    for (group, codes) in groups.into_iter().enumerate() {
        // Only signed bytes fit a packed dot product.
        let codes = if bits == 8 { codes ^ 0x8080_8080 } else { codes };
        let mut put = |first: usize, width: usize, codes: u32| {
            words[first + group * width / 8] |= (codes & (((1 << width) - 1) * 0x0101_0101)) << (group * width % 8);
        };
        put(0, low, codes);
        if bits > low {
            put(low, bits - low, codes >> low);
        }
    }
}

/// The integer scales of one block, as nibbles or as two bytes: one for each 16 columns, or else its scale and its min.
#[inline(always)]
fn nested_scales(scheme: Scheme, scales: &RowScales, block: usize) -> u32 {
    let (scale, min) = (|group: usize| scales.group_scales[group] as u8, |group: usize| scales.group_mins[group] as u8);
    let bytes = match scheme.groups_per_block() {
        1 => [scale(block), min(block)],
        _ if scheme.nibble_gain.is_some() => [scale(2 * block) | scale(2 * block + 1) << 4, 0],
        _ => [2 * block, 2 * block + 1].map(|group| scale(group) | min(group) << 4),
    };
    u16::from_le_bytes(bytes).into()
}

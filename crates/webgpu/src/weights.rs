//! A model's weights on the GPU.

use crate::device::{Buffer, Device};
use crate::profile::Profile;
use crate::shaders::Shaders;
use minijinja::{Value, context};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use weft_core::backend::{WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::plan::Weight;
use weft_quant::BLOCK;
use weft_quant::gpu_layout::{GpuLayout, PANEL, index_words, low_bits, scale_bits};

/// Keeps a mat-vec's grid within the 65,535 workgroups that a dimension may have, even for four smaller matrices at once.
const MAX_PIECE_PANELS: u64 = 1 << 14;

/// One model's weights, and the shaders that its sessions share.
pub struct Gpu {
    pub device: Rc<Device>,
    /// The variants that programs are built with from now on.
    pub profile: Cell<Profile>,
    pub(super) shaders: Shaders,
    /// All weights that are vectors, so that they take a kernel one binding.
    pub(super) vectors: Option<Buffer>,
    pub(super) tensors: Vec<GpuTensor>,
    /// The panel that is being packed. No other weights are ever on the heap.
    pub(super) panel: Vec<[u32; PANEL]>,
}

pub enum GpuTensor {
    /// Its part of the buffer of vectors, in `vec4f`.
    Vector(Range<usize>),
    GpuMatrix(GpuMatrix),
}

pub struct GpuMatrix {
    pub layout: GpuLayout,
    pub rows: usize,
    pub pieces: Vec<Piece>,
}

/// Some rows of a matrix: as many whole panels as one binding holds.
pub struct Piece {
    pub buffer: Buffer,
    pub rows: Range<usize>,
}

impl GpuMatrix {
    pub fn can_share_kernel(&self) -> bool {
        self.pieces.len() == 1 && self.rows.div_ceil(PANEL) < MAX_PIECE_PANELS as usize
    }

    /// The settings with which `matrix.wgsl` reads this matrix.
    pub fn describe(&self) -> Value {
        let layout = &self.layout;
        let (bits, row_words, first_panel) = (layout.bits(), layout.row_words(), layout.codebook().len() / 16);
        let Some(scheme) = layout.scheme else {
            return context! { is_float => true, kind => format!("{:?}", layout.kind), bits, row_words, first_panel };
        };
        let is_signed = scheme.has_wide_codes();
        let flipped = if is_signed { 0x8080_8080 } else { 0 };
        context! {
            bits,
            row_words,
            is_signed,
            low_bits => low_bits(bits),
            zero => if is_signed { 0 } else { scheme.zero },
            levels => scheme.table.map(|table| bytemuck::cast::<_, [u32; 4]>(table).map(|word| word ^ flipped).to_vec()),
            index_words => index_words(scheme),
            high_bits => scheme.codebook.map(|codebook| codebook.index_bits() - 8),
            nibble_gain => scheme.nibble_gain,
            blocks_per_strip => scheme.blocks_per_strip(),
            first_panel,
            has_min => scheme.has_min,
            nested => scheme.nested,
            by_halves => scheme.group < BLOCK,
            scale_bits => scale_bits(scheme),
            scales_at => layout.scales_at(),
            floats_at => layout.floats_at(),
        }
    }
}

impl Gpu {
    pub fn new(device: Rc<Device>, profile: Profile) -> Self {
        let (shaders, vectors, tensors, panel) = Default::default();
        Self { device, profile: profile.into(), shaders, vectors, tensors, panel }
    }

    /// Another GPU with the same shapes, in whose weights kernels can be checked. It has only these of the matrices.
    pub(super) fn stand_in(&self, matrices: &[Weight]) -> Result<Self> {
        let tensor = |(number, tensor): (usize, &GpuTensor)| match tensor {
            GpuTensor::Vector(place) => Ok(GpuTensor::Vector(place.clone())),
            GpuTensor::GpuMatrix(GpuMatrix { layout, rows, .. }) if matrices.contains(&Weight(number)) => self
                .allocate_matrix(&WeightShape {
                    kind: layout.kind,
                    rows: *rows,
                    columns: layout.columns,
                    usage: WeightUse::Matrix,
                }),
            GpuTensor::GpuMatrix(_) => Ok(GpuTensor::Vector(0..0)),
        };
        Ok(Self {
            tensors: self.tensors.iter().enumerate().map(tensor).collect::<Result<_>>()?,
            vectors: Some(self.device.buffer(self.vectors().bytes, "the check")?),
            ..Self::new(self.device.clone(), self.profile.get())
        })
    }

    pub(super) fn vectors(&self) -> &Buffer {
        self.vectors.as_ref().expect("the weights are allocated")
    }

    pub(super) fn vector(&self, Weight(weight): Weight) -> Range<usize> {
        let GpuTensor::Vector(vector) = &self.tensors[weight] else {
            unreachable!("the plan takes a matrix for a vector")
        };
        vector.clone()
    }

    pub(super) fn matrix(&self, Weight(weight): Weight) -> &GpuMatrix {
        let GpuTensor::GpuMatrix(matrix) = &self.tensors[weight] else {
            unreachable!("the plan takes a vector for a matrix")
        };
        matrix
    }

    /// Fills a matrix with some whole panels of rows, again and again. The GPU copies them, from a buffer of their own.
    pub(super) fn fill(&self, GpuMatrix { layout, pieces, .. }: &GpuMatrix, rows: &[u8]) -> Result<()> {
        let (panels, mut packed) = (rows.chunks(PANEL * layout.kind.row_bytes(layout.columns)), Vec::new());
        let (count, panel_bytes) = (panels.len(), layout.panel_bytes());
        let source = self.device.buffer(count as u64 * panel_bytes, "the check")?;
        for (index, rows) in (0..).zip(panels) {
            layout.pack_panel(rows, &mut packed);
            source.write(index * panel_bytes, &packed);
        }
        for Piece { buffer, rows } in pieces {
            let (mut done, total) = (0, rows.len().div_ceil(PANEL));
            while done < total {
                let first = (rows.start / PANEL + done) % count;
                let [from, to, length] = [first, done, (count - first).min(total - done)];
                source.copy_to(from as u64 * panel_bytes, buffer, layout.panel_at(to), length as u64 * panel_bytes);
                done += length;
            }
        }
        Ok(())
    }

    pub(super) fn allocate_matrix(&self, &WeightShape { kind, rows, columns, .. }: &WeightShape) -> Result<GpuTensor> {
        let layout = GpuLayout::new(kind, columns);
        let room = self.device.binding_bytes.get().saturating_sub(layout.panel_at(0));
        let piece_rows = PANEL * (room / layout.panel_bytes()).clamp(1, MAX_PIECE_PANELS) as usize;
        let pieces = (0..rows).step_by(piece_rows).map(|first| {
            let rows = first..rows.min(first + piece_rows);
            let buffer = self.device.buffer(layout.panel_at(rows.len().div_ceil(PANEL)), "the weights")?;
            if layout.panel_at(0) > 0 {
                buffer.write(0, layout.codebook());
            }
            Ok(Piece { buffer, rows })
        });
        Ok(GpuTensor::GpuMatrix(GpuMatrix { layout, rows, pieces: pieces.collect::<Result<_>>()? }))
    }
}

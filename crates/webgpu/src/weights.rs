//! A model's weights on the GPU.

use crate::device::{Buffer, Device};
use crate::shaders::Shaders;
use minijinja::{Value, context};
use std::ops::Range;
use std::rc::Rc;
use weft_core::backend::{WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::plan::Weight;
use weft_quant::BLOCK;
use weft_quant::gpu_layout::{GpuLayout, PANEL, low_bits, scale_bits};

/// Keeps a mat-vec's grid within the 65,535 workgroups that a dimension may have, even for three matrices at once.
const MAX_PIECE_PANELS: u64 = 1 << 14;

/// One model's weights, and the shaders that its sessions share.
pub struct Gpu {
    pub device: Rc<Device>,
    pub(super) shaders: Shaders,
    pub(super) tensors: Vec<GpuTensor>,
    /// The panel that is being packed. No other weights are ever on the heap.
    pub(super) panel: Vec<[u32; PANEL]>,
}

pub enum GpuTensor {
    Vector(Buffer),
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
    /// The settings with which `matrix.wgsl` reads this matrix.
    pub fn describe(&self) -> Value {
        let layout = &self.layout;
        let (bits, row_words) = (layout.bits(), layout.row_words());
        let Some(scheme) = layout.scheme else {
            return context! { is_float => true, kind => format!("{:?}", layout.kind), bits, row_words };
        };
        let is_signed = scheme.has_wide_codes();
        context! {
            bits,
            row_words,
            is_signed,
            low_bits => low_bits(bits),
            zero => if is_signed { 0 } else { scheme.zero },
            has_levels => scheme.table.is_some(),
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
    pub fn new(device: Rc<Device>) -> Self {
        Self { shaders: Shaders::new(device.features), device, tensors: Vec::new(), panel: Vec::new() }
    }

    pub(super) fn vector(&self, Weight(weight): Weight) -> &Buffer {
        let GpuTensor::Vector(vector) = &self.tensors[weight] else {
            unreachable!("the plan takes a matrix for a vector")
        };
        vector
    }

    pub(super) fn matrix(&self, Weight(weight): Weight) -> &GpuMatrix {
        let GpuTensor::GpuMatrix(matrix) = &self.tensors[weight] else {
            unreachable!("the plan takes a vector for a matrix")
        };
        matrix
    }

    pub(super) fn allocate_one(&self, &WeightShape { kind, rows, columns, usage }: &WeightShape) -> Result<GpuTensor> {
        if usage == WeightUse::Vector {
            return self.device.buffer(4 * columns as u64, "the weights").map(GpuTensor::Vector);
        }
        let layout = GpuLayout::new(kind, columns);
        let piece_rows = PANEL * (self.device.binding_bytes / layout.panel_bytes()).clamp(1, MAX_PIECE_PANELS) as usize;
        let pieces = (0..rows).step_by(piece_rows).map(|first| {
            let rows = first..rows.min(first + piece_rows);
            let bytes = rows.len().div_ceil(PANEL) as u64 * layout.panel_bytes();
            Ok(Piece { buffer: self.device.buffer(bytes, "the weights")?, rows })
        });
        Ok(GpuTensor::GpuMatrix(GpuMatrix { layout, rows, pieces: pieces.collect::<Result<_>>()? }))
    }
}

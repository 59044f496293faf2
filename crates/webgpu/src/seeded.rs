//! Random weights of any type, for checks and measurements that must not wait for a model's own.

use fastrand::Rng;
use half::{bf16, f16};
use weft_core::TensorType;
use weft_quant::gpu_layout::GpuLayout;

/// So many weights as a file stores them. They are about as large as `size`.
pub fn weights(kind: TensorType, count: usize, size: f32, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; kind.row_bytes(count)];
    rng.fill(&mut bytes);
    let scheme = GpuLayout::new(kind, 0).scheme;
    // About how large the numbers are that a block's scale and its min multiply.
    let magnitudes = scheme.map_or([1.0; 2], |scheme| {
        let code = match scheme.table.is_some() || scheme.codebook.is_some() {
            true => i32::from(scheme.zero) / 2,
            false => (1 << scheme.bits) / if scheme.has_min { 2 } else { 4 },
        };
        let integer_scale = if scheme.nested { (2 << scheme.bits).min(64) } else { 1 };
        let group_scale = scheme.nibble_gain.map_or(integer_scale, |gain| (8.0 * gain) as i32);
        [(code * group_scale) as f32, group_scale as f32]
    });
    let has_min = scheme.is_some_and(|scheme| scheme.has_min);
    for block in bytes.chunks_exact_mut(kind.block().1) {
        let mut draw = || size * (4.0 * rng.f32() - 2.0);
        match kind {
            TensorType::F32 => block.copy_from_slice(&draw().to_le_bytes()),
            TensorType::F16 => block.copy_from_slice(&f16::from_f32(draw()).to_le_bytes()),
            TensorType::BF16 => block.copy_from_slice(&bf16::from_f32(draw()).to_le_bytes()),
            _ => {
                let scale = draw() / magnitudes[0];
                let min = if has_min { draw() / magnitudes[1] } else { 0.0 };
                weft_quant::write_scales(kind, block, [scale, min].map(f16::from_f32));
            }
        }
    }
    bytes
}

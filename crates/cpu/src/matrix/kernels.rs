//! Chooses how a matrix is packed, and which instructions multiply it.

use super::dot::{Dot, FourWay, OneWay, TwoWay, Widened};
use super::float::{self, BF16, F16, F32};
use super::operands::prepare;
use super::packing::Packed;
use super::panel::{MatrixKernels, Panel, PanelSums};
use super::quantized::{self, multiply_one};
use super::rotated::{ROTATED_COLUMNS, Rotated};
use super::split::{Bounds, MAX_SPLIT_COLUMNS, Split};
use crate::processor::{Processor, RelaxedDotKind};
use crate::simd::{RELAXED, v128};
use crate::threads::Pool;
use weft_core::TensorType;
use weft_core::backend::{WeightShape, WeightUse};
use weft_quant::{BlockFormat, FormatVisitor, visit_format};

/// Whether this build has the kernels for processors without relaxed SIMD. Native builds have all, for the tests.
const PLAIN: bool = !RELAXED || cfg!(not(target_arch = "wasm32"));

/// Evaluates `$make::<$packed, D>()` with the fastest [`Dot`]. The conditions on constants keep the others from being
/// compiled.
macro_rules! with_dot {
    ($make:ident::<$packed:ty>($processor:expr)) => {{
        use RelaxedDotKind::*;
        let Processor { relaxed_dot, is_arm } = $processor;
        let is_narrow = const { !<$packed as Packed>::SCHEME.has_wide_codes() };
        match relaxed_dot {
            Absent if PLAIN && is_narrow && is_arm => $make::<$packed, OneWay>(),
            Signed if RELAXED && is_narrow && is_arm => $make::<$packed, FourWay<true, false, true>>(),
            Signed if RELAXED && is_narrow => $make::<$packed, FourWay<true, false, false>>(),
            Unsigned if RELAXED && is_narrow => $make::<$packed, FourWay<false, false, false>>(),
            Signed if RELAXED && !is_narrow && is_arm => $make::<$packed, FourWay<true, true, true>>(),
            Signed if RELAXED && !is_narrow => $make::<$packed, FourWay<true, true, false>>(),
            Unsigned if RELAXED && !is_narrow => $make::<$packed, FourWay<false, true, false>>(),
            Absent if PLAIN && is_narrow => $make::<$packed, Widened<false>>(),
            _ if RELAXED && is_narrow => $make::<$packed, TwoWay>(),
            _ if !is_narrow => $make::<$packed, Widened<true>>(),
            _ => unreachable!("only the relaxed build has a relaxed dot product"),
        }
    }};
}

/// The mat-vec that gives upper bounds for the outputs of a [`Split`] matrix.
pub struct BoundKernels {
    pub prepare: for<'a> fn(&Pool, input: &[v128], tokens: usize, scratch: &'a mut [v128]) -> &'a [v128],
    pub multiply_one: fn(&Panel<'_>, prepared: &[v128], out: &mut [PanelSums]),
}

/// `Narrow` multiplies the high bits, and `Wide` whole codes.
fn split<Narrow: Dot, Wide: Dot>() -> (MatrixKernels, Option<BoundKernels>) {
    let bounds = BoundKernels { prepare: prepare::<Bounds, Narrow>, multiply_one: multiply_one::<Bounds, Narrow> };
    (quantized::kernels::<Split, Wide>(), Some(bounds))
}

/// A split matrix has fewer bytes to read but takes longer to unpack, so it pays where the memory is the limit. VNNI reaches
/// that limit with one core. Other x86 cores are slower, and Arm's have more bandwidth each.
fn splitting_pays(processor: Processor, threads: usize) -> bool {
    threads >= 4 || !processor.is_arm && processor.relaxed_dot != RelaxedDotKind::Overflows
}

impl FormatVisitor for Processor {
    type Output = MatrixKernels;

    fn visit<F: BlockFormat>(self) -> MatrixKernels {
        use quantized::kernels;
        with_dot!(kernels::<F>(self))
    }
}

pub fn kernels_for(shape: WeightShape, processor: Processor, threads: usize) -> (MatrixKernels, Option<BoundKernels>) {
    use quantized::kernels;
    let kernels = match (shape.kind, shape.usage) {
        (TensorType::Q8_0, WeightUse::Output)
            if RELAXED && shape.columns <= MAX_SPLIT_COLUMNS && splitting_pays(processor, threads) =>
        {
            return match (processor.relaxed_dot, processor.is_arm) {
                (RelaxedDotKind::Unsigned, _) => split::<FourWay<false, false, false>, FourWay<false, true, false>>(),
                (RelaxedDotKind::Signed, false) => split::<FourWay<true, false, false>, FourWay<true, true, false>>(),
                (RelaxedDotKind::Signed, true) => split::<FourWay<true, false, true>, FourWay<true, true, true>>(),
                _ => split::<TwoWay, Widened<true>>(),
            };
        }
        (TensorType::F16, WeightUse::Approximate) if shape.columns.is_multiple_of(ROTATED_COLUMNS) => {
            with_dot!(kernels::<Rotated>(processor))
        }
        (TensorType::F32, _) => float::kernels::<F32>(),
        (TensorType::F16, _) => float::kernels::<F16>(),
        (TensorType::BF16, _) => float::kernels::<BF16>(),
        (kind, _) => visit_format(kind, processor).expect("every other type is quantised"),
    };
    (kernels, None)
}

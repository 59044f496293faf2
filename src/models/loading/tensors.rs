//! The tensors that a model needs, and how each is rearranged on its way to the back end.

use crate::models::graph::{TensorRole, TensorUsage};
use weft_core::TensorType;
use weft_core::backend::{ROW_RUN, WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::Weight;
use weft_formats::{TensorInfo, TensorLayout};
use weft_quant::widen_floats;

/// A tensor of the files that the model uses.
pub struct TensorToLoad {
    pub info: TensorInfo,
    pub usage: TensorUsage,
    /// Its type in the back end, which differs from the file's if it is quantised while loading.
    pub stored_as: TensorType,
    pub stored_for: WeightUse,
}

impl TensorToLoad {
    /// Whether it is read whole, as one vector of F32.
    pub fn is_vector(&self) -> bool {
        matches!(
            self.usage.role,
            TensorRole::Vector | TensorRole::ConvKernel | TensorRole::Constant | TensorRole::Bound
        )
    }

    /// Whether it plays a part in the model's answers.
    pub fn is_in_fingerprint(&self) -> bool {
        self.usage.role != TensorRole::Duplicate && !self.usage.only_drafts
    }

    /// Constants, such as RoPE's factors, are not learned.
    pub fn parameter_count(&self) -> u64 {
        let is_learned = self.is_in_fingerprint()
            && self.usage.role != TensorRole::Constant
            && self.info.layout != TensorLayout::Scales;
        u64::from(is_learned) * self.info.rows as u64 * self.info.columns as u64
    }

    /// How many rows must have arrived before any of them can be stored.
    pub fn rows_per_run(&self) -> usize {
        match self.info.layout {
            _ if self.is_vector() => self.info.rows,
            TensorLayout::Transposed => self.info.rows / self.info.matrices,
            _ => ROW_RUN,
        }
    }

    /// The name that GGUF has for the weight that it is part of.
    pub fn weight_name(&self) -> String {
        self.info.name.replace("_exps.0.", "_exps.")
    }

    /// A run of rows with its [`TensorUsage::padding`]. In every type, bytes that are all zeros stand for zeros.
    pub fn padded(&self, first_row: usize, run: &[u8]) -> Result<Box<[u8]>> {
        let (WeightShape { rows, columns, .. }, row_bytes) = (self.shape(), self.info.row_bytes());
        let count = if first_row + ROW_RUN < self.info.rows { ROW_RUN } else { rows - first_row };
        let padded_bytes = self.info.kind.row_bytes(columns);
        let mut padded = zeroed((count * padded_bytes) as u64, "loading")?;
        for (out, row) in padded.chunks_mut(padded_bytes).zip(run.chunks(row_bytes)) {
            out[..row_bytes].copy_from_slice(row);
        }
        Ok(padded)
    }

    pub fn shape(&self) -> WeightShape {
        let (columns, rows) = (self.info.columns + self.usage.padding[0], self.info.rows + self.usage.padding[1]);
        let (kind, usage) = (TensorType::F32, WeightUse::Vector);
        match self.is_vector() {
            true => WeightShape { kind, rows: 1, columns: (rows * columns).next_multiple_of(4), usage },
            false => {
                WeightShape { kind: self.stored_as, rows: rows * self.usage.place.1, columns, usage: self.stored_for }
            }
        }
    }
}

/// The first tensor of each [`Weight`] that the back end keeps, in their order.
pub fn in_weight_order(tensors: &[TensorToLoad]) -> impl Iterator<Item = &TensorToLoad> {
    let mut ordered = vec![None; tensors.len()];
    for tensor in
        tensors.iter().filter(|tensor| tensor.usage.place.0 == 0 && tensor.info.layout != TensorLayout::Scales)
    {
        if let Some(Weight(number)) = tensor.usage.weight {
            ordered[number] = Some(tensor);
        }
    }
    ordered.into_iter().flatten()
}

/// Widens a whole tensor of floats to one F32 vector, padded with zeros.
pub fn to_vector(to_load: &TensorToLoad, bytes: &[u8]) -> Result<Box<[f32]>> {
    let (tensor, len) = (&to_load.info, to_load.info.rows * to_load.info.columns);
    let mut floats = zeroed(to_load.shape().columns as u64, "loading")?;
    if to_load.usage.role == TensorRole::ConvKernel {
        widen_floats(tensor.kind, &transpose(bytes, tensor.rows, tensor.kind.row_bytes(1))?, &mut floats[..len]);
    } else {
        widen_floats(tensor.kind, bytes, &mut floats[..len]);
    }
    match tensor.layout {
        TensorLayout::MinusOne => floats[..len].iter_mut().for_each(|gain| *gain += 1.0),
        TensorLayout::Logarithm => floats[..len].iter_mut().for_each(|rate| *rate = -rate.exp()),
        _ => {}
    }
    Ok(floats)
}

/// Transposes a matrix of `rows` rows, whose numbers take `size` bytes each.
pub fn transpose(bytes: &[u8], rows: usize, size: usize) -> Result<Box<[u8]>> {
    fn with<const SIZE: usize>(from: &[u8], rows: usize, to: &mut [u8]) {
        let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
        let columns = from.len() / rows;
        // Taking 32 rows at a time keeps them in the processor's cache.
        for first in (0..rows).step_by(32) {
            for (column, out) in to.chunks_exact_mut(rows).enumerate() {
                (first..rows.min(first + 32)).for_each(|row| out[row] = from[row * columns + column]);
            }
        }
    }
    let mut out = zeroed(bytes.len() as u64, "loading")?;
    (if size == 2 { with::<2> } else { with::<4> })(bytes, rows, &mut out);
    Ok(out)
}

//! Where a tensor lies in its file.

use weft_core::TensorType;
use weft_core::error::{Result, ensure};

/// A tensor as rows of `columns` contiguous weights; a vector has one row.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    pub name: String,
    pub kind: TensorType,
    pub columns: usize,
    pub rows: usize,
    /// Which of the model's weight files holds it, and from which byte.
    pub file: usize,
    pub offset: u64,
    pub layout: TensorLayout,
    /// GGUF's id of its type, if Weft lacks that. Then `kind` means nothing, and the model loads only if it can do
    /// without the tensor.
    pub unknown_type: Option<u32>,
}

/// How a checkpoint's tensor differs from its form in GGUF. The loader makes up for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorLayout {
    Plain,
    /// The file has it column by column. `rows` and `columns` describe the result.
    Transposed,
    /// The file has each of a norm's weights less one, as Gemma's checkpoints do.
    MinusOne,
}

impl TensorInfo {
    const MAX_COLUMNS: u64 = 1 << 20;
    const MAX_ROWS: u64 = 1 << 24;

    /// `shape` starts with the row length.
    pub fn new(name: String, kind: TensorType, shape: &[u64], offset: u64) -> Result<Self> {
        let columns = shape.first().copied().unwrap_or(1);
        let rows = shape.iter().skip(1).fold(1, |rows: u64, &size| rows.saturating_mul(size));
        ensure!(
            (1..=Self::MAX_COLUMNS).contains(&columns) && (1..=Self::MAX_ROWS).contains(&rows),
            InvalidModel,
            "tensor {name} has shape {shape:?}; the limits are 1 to {} columns and 1 to {} rows",
            Self::MAX_COLUMNS,
            Self::MAX_ROWS
        );
        let block = kind.block().0 as u64;
        ensure!(
            columns.is_multiple_of(block),
            InvalidModel,
            "tensor {name} has rows of {columns} weights, which are not whole {kind:?} blocks of {block}"
        );
        ensure!(offset < 1 << 48, InvalidModel, "tensor {name} has the impossible offset {offset}");
        Ok(Self {
            name,
            kind,
            columns: columns as usize,
            rows: rows as usize,
            file: 0,
            offset,
            layout: TensorLayout::Plain,
            unknown_type: None,
        })
    }

    pub fn require_known_type(&self) -> Result<()> {
        self.unknown_type.map_or(Ok(()), |id| TensorType::from_id(id, &self.name).map(drop))
    }

    pub fn bytes(&self) -> u64 {
        self.kind.row_bytes(self.columns) as u64 * self.rows as u64
    }

    pub fn end(&self) -> u64 {
        self.offset + self.bytes()
    }
}

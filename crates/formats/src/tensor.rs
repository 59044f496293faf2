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
    /// How many matrices, one for each expert, its rows are made of.
    pub matrices: usize,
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
    /// The file has it column by column, or each of its matrices so. `rows` and `columns` describe the result.
    Transposed,
    /// A convolution's kernel, `[row][channel][tap]`, whose channels and taps together are the columns.
    Flattened,
    /// The file has each of a norm's weights less one, as Gemma's checkpoints do.
    MinusOne,
    /// The file has ln(−x) for each x, as for the rates at which a recurrent state decays.
    Logarithm,
    /// Only the codes of its MXFP4 blocks. Another tensor of the same name, but for [`TensorInfo::SCALES`], has the rest.
    Codes,
    /// Only the scales of its MXFP4 blocks.
    Scales,
}

impl TensorInfo {
    /// What follows a matrix's name in that of its [`TensorLayout::Scales`].
    pub const SCALES: &str = ".scales";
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
            matrices: (rows / shape.get(1).unwrap_or(&1)) as usize,
            file: 0,
            offset,
            layout: TensorLayout::Plain,
            unknown_type: None,
        })
    }

    pub fn require_known_type(&self) -> Result<()> {
        self.unknown_type.map_or(Ok(()), |id| TensorType::from_id(id, &self.name).map(drop))
    }

    /// The bytes that the file has for each row.
    pub fn row_bytes(&self) -> usize {
        match self.layout {
            TensorLayout::Codes => self.columns / 2,
            TensorLayout::Scales => self.columns / 32,
            _ => self.kind.row_bytes(self.columns),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.row_bytes() as u64 * self.rows as u64
    }

    pub fn end(&self) -> u64 {
        self.offset + self.bytes()
    }
}

//! The safetensors container: a length, a JSON table of tensors, and their bytes.

use super::json::{MAX_VALUES, parse};
use crate::manifest::{MAX_HEADER_BYTES, check_tensor_count, describe_start};
use crate::{Header, TensorInfo, TensorLayout};
use serde::Deserialize;
use weft_core::TensorType;
use weft_core::error::{Result, bail, ensure, error};

/// A file's tensors, in the order of their bytes.
pub type Shard = Vec<StoredTensor>;

/// A tensor as the header lists it. It may have any type: only those that the model needs must have one that Weft
/// reads.
#[derive(Debug, Deserialize)]
pub struct StoredTensor {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    data_start: u64,
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

pub fn read_header(start: &[u8]) -> Result<Header<Shard>> {
    let Some((&length, rest @ [first, ..])) = start.split_first_chunk() else { return Ok(Header::Needs(9)) };
    let length = u64::from_le_bytes(length);
    ensure!(
        *first == b'{' || first.is_ascii_whitespace(),
        InvalidModel,
        "not a safetensors file: {}",
        describe_start(start)
    );
    let (fits, limit) = (length <= MAX_HEADER_BYTES as u64, MAX_HEADER_BYTES >> 20);
    ensure!(fits, InvalidModel, "the safetensors header is damaged, or longer than the limit of {limit} MiB");
    let Some(table) = rest.get(..length as usize) else { return Ok(Header::Needs(8 + length as usize)) };

    let mut table: serde_json::Map<_, _> = parse("the safetensors header", table, MAX_VALUES)?;
    table.remove("__metadata__");
    check_tensor_count(table.len())?;
    let stored = |(name, entry): (String, _)| match serde_json::from_value(entry) {
        Ok(entry) => Ok(StoredTensor { name, data_start: 8 + length, ..entry }),
        Err(cause) => Err(error!(InvalidModel, "cannot read tensor {name}: {cause}")),
    };
    let mut tensors = table.into_iter().map(stored).collect::<Result<Shard>>()?;
    tensors.sort_unstable_by_key(|tensor| tensor.data_offsets);
    if let Some([a, b]) = tensors.array_windows().find(|[a, b]| a.data_offsets[1] > b.data_offsets[0]) {
        bail!(InvalidModel, "tensors {} and {} overlap", a.name, b.name);
    }
    Ok(Header::Complete(tensors))
}

impl StoredTensor {
    pub fn describe(self, layout: TensorLayout) -> Result<TensorInfo> {
        let Self { name, data_start, dtype, mut shape, data_offsets: [begin, end] } = self;
        shape.reverse();
        let kind = match (dtype.as_str(), layout, &mut shape[..]) {
            ("U8", TensorLayout::Codes, [16, blocks, ..]) => {
                *blocks = blocks.saturating_mul(32);
                shape.remove(0);
                TensorType::MXFP4
            }
            ("U8", TensorLayout::Scales, [blocks, ..]) => {
                *blocks = blocks.saturating_mul(32);
                TensorType::MXFP4
            }
            (_, TensorLayout::Codes | TensorLayout::Scales, _) => {
                bail!(InvalidModel, "tensor {name} does not have the type and shape of MXFP4 blocks")
            }
            ("F32", ..) => TensorType::F32,
            ("F16", ..) => TensorType::F16,
            ("BF16", ..) => TensorType::BF16,
            _ => {
                bail!(Unsupported, "tensor {name} has type {dtype}; in safetensors files Weft reads F32, F16 and BF16")
            }
        };
        match (layout, &mut shape[..]) {
            (TensorLayout::Transposed, [columns, rows, ..]) => std::mem::swap(columns, rows),
            (TensorLayout::Flattened, [taps, channels, _]) => (*taps, *channels) = (taps.saturating_mul(*channels), 1),
            _ => {}
        }
        let tensor = TensorInfo { layout, ..TensorInfo::new(name, kind, &shape, data_start.saturating_add(begin))? };
        let (name, bytes) = (&tensor.name, tensor.bytes());
        ensure!(
            end.checked_sub(begin) == Some(bytes),
            InvalidModel,
            "tensor {name} needs {bytes} bytes, but has {begin} to {end}"
        );
        Ok(tensor)
    }
}

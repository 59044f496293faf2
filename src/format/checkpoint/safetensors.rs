//! The safetensors container: a length, a JSON table of tensors, and their bytes.

use super::parse;
use crate::error::{Result, bail, ensure, error};
use crate::format::{Header, MAX_HEADER_BYTES, TensorInfo, TensorType, describe_start};
use serde::Deserialize;

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

/// The tensors of a file that starts with `start`, in the order of their bytes.
pub fn read_header(start: &[u8]) -> Result<Header<Vec<TensorInfo>>> {
    let Some((&length, rest @ [first, ..])) = start.split_first_chunk() else { return Ok(Header::Needs(9)) };
    let length = u64::from_le_bytes(length);
    let plausible = *first == b'{' && length <= MAX_HEADER_BYTES as u64;
    ensure!(plausible, InvalidModel, "not a safetensors file: {}", describe_start(start));
    let Some(table) = rest.get(..length as usize) else { return Ok(Header::Needs(8 + length as usize)) };

    let mut table: serde_json::Map<_, _> = parse("the safetensors header", table)?;
    table.remove("__metadata__");
    let mut tensors =
        table.into_iter().map(|(name, entry)| tensor(name, entry, 8 + length)).collect::<Result<Vec<_>>>()?;
    tensors.sort_unstable_by_key(|tensor| tensor.offset);
    if let Some([a, b]) = tensors.array_windows().find(|[a, b]| a.end() > b.offset) {
        bail!(InvalidModel, "tensors {} and {} overlap", a.name, b.name);
    }
    Ok(Header::Complete(tensors))
}

fn tensor(name: String, entry: serde_json::Value, data_start: u64) -> Result<TensorInfo> {
    let Entry { dtype, mut shape, data_offsets: [begin, end] } =
        serde_json::from_value(entry).map_err(|cause| error!(InvalidModel, "cannot read tensor {name}: {cause}"))?;
    let kind = match dtype.as_str() {
        "F32" => TensorType::F32,
        "F16" => TensorType::F16,
        "BF16" => TensorType::BF16,
        _ => bail!(Unsupported, "tensor {name} has type {dtype}; in safetensors files Weft reads F32, F16 and BF16"),
    };
    shape.reverse();
    let tensor = TensorInfo::new(name, kind, &shape, data_start.saturating_add(begin))?;
    let (name, bytes) = (&tensor.name, tensor.bytes());
    ensure!(
        end.checked_sub(begin) == Some(bytes),
        InvalidModel,
        "tensor {name} needs {bytes} bytes, but has {begin} to {end}"
    );
    Ok(tensor)
}

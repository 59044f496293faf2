//! An adapter as its file has it, whatever the format.

use weft_core::error::{Result, ensure, error};
use weft_formats::TensorInfo;

pub struct AdapterFile {
    /// Only those of its pairs, in the order of their bytes.
    pub tensors: Vec<TensorInfo>,
    pub pairs: Vec<Pair>,
    /// Whether its names and its order of rows are those of a checkpoint, and not GGUF's.
    pub is_from_checkpoint: bool,
    /// What it says that it was trained on. Names are too loose to check by.
    pub base_model: Option<String>,
}

/// The matrices A and B of one module.
pub struct Pair {
    /// The module's name in the file.
    pub path: String,
    /// Indices into [`AdapterFile::tensors`].
    pub matrices: [usize; 2],
    pub rank: usize,
    pub scale: f32,
}

/// Pairs up tensors whose names are a module's and one of the two `suffixes`. Each pair has a scale of 1.
pub fn pair_up(tensors: &[TensorInfo], suffixes: [&str; 2]) -> Result<Vec<Pair>> {
    const MAX_TENSORS: usize = 1 << 13;
    ensure!(tensors.len() <= MAX_TENSORS, Unsupported, "the adapter has over {MAX_TENSORS} tensors");
    let mut pairs = Vec::new();
    for (index, TensorInfo { name, .. }) in tensors.iter().enumerate() {
        let found = (0..2).find_map(|side| Some((side, name.strip_suffix(suffixes[side])?)));
        let unsupported = || {
            error!(
                Unsupported,
                "the adapter has tensor {name:.200}; Weft applies only the A and B of a layer's matrices"
            )
        };
        let (side, path) = found.ok_or_else(unsupported)?;
        let partner = tensors.iter().position(|other| other.name.strip_suffix(suffixes[1 - side]) == Some(path));
        let partner =
            partner.ok_or_else(|| error!(InvalidModel, "tensor {path:.200}{} is missing", suffixes[1 - side]))?;
        if side == 0 {
            let (rank, other) = (tensors[index].rows, tensors[partner].columns);
            ensure!(rank == other, InvalidModel, "the matrices of {path:.200} have the ranks {rank} and {other}");
            pairs.push(Pair { path: path.into(), matrices: [index, partner], rank, scale: 1.0 });
        }
    }
    Ok(pairs)
}

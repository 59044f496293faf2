//! Streams weights into a back end. A *run* of a few rows is read, checked, quantised if need be, handed over and
//! forgotten, so a file is never in memory as a whole.

use super::split_blocks::SplitBlocks;
use super::tensors::{TensorToLoad, in_weight_order, to_vector, transpose};
use super::tied_weights::TiedWeightsCheck;
use crate::models::graph::{Constants, TensorRole, TensorUsage};
use weft_core::backend::{Backend, ROW_RUN, WeightShape};
use weft_core::error::{Result, bail, ensure, error};
use weft_formats::{TensorInfo, TensorLayout};
use xxhash_rust::xxh3::Xxh3Default;

/// Takes the files' bytes in order, in pieces of any size.
pub struct WeightReader<B> {
    pub(super) backend: B,
    pub(super) tensors: Vec<TensorToLoad>,
    pub(super) constants: Constants,
    /// Hashes the settings and the weights. Saved states hold the result, so what goes into it must never change.
    pub(super) fingerprint: Xxh3Default,
    /// A multi-token head with damaged weights is left out, since no answer depends on it.
    pub(super) is_head_sound: bool,
    pub(super) tied_weights: Option<Box<TiedWeightsCheck>>,
    split_blocks: SplitBlocks,
    /// The index of the tensor that is arriving, and how many of its rows are stored.
    tensor: usize,
    row: usize,
    /// The first bytes of a run that continues in the next piece.
    partial: Vec<u8>,
    /// A buffer for the current run, once quantised.
    quantized: Vec<u8>,
    /// Hashes all bytes that the fingerprint leaves out, for [`Self::checksum`].
    unread: Xxh3Default,
    discards_weights: bool,
}

impl<B: Backend> WeightReader<B> {
    /// The tensors must be in the order of their files and offsets.
    pub(super) fn new(tensors: Vec<TensorToLoad>, fingerprint: Xxh3Default, backend: B) -> Self {
        Self {
            backend,
            tensors,
            constants: Vec::new(),
            fingerprint,
            is_head_sound: true,
            tied_weights: None,
            split_blocks: SplitBlocks::default(),
            tensor: 0,
            row: 0,
            partial: Vec::new(),
            quantized: Vec::new(),
            unread: Xxh3Default::new(),
            discards_weights: false,
        }
    }

    /// This comes before any weight is written, so a model that cannot fit is refused before they are read.
    pub fn allocate(&mut self) -> Result<()> {
        self.backend.allocate(&self.shapes())?;
        let run_bytes =
            |tensor: &TensorToLoad| tensor.info.bytes() / tensor.info.rows as u64 * tensor.rows_per_run() as u64;
        let longest = self.tensors.iter().map(run_bytes).max().unwrap_or(0);
        let out_of_memory = |_| error!(OutOfMemory, "cannot allocate {} MB for loading", longest.div_ceil(1_000_000));
        self.partial.try_reserve_exact(longest.try_into().unwrap_or(usize::MAX)).map_err(out_of_memory)
    }

    pub fn backend(&self) -> &B {
        &self.backend
    }

    pub fn shapes(&self) -> Vec<WeightShape> {
        in_weight_order(&self.tensors).map(TensorToLoad::shape).collect()
    }

    /// Allocates the weights in another back end, before any was written. After a failure it keeps the one that it has.
    pub fn move_to(&mut self, mut backend: B) -> Result<()> {
        backend.allocate(&self.shapes())?;
        self.backend = backend;
        Ok(())
    }

    /// A hash of all bytes so far, however they were cut into pieces. It also depends on the settings.
    pub fn checksum(&self) -> String {
        format!("{:016x}{:016x}", self.fingerprint.digest(), self.unread.digest())
    }

    /// From now on weights are only checked and hashed. The load can then never be finished.
    pub fn discard_weights(&mut self) {
        self.discards_weights = true;
    }

    /// The offset at which the last needed tensor of a file ends.
    pub fn end(&self, file: usize) -> u64 {
        self.tensors.iter().rfind(|tensor| tensor.info.file == file).map_or(0, |tensor| tensor.info.end())
    }

    /// Takes the piece of `file` that starts at `offset`. Bytes outside the needed tensors are only hashed.
    pub fn write(&mut self, file: usize, offset: u64, piece: &[u8]) -> Result<()> {
        let mut taken = 0;
        while let Some(tensor) = self.tensors.get(self.tensor).filter(|tensor| tensor.info.file == file) {
            let row_bytes = tensor.info.row_bytes();
            let next_byte = tensor.info.offset + self.row as u64 * row_bytes as u64 + self.partial.len() as u64;
            let skip = next_byte.checked_sub(offset).and_then(|skip| usize::try_from(skip).ok());
            let Some(available @ [_, ..]) = skip.and_then(|skip| piece.get(skip..)) else { break };

            let run_bytes = tensor.rows_per_run().min(tensor.info.rows - self.row) * row_bytes;
            let (start, wanted) = (piece.len() - available.len(), available.len().min(run_bytes - self.partial.len()));
            self.unread.update(&piece[taken.min(start)..start]);
            taken = start + wanted;
            if wanted == run_bytes {
                self.store_run(&available[..run_bytes])?;
                continue;
            }
            let mut partial = std::mem::take(&mut self.partial);
            partial.extend_from_slice(&available[..wanted]);
            if partial.len() == run_bytes {
                self.store_run(&partial)?;
                partial.clear();
            }
            self.partial = partial;
        }
        self.unread.update(&piece[taken..]);
        Ok(())
    }

    /// Checks, hashes and stores the next run of the current tensor.
    fn store_run(&mut self, bytes: &[u8]) -> Result<()> {
        let tensor = &self.tensors[self.tensor];
        let (info @ TensorInfo { name, kind, rows, columns, .. }, TensorUsage { role, weight, place, .. }) =
            (&tensor.info, tensor.usage);
        let (is_split, joined) =
            match weight.filter(|_| matches!(info.layout, TensorLayout::Codes | TensorLayout::Scales)) {
                Some(weight) => (true, self.split_blocks.join(weight, info, self.row, bytes)?.unwrap_or_default()),
                None => (false, Vec::new()),
            };
        let is_finite = weft_quant::are_finite(*kind, if is_split { &joined } else { bytes });
        self.is_head_sound &= is_finite;
        ensure!(
            is_finite || tensor.usage.only_drafts || role == TensorRole::Bound,
            InvalidModel,
            "tensor {name} is damaged: it has weights that are infinite or not numbers"
        );
        (if tensor.is_in_fingerprint() { &mut self.fingerprint } else { &mut self.unread }).update(bytes);
        self.tied_weights.iter_mut().for_each(|tied_weights| tied_weights.add(info, bytes));

        let mut write_rows = |weight, first_row: usize, bytes: &[u8]| -> Result<()> {
            let converts = tensor.stored_as != *kind;
            if converts {
                self.quantized.clear();
                weft_quant::quantize(*kind, tensor.stored_as, bytes, &mut self.quantized);
                // A weight can overflow here, since the scales of blocks are F16, as are floats that were narrowed.
                let fits = weft_quant::are_finite(tensor.stored_as, &self.quantized);
                ensure!(fits, InvalidModel, "tensor {name} is damaged: it has weights too large to quantise");
            }
            self.backend.write_rows(weight, place.0 * rows + first_row, if converts { &self.quantized } else { bytes });
            Ok(())
        };
        let mut write_runs = |weight, bytes: &[u8]| {
            let runs = bytes.chunks(ROW_RUN * kind.row_bytes(columns + tensor.usage.padding[0]));
            (self.row..).step_by(ROW_RUN).zip(runs).try_for_each(|(first_row, run)| write_rows(weight, first_row, run))
        };
        match weight {
            _ if self.discards_weights || role == TensorRole::Duplicate => {}
            None => {
                let mut numbers = to_vector(tensor, bytes)?.into_vec();
                numbers.truncate(rows * columns);
                self.constants.push((name.clone(), numbers));
            }
            Some(weight) if tensor.is_vector() => {
                self.backend.write_rows(weight, 0, bytemuck::cast_slice(&to_vector(tensor, bytes)?));
            }
            Some(weight) if info.layout == TensorLayout::Transposed => {
                write_runs(weight, &transpose(bytes, *columns, kind.row_bytes(1))?)?;
            }
            Some(weight) if tensor.usage.padding != [0; 2] => write_runs(weight, &tensor.padded(self.row, bytes)?)?,
            Some(_) if is_split && joined.is_empty() => {}
            Some(weight) => write_runs(weight, if is_split { &joined } else { bytes })?,
        }
        self.row += tensor.rows_per_run();
        if self.row >= *rows {
            (self.tensor, self.row) = (self.tensor + 1, 0);
        }
        Ok(())
    }

    /// Fails unless all weights have been stored.
    pub(super) fn require_whole(&self) -> Result<()> {
        ensure!(!self.discards_weights, Internal, "the weights were discarded");
        if let Some(TensorToLoad { info: TensorInfo { name, file, .. }, .. }) = self.tensors.get(self.tensor) {
            let size = self.end(*file);
            bail!(
                InvalidModel,
                "the file is truncated: it ends before tensor {name} does, and should have {size} bytes"
            );
        }
        self.tied_weights.iter().try_for_each(|tied_weights| tied_weights.check())
    }
}

//! A checkpoint keeps the codes and the scales of MXFP4 in two tensors. The first to arrive waits for the other.

use weft_core::error::{Result, error};
use weft_core::plan::Weight;
use weft_formats::{TensorInfo, TensorLayout};

#[derive(Default)]
pub struct SplitBlocks {
    waiting: Vec<(Weight, TensorLayout, Vec<u8>)>,
}

impl SplitBlocks {
    /// Takes a tensor's rows from `first_row` on. Returns their whole blocks if the other half has arrived.
    pub fn join(
        &mut self,
        weight: Weight,
        info: &TensorInfo,
        first_row: usize,
        rows: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let index =
            self.waiting.iter().position(|(its_weight, ..)| *its_weight == weight).unwrap_or(self.waiting.len());
        if index == self.waiting.len() {
            let (mut whole, megabytes) = (Vec::new(), info.bytes().div_ceil(1_000_000));
            let out_of_memory = |_| error!(OutOfMemory, "cannot allocate {megabytes} MB for loading");
            whole.try_reserve_exact(info.bytes().try_into().unwrap_or(usize::MAX)).map_err(out_of_memory)?;
            self.waiting.push((weight, info.layout, whole));
        }
        let (_, layout, held) = &mut self.waiting[index];
        if *layout == info.layout {
            held.extend_from_slice(rows);
            return Ok(None);
        }
        let (other, mut blocks) = (&held[held.len() / info.rows * first_row..], Vec::new());
        let (scales, codes) = if *layout == TensorLayout::Scales { (other, rows) } else { (rows, other) };
        weft_quant::join_mxfp4(scales, codes, &mut blocks);
        if first_row + rows.len() / info.row_bytes() == info.rows {
            self.waiting.swap_remove(index);
        }
        Ok(Some(blocks))
    }
}

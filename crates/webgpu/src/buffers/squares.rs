//! The importance matrix: sums of the squares of each mat-mul's inputs.

use crate::device::{Buffer, Device};
use crate::fusion::{FusedOp, Graph, RowSet};
use weft_core::backend::InputSquares;
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::{Op, Weight};

pub struct SquareSums {
    /// `[column]` for one fused op of mat-muls after the other.
    pub sums: Buffer,
    /// Where each fused op's sums start, in `vec4f`, and where the last ends.
    pub starts: Vec<usize>,
    /// How many entries and how many outputs have been summed.
    pub rows: [u64; 2],
}

impl SquareSums {
    pub fn new(device: &Device, graph: &Graph, fused_ops: &[FusedOp]) -> Result<Self> {
        let (mut starts, mut end) = (vec![0], 0);
        for fused_op in fused_ops {
            end += fused_op.multiplied(graph).map_or(0, |input| graph.width(input) / 4);
            starts.push(end);
        }
        Ok(Self { sums: device.buffer(16 * end as u64, "the importance matrix")?, starts, rows: [0; 2] })
    }

    pub async fn read(&self, graph: &Graph, fused_ops: &[FusedOp]) -> Result<Vec<(Weight, InputSquares)>> {
        let (mut sums, mut all) = (zeroed::<f32>(self.sums.bytes / 4, "the importance matrix")?, Vec::new());
        self.sums.read(0, bytemuck::cast_slice_mut(&mut sums)).await?;
        for (fused_op, &[start, end]) in fused_ops.iter().zip(self.starts.array_windows()) {
            let rows = if fused_op.row_set == RowSet::Projected { 0 } else { self.rows[fused_op.row_set as usize] };
            for &core in fused_op.cores.iter().filter(|_| rows > 0) {
                if let Op::MatMul { weight, .. } = *graph.op(core) {
                    let sums = sums[4 * start..4 * end].iter().copied().map(f64::from).collect();
                    all.push((weight, InputSquares { sums, rows }));
                }
            }
        }
        Ok(all)
    }
}

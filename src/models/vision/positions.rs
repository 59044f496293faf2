//! The learned embedding of a patch's place, as a weighted sum of the rows of a table.

use weft_core::Patch;
use weft_core::error::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Positions {
    /// A square grid, which is resampled bilinearly as a picture would be. A tile of the same size takes it as it is.
    Resampled,
    /// A square grid whose corners are those of the tile. It is interpolated, without smoothing.
    CornersAligned,
    /// A table of columns and then one of rows, which are added.
    ByAxis,
}

impl Positions {
    pub fn check(self, table_rows: usize) -> Result<()> {
        let fits =
            if self == Self::ByAxis { table_rows.is_multiple_of(2) } else { table_rows.isqrt().pow(2) == table_rows };
        ensure!(fits, InvalidModel, "the image encoder's {table_rows} positions make no grid");
        Ok(())
    }

    /// The table's rows for a patch of a tile with so many rows and columns, each with its weight.
    pub fn taps(self, table_rows: usize, patch: Patch, [rows, columns]: [usize; 2]) -> Result<Vec<(usize, f32)>> {
        let (row, column) = (usize::from(patch.row), usize::from(patch.column));
        if self == Self::ByAxis {
            let most = table_rows / 2;
            ensure!(row.max(column) < most, InvalidArgument, "the picture is over {most} patches long");
            return Ok(vec![(column, 1.0), (most + row, 1.0)]);
        }
        let (side, mut taps) = (table_rows.isqrt(), Vec::new());
        let across = self.along(side, column, columns);
        for (y, weight) in self.along(side, row, rows) {
            taps.extend(across.iter().map(|&(x, other)| (y * side + x, weight * other)));
        }
        Ok(taps)
    }

    /// The triangle filter on one axis, for place `index` of `count`.
    fn along(self, side: usize, index: usize, count: usize) -> Vec<(usize, f32)> {
        let scale = side as f32 / count as f32;
        let (centre, reach) = match self {
            Self::CornersAligned => ((index * (side - 1)) as f32 / (count.max(2) - 1) as f32, 1.0),
            _ => ((index as f32 + 0.5) * scale - 0.5, scale.max(1.0)),
        };
        let weight = |at: usize| (1.0 - (at as f32 - centre).abs() / reach).max(0.0);
        let total: f32 = (0..side).map(weight).sum();
        (0..side).map(|at| (at, weight(at) / total)).filter(|&(_, weight)| weight > 0.0).collect()
    }
}

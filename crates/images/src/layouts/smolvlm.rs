//! SmolVLM scales a picture's long side to a few tiles, cuts it, and adds an overview of the whole.

use super::layout::{Choices, Family, Layout};
use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::Result;

pub const FAMILY: Family = Family { placeholder: "<image>", margin: "", resample: 1, centres_levels: false, choices };

const AROUND: &str = "<fake_token_around_image>";
/// The publisher's limit.
const MAX_EDGE: u32 = 4096;

fn choices(settings: &Settings, size: Size) -> Result<Choices> {
    let side = settings.tile_size()?;
    settings.require("max_image_size/longest_edge", side.into())?;
    let edge = settings.number(&["size/longest_edge", "longest_edge"], 4 * side, 1..=MAX_EDGE.min(16 * side))?;
    let mut low = Layout::default();
    overview(low.scale(scaled(size, edge), None), side);
    if !settings.flag("do_image_splitting", true)? {
        return Ok(Choices { high: low.clone(), low, ..Choices::default() });
    }
    // Enlarging a picture adds nothing that is worth a wait.
    let useful = edge.min(size.width.max(size.height).next_multiple_of(side));
    let between = (2..=useful / side).map(|count| tiled(size, count * side, side)).collect();
    Ok(Choices { low, high: tiled(size, edge, side), between, largest_grid: 0 })
}

/// Gives the long side this length. The other is rounded down, and then up to an even number.
fn scaled(size: Size, edge: u32) -> Size {
    let other = shorter_side(size, edge).next_multiple_of(2).max(1);
    Size { width: edge, height: other }.transposed_if(size.height > size.width)
}

/// It is computed just as the publisher does, since the last digit can decide how it is rounded.
fn shorter_side(size: Size, longer: u32) -> u32 {
    (if size.height > size.width { f64::from(longer) * size.ratio() } else { f64::from(longer) / size.ratio() }) as u32
}

fn tiled(size: Size, edge: u32, side: u32) -> Layout {
    let (first, mut layout) = (scaled(size, edge), Layout::default());
    let longer = first.width.max(first.height).next_multiple_of(side);
    let grid = Size { width: longer, height: shorter_side(first, longer).max(1).next_multiple_of(side) };
    let grid = grid.transposed_if(first.height > first.width);
    layout.scale(first, None).scale(grid, Some(0));
    if longer > side {
        for row in 0..grid.height / side {
            for column in 0..grid.width / side {
                layout.text(&format!("{AROUND}<row_{}_col_{}>", row + 1, column + 1)).tile(row, column, side);
            }
            layout.text("\n");
        }
        layout.text("\n");
    }
    overview(&mut layout, side);
    layout
}

/// Squeezes the latest copy into one tile.
fn overview(layout: &mut Layout, side: u32) {
    let latest = layout.copies.len() - 1;
    layout.text(AROUND).text("<global-img>").scale(Size::square(side), Some(latest)).whole().text(AROUND);
}

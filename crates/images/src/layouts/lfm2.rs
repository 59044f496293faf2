//! LFM2-VL fits a small picture into one tile of its own shape. A large one is cut into squares, and that tile follows them.

use super::layout::{Choices, Family, Layout, fitted, rounded};
use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::{Result, ensure};

pub const FAMILY: Family = Family { placeholder: "<image>", margin: "", resample: 2, centres_levels: false, choices };

const MAX_TILES: u32 = 64;

fn choices(settings: &Settings, size: Size) -> Result<Choices> {
    settings.require("use_image_special_tokens", true.into())?;
    let (unit, side) = (settings.unit(), settings.number(&["tile_size"], 512, 1..=4096)?);
    ensure!(side.is_multiple_of(unit), InvalidModel, "the image processor's tile_size is no multiple of {unit}");
    let most_vectors = settings.number(&["max_image_tokens"], 256, 1..=4096)?;
    let least_vectors = settings.number(&["min_image_tokens"], 64.min(most_vectors), 1..=most_vectors)?;
    let most_tiles = settings.number(&["max_tiles"], 10, 1..=MAX_TILES)?;
    let least_tiles = settings.number(&["min_tiles"], 2.min(most_tiles), 1..=most_tiles)?;
    let (splits, has_thumbnail) = (settings.flag("do_image_splitting", true)?, settings.flag("use_thumbnail", true)?);

    let areas = [least_vectors, most_vectors].map(|vectors| f64::from(vectors) * f64::from(unit * unit));
    let thumbnail = fitted(size, unit, unit, areas);
    let low = Layout::single("<|image_start|>", thumbnail, "<|image_end|>");
    let tolerance = settings.get("max_pixels_tolerance")?.unwrap_or(2.0);
    if !splits || most_tiles == 1 || rounded(size, unit, settings.patch_size).area() <= areas[1] * tolerance {
        return Ok(Choices { high: low.clone(), low, ..Choices::default() });
    }

    let tiled = |most_tiles| {
        let (grid, mut layout) = (nearest_grid(size, side, least_tiles, most_tiles), Layout::default());
        layout.text("<|image_start|>").scale(grid.map(|count| count * f64::from(side)), None);
        if grid.area() == 1.0 {
            layout.whole().text("<|image_end|>");
            return layout;
        }
        for (row, column) in (0..grid.height).flat_map(|row| (0..grid.width).map(move |column| (row, column))) {
            layout.text(&format!("<|img_row_{}_col_{}|>", row + 1, column + 1)).tile(row, column, side);
        }
        if has_thumbnail {
            layout.text("<|img_thumbnail|>").scale(thumbnail, None).whole();
        }
        layout.text("<|image_end|>");
        layout
    };
    Ok(Choices {
        low,
        high: tiled(most_tiles),
        between: (least_tiles.max(4).min(most_tiles)..=most_tiles).map(tiled).collect(),
        largest_grid: 0,
    })
}

/// The columns and rows of tiles whose ratio is nearest the picture's. Of equals the larger wins, if the picture has more than
/// half its area.
fn nearest_grid(size: Size, side: u32, least: u32, most: u32) -> Size {
    let grids = (least..=most).flat_map(|count| {
        (1..=count).filter(move |width| count % width == 0).map(move |width| Size { width, height: count / width })
    });
    let distance = |grid: Size| (size.ratio() - grid.ratio()).abs();
    let better = |best: Size, grid: Size| {
        let wins_tie = distance(grid) == distance(best) && size.area() > 0.5 * Size::square(side).area() * grid.area();
        if distance(grid) < distance(best) || wins_tie { grid } else { best }
    };
    grids.reduce(better).expect("`least` is no more than `most`")
}

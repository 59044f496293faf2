//! Gemma 4 scales every picture, also upwards, to fill one of a few budgets of vectors.

use super::layout::{Choices, Family, Layout};
use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::Result;

pub const FAMILY: Family = Family { placeholder: "<|image|>", margin: "", resample: 3, centres_levels: true, choices };

/// Those that it was trained with.
const BUDGETS: [u32; 5] = [70, 140, 280, 560, 1120];

fn choices(settings: &Settings, size: Size) -> Result<Choices> {
    let most = settings.number(&["max_soft_tokens"], 280, BUDGETS[0]..=BUDGETS[4])?;
    let layout =
        |budget| Layout::single("<|image>", filled(size, settings.unit().into(), f64::from(budget)), "<image|>");
    let between = BUDGETS[1..].iter().copied().filter(|&budget| budget <= most).map(layout).collect();
    Ok(Choices { low: layout(BUDGETS[0]), high: layout(most), between, largest_grid: most })
}

fn filled(size: Size, unit: f64, budget: f64) -> Size {
    let factor = (budget * unit * unit / size.area()).sqrt();
    let scaled = size.map(|side| (factor * side / unit).floor() * unit);
    if scaled.area() > 0.0 {
        return scaled;
    }
    let is_tall = size.height > size.width;
    let length = size.transposed_if(is_tall).ratio().floor().min(budget);
    Size { width: (length * unit) as u32, height: unit as u32 }.transposed_if(is_tall)
}

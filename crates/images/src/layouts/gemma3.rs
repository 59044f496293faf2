//! Gemma 3 stretches every picture to one square.

use super::layout::{Choices, Family, Layout};
use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::Result;

pub const FAMILY: Family =
    Family { placeholder: "<start_of_image>", margin: "\n\n", resample: 2, centres_levels: false, choices };

fn choices(settings: &Settings, _: Size) -> Result<Choices> {
    let side = settings.tile_size()?;
    ["size/width", "size/height"].into_iter().try_for_each(|path| settings.require(path, side.into()))?;
    let only = Layout::single("<start_of_image>", Size::square(side), "<end_of_image>");
    Ok(Choices { low: only.clone(), high: only, between: Vec::new(), largest_grid: (side / settings.unit()).pow(2) })
}

//! Qwen keeps a picture's own size where that lies within its bounds, and never cuts it.

use super::layout::{Choices, Family, Layout, MAX_PATCHES, fitted};
use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::{Result, ensure};

pub const FAMILY: Family = Family {
    placeholder: "<|vision_start|><|image_pad|><|vision_end|>",
    margin: "",
    resample: 3,
    centres_levels: false,
    choices,
};

/// The publisher's smallest budget, in vectors.
const LEAST_VECTORS: u32 = 64;
const MAX_RATIO: f64 = 200.0;

fn choices(settings: &Settings, size: Size) -> Result<Choices> {
    let is_usable = size.transposed_if(size.height > size.width).ratio() <= MAX_RATIO;
    ensure!(
        is_usable,
        InvalidArgument,
        "the picture is over {MAX_RATIO} times as long as it is wide, which is this model's limit"
    );
    let (unit, limit) = (settings.unit(), MAX_PATCHES * settings.patch_size.pow(2));
    let most = settings.number(&["max_pixels", "size/longest_edge"], limit, 1..=u32::MAX)?.min(limit);
    let smallest = (LEAST_VECTORS * unit * unit).min(most);
    let least = settings.number(&["min_pixels", "size/shortest_edge"], smallest, 1..=most)?;

    let layout = |most: u32| {
        Layout::single("<|vision_start|>", fitted(size, unit, 0, [least, most].map(f64::from)), "<|vision_end|>")
    };
    let low = smallest.max(least);
    let between = (1..).map(|doublings| low << doublings).take_while(|&area| area < most).chain([most]);
    Ok(Choices { low: layout(low), high: layout(most), between: between.map(layout).collect(), largest_grid: 0 })
}

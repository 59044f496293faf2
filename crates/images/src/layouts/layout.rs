//! What a family makes of a picture's size. No pixel is touched for it.

use crate::picture::Size;
use crate::settings::Settings;
use weft_core::error::Result;

/// The most patches in one tile, which is llama.cpp's limit for Qwen too. Attention's time grows with their square.
pub const MAX_PATCHES: u32 = 1 << 14;

pub struct Family {
    /// What its chat template writes for a picture, and the text that its processor puts on either side of that.
    pub placeholder: &'static str,
    pub margin: &'static str,
    /// Pillow's number for its usual filter.
    pub resample: u32,
    /// Whether its encoder takes levels from 0 to 1, and itself maps them to ±1.
    pub centres_levels: bool,
    pub choices: fn(&Settings, Size) -> Result<Choices>,
}

#[derive(Default)]
pub struct Choices {
    pub low: Layout,
    pub high: Layout,
    /// What "auto" may take in place of `low`, the cheapest first.
    pub between: Vec<Layout>,
    /// The most vectors of any picture, in a family whose text model may need them all in one pass. Otherwise 0.
    pub largest_grid: u32,
}

#[derive(Clone, Default)]
pub struct Layout {
    /// The size of each scaled copy, and the earlier copy that it is made from, if not from the picture itself.
    pub copies: Vec<(Size, Option<usize>)>,
    pub pieces: Vec<Piece>,
}

#[derive(Clone)]
pub enum Piece {
    Text(String),
    Tile { copy: usize, corner: [u32; 2], size: Size },
}

impl Layout {
    /// One tile between two markers.
    pub fn single(start: &str, size: Size, end: &str) -> Self {
        let mut layout = Self::default();
        layout.text(start).scale(size, None).whole().text(end);
        layout
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => *last += text,
            _ => self.pieces.push(Piece::Text(text.into())),
        }
        self
    }

    pub fn scale(&mut self, size: Size, from: Option<usize>) -> &mut Self {
        self.copies.push((size, from));
        self
    }

    /// Adds all of the latest copy as a tile.
    pub fn whole(&mut self) -> &mut Self {
        let copy = self.copies.len() - 1;
        self.pieces.push(Piece::Tile { copy, corner: [0; 2], size: self.copies[copy].0 });
        self
    }

    /// Adds one square of the latest copy as a tile.
    pub fn tile(&mut self, row: u32, column: u32, side: u32) {
        let (copy, corner) = (self.copies.len() - 1, [column * side, row * side]);
        self.pieces.push(Piece::Tile { copy, corner, size: Size::square(side) });
    }

    pub fn tiles(&self) -> impl Iterator<Item = Size> {
        self.pieces.iter().filter_map(|piece| if let Piece::Tile { size, .. } = *piece { Some(size) } else { None })
    }
}

/// Rounds each side to a multiple of `unit`, but to no less than `least_side`.
pub fn rounded(size: Size, unit: u32, least_side: u32) -> Size {
    size.map(|side| ((side / f64::from(unit)).round_ties_even() * f64::from(unit)).max(least_side.into()))
}

/// Qwen's `smart_resize`: sides that are multiples of `unit`, with about the picture's ratio and an area within bounds.
pub fn fitted(size: Size, unit: u32, least_side: u32, [least, most]: [f64; 2]) -> Size {
    let (rounded, unit) = (rounded(size, unit, least_side), f64::from(unit));
    if rounded.area() > most {
        let excess = (size.area() / most).sqrt();
        size.map(|side| (side / excess / unit).floor().max(1.0) * unit)
    } else if rounded.area() < least {
        let lack = (least / size.area()).sqrt();
        size.map(|side| (side * lack / unit).ceil() * unit)
    } else {
        rounded
    }
}

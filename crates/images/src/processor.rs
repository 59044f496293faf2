//! Chooses a layout for a picture, and cuts it accordingly.

use crate::layouts::{self, Choices, Family, Layout, MAX_PATCHES, Piece};
use crate::picture::{Original, Picture, Size};
use crate::settings::Settings;
use fast_image_resize::FilterType;
use serde::Deserialize;
use serde_json::Value as Json;
use weft_core::error::{Result, ensure};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    Auto,
    Low,
    High,
}

/// What a picture may cost with the detail "auto".
#[derive(Deserialize)]
pub struct Allowance {
    /// Multiply-adds in all.
    pub work: f64,
    pub vectors: f64,
    /// The multiply-adds for each patch, for each pair of patches in a tile, and for each vector.
    pub costs: [f64; 3],
}

pub enum Part {
    /// Marker tokens, as they are spelt.
    Text(String),
    /// `pixels` is `[y][x][red, green, blue]`. `grid` has the rows and the columns of its vectors.
    Tile { pixels: Vec<u8>, width: u32, grid: [u32; 2] },
}

pub struct Processor {
    family: &'static Family,
    settings: Settings,
    filter: FilterType,
    /// For each channel, the number that the encoder takes for each of its 256 levels.
    pub levels: Vec<f32>,
    /// See [`Choices::largest_grid`].
    pub largest_grid: u32,
}

impl Processor {
    /// Takes an encoder's GGUF keys and, for a checkpoint, the texts of its files by name.
    pub fn new(metadata: &Json, documents: &Json) -> Result<Self> {
        let family = layouts::family(metadata["clip.projector_type"].as_str().unwrap_or_default());
        let settings = Settings::new(metadata, documents)?;
        let mut levels = settings.levels(if family.centres_levels { [0.0, 1.0] } else { [0.5, 0.5] })?;
        if family.centres_levels {
            levels.iter_mut().for_each(|level| *level = 2.0 * (*level - 0.5));
        }
        // This also finds any fault in the settings, before the first picture.
        let largest_grid = (family.choices)(&settings, Size::square(1))?.largest_grid;
        Ok(Self { family, filter: settings.filter(family.resample)?, settings, levels, largest_grid })
    }

    /// What the chat template writes for a picture, and the text that goes on either side of that.
    pub fn placeholder(&self) -> [&'static str; 2] {
        [self.family.placeholder, self.family.margin]
    }

    pub fn cut(&self, picture: &dyn Original, detail: Detail, allowance: &Allowance) -> Result<Vec<Part>> {
        let Layout { copies: sizes, pieces } = self.choose(picture.size(), detail, allowance)?;
        let mut copies = Vec::<Picture>::new();
        for (size, from) in sizes {
            copies.push(from.map_or(picture, |from| &copies[from]).resized(size, self.filter)?);
        }
        let part = |piece| match piece {
            Piece::Text(text) => Part::Text(text),
            Piece::Tile { copy, corner, size } => {
                Part::Tile { pixels: copies[copy].crop(corner, size), width: size.width, grid: self.grid(size) }
            }
        };
        Ok(pieces.into_iter().map(part).collect())
    }

    fn grid(&self, Size { width, height }: Size) -> [u32; 2] {
        [height, width].map(|side| side / self.settings.unit())
    }

    fn choose(&self, size: Size, detail: Detail, allowance: &Allowance) -> Result<Layout> {
        let Choices { low, high, between, .. } = (self.family.choices)(&self.settings, size)?;
        let layout = match detail {
            Detail::Low => low,
            Detail::High => high,
            Detail::Auto => between.into_iter().rfind(|layout| self.is_affordable(layout, allowance)).unwrap_or(low),
        };
        let most =
            layout.tiles().map(|tile| tile.area() / Size::square(self.settings.patch_size).area()).fold(0.0, f64::max);
        ensure!(
            most <= MAX_PATCHES.into(),
            Unsupported,
            "a tile of the picture would have {most} patches; the limit is {MAX_PATCHES}"
        );
        Ok(layout)
    }

    fn is_affordable(
        &self,
        layout: &Layout,
        Allowance { work, vectors, costs: [patch, pair, vector] }: &Allowance,
    ) -> bool {
        let counts = || layout.tiles().map(|size| f64::from(self.grid(size).iter().product::<u32>()));
        let cost = |count: f64| {
            let patches = count * f64::from(self.settings.merge_size.pow(2));
            patches * (patch + patches * pair) + count * vector
        };
        counts().sum::<f64>() <= *vectors && counts().map(cost).sum::<f64>() <= *work
    }
}

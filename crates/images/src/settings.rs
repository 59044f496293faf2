//! The settings of a model's image processor, under the names that `transformers` has for them.

use fast_image_resize::FilterType;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};
use std::ops::RangeInclusive;
use weft_core::error::{Result, bail, ensure, error};

/// What a projector file calls those that it has.
const GGUF_KEYS: [(&str, &str); 7] = [
    ("image_mean", "image_mean"),
    ("image_std", "image_std"),
    ("image_min_pixels", "min_pixels"),
    ("image_max_pixels", "max_pixels"),
    ("preproc_image_size", "longest_edge"),
    ("preproc_min_tiles", "min_tiles"),
    ("preproc_max_tiles", "max_tiles"),
];

/// Steps that Weft always takes, or never.
const FIXED: [(&str, bool); 3] = [("do_resize", true), ("do_center_crop", false), ("do_pan_and_scan", false)];

pub struct Settings {
    values: Map<String, Json>,
    pub is_checkpoint: bool,
    /// The side of a patch in pixels, and that of a square of patches which becomes one vector.
    pub patch_size: u32,
    pub merge_size: u32,
    /// The side of a tile, in an encoder that takes only one size.
    pub image_size: Option<u32>,
}

impl Settings {
    /// Takes an encoder's GGUF keys and, for a checkpoint, the texts of its files by name.
    pub fn new(metadata: &Json, documents: &Json) -> Result<Self> {
        let key = |name: &str| &metadata[format!("clip.vision.{name}")];
        let mut values = Map::from_iter(GGUF_KEYS.map(|(theirs, ours)| (ours.into(), key(theirs).clone())));
        if documents.is_object() {
            values = checkpoint_settings(documents)?;
        }
        let size = |name| key(name).as_u64().map(|size| size as u32);
        let [patch_size, merge_size] =
            ["patch_size", "spatial_merge_size"].map(|name| size(name).expect("the engine has checked it"));
        let settings = Self {
            values,
            is_checkpoint: documents.is_object(),
            patch_size,
            merge_size,
            image_size: size("image_size"),
        };
        FIXED.into_iter().try_for_each(|(name, value)| settings.require(name, value.into()))?;
        for name in ["patch_size", "encoder_patch_size"] {
            settings.require(name, patch_size.into())?;
        }
        for name in ["merge_size", "downsample_factor", "pooling_kernel_size"] {
            settings.require(name, merge_size.into())?;
        }
        Ok(settings)
    }

    /// The side in pixels of what becomes one vector.
    pub fn unit(&self) -> u32 {
        self.patch_size * self.merge_size
    }

    /// Takes a name, or a path such as "size/height".
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let (name, inner) = path.split_at(path.find('/').unwrap_or(path.len()));
        let value = self.values.get(name).and_then(|value| value.pointer(inner)).filter(|value| !value.is_null());
        let invalid = |cause| error!(InvalidModel, "cannot read the image processor's {path}: {cause}");
        value.map(|value| T::deserialize(value).map_err(invalid)).transpose()
    }

    /// The first of these settings that is stated, or else `default`.
    pub fn number(&self, paths: &[&str], default: u32, range: RangeInclusive<u32>) -> Result<u32> {
        let number = paths.iter().find_map(|path| self.get(path).transpose()).transpose()?.unwrap_or(default);
        ensure!(
            range.contains(&number),
            Unsupported,
            "the image processor's {} is {number}, which is not in {range:?}",
            paths[0]
        );
        Ok(number)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// Refuses a setting that is stated with another value.
    pub fn require(&self, path: &str, due: Json) -> Result<()> {
        match self.get::<Json>(path)? {
            Some(value) if value != due => {
                bail!(Unsupported, "the image processor's {path} is {value}, where {due} is due")
            }
            _ => Ok(()),
        }
    }

    /// The side of a tile that an encoder's table of positions is made for.
    pub fn tile_size(&self) -> Result<u32> {
        let is_usable = |size: &u32| *size >= self.unit() && (size / self.patch_size).is_multiple_of(self.merge_size);
        self.image_size
            .filter(is_usable)
            .ok_or_else(|| error!(InvalidModel, "the encoder's image_size is no whole number of vectors"))
    }

    /// `usual` is one of Pillow's numbers for its filters.
    pub fn filter(&self, usual: u32) -> Result<FilterType> {
        let filters = [FilterType::Lanczos3, FilterType::Bilinear, FilterType::CatmullRom];
        Ok(filters[self.number(&["resample"], usual, 1..=3)? as usize - 1])
    }

    /// For each channel, the number that each of its 256 levels stands for. `usual` has the default mean and deviation.
    pub fn levels(&self, usual: [f32; 2]) -> Result<Vec<f32>> {
        let each = |name, usual: f32| match self.get::<f32>(name) {
            Ok(all) => Ok([all.unwrap_or(usual); 3]),
            Err(_) => self.get::<[f32; 3]>(name).map(Option::unwrap_or_default),
        };
        let (mut means, mut deviations) = (each("image_mean", usual[0])?, each("image_std", usual[1])?);
        if !self.flag("do_normalize", usual[1] != 1.0)? && self.is_checkpoint {
            (means, deviations) = ([0.0; 3], [1.0; 3]);
        }
        ensure!(deviations.iter().all(|&deviation| deviation > 0.0), InvalidModel, "image_std is {deviations:?}");
        let factor =
            if self.flag("do_rescale", true)? { self.get("rescale_factor")?.unwrap_or(1.0 / 255.0) } else { 1.0 };
        Ok((0..3 * 256).map(|at| ((at % 256) as f32 * factor - means[at / 256]) / deviations[at / 256]).collect())
    }
}

/// `transformers` 5 saves them within the settings of the whole processor, and earlier versions in a file of their own.
fn checkpoint_settings(documents: &Json) -> Result<Map<String, Json>> {
    let read = |name: &str| {
        let invalid = |cause| error!(InvalidModel, "cannot read {name}: {cause}");
        documents[name].as_str().map(|text| serde_json::from_str::<Map<_, _>>(text).map_err(invalid)).transpose()
    };
    let whole = read("processor_config.json")?.unwrap_or_default();
    let own = match whole.get("image_processor") {
        Some(Json::Object(own)) => Some(own.clone()),
        _ => read("preprocessor_config.json")?,
    };
    let Some(mut own) = own else {
        bail!(InvalidModel, "the checkpoint has no preprocessor_config.json, which its pictures need")
    };
    own.entry("use_image_special_tokens").or_insert(json!(whole.get("use_image_special_tokens")));
    Ok(own)
}

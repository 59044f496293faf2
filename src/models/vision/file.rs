//! Brings the header of a projector file into the form that the graph reads.

use super::family::VisionFamily;
use super::registry;
use crate::models::graph::{POSITION_TABLE, Patching};
use weft_core::error::{Result, bail, ensure};
use weft_formats::{Manifest, TensorInfo, TensorLayout};

const MAX_PATCH_SIZE: usize = 64;
const MAX_MERGE_SIZE: usize = 16;

/// Parts of llama.cpp's names for an encoder's tensors, and what it has for the same in a text model.
const RENAMED: [(&str, &str); 4] = [
    (".attn_out.", ".attn_output."),
    ("patch_embd.weight.1", "patch_embd_1.weight"),
    ("std_bias", "std_bias.weight"),
    ("std_scale", "std_scale.weight"),
];

pub struct EncoderFile {
    pub family: &'static VisionFamily,
    pub manifest: Manifest,
    pub patching: Patching,
    /// The side of a patch, in pixels.
    pub patch_size: usize,
    /// Whether a patch's numbers are `[y][x][channel]`. Otherwise they are `[channel][frame][y][x]`, as in a convolution.
    pub has_channels_last: bool,
}

impl EncoderFile {
    pub fn new(Manifest { mut metadata, mut tensors }: Manifest) -> Result<Self> {
        let Some(projector) = metadata.get("clip.vision.projector_type")?.or(metadata.get("clip.projector_type")?)
        else {
            bail!(InvalidModel, "the file holds no image encoder; a model's is the file with \"mmproj\" in its name");
        };
        let family = registry::named(projector)?;
        let size = |key| metadata.require::<usize>(&format!("clip.vision.{key}"));
        let (patch_size, width) = (size("patch_size")?, size("embedding_length")?);
        let merge_size =
            size("projector.scale_factor").or(size("spatial_merge_size")).unwrap_or(family.merge_size as usize);
        let is_usable = (1..=MAX_PATCH_SIZE).contains(&patch_size) && (1..=MAX_MERGE_SIZE).contains(&merge_size);
        ensure!(is_usable, Unsupported, "the image encoder merges {merge_size}² patches of {patch_size}² pixels");
        let epsilon: f32 = metadata.require("clip.vision.attention.layer_norm_epsilon")?;
        metadata.set("clip.vision.attention.layer_norm_rms_epsilon", epsilon);
        metadata.set("clip.vision.spatial_merge_size", merge_size as u32);
        metadata.set("clip.projector_type", family.projector);
        metadata.set("general.architecture", "clip.vision");

        // An encoder of sound may lie in the same file.
        tensors.retain(|tensor| !tensor.name.starts_with("a.") && !tensor.name.starts_with("mm.a."));
        let is_swapped = tensors.iter().any(|up| up.name == "v.blk.0.ffn_up.weight" && up.columns != width);
        let (mut numbers, mut has_channels_last) = (0, false);
        for tensor in &mut tensors {
            rename(&mut tensor.name, is_swapped);
            let TensorInfo { name, kind, columns, rows, matrices, layout, .. } = tensor;
            if name.starts_with("patch_embd") && name.ends_with(".weight") {
                let all = *columns as u64 * *rows as u64;
                let frames = [1, 2]
                    .into_iter()
                    .find(|frames| all == (frames * 3 * patch_size * patch_size) as u64 * width as u64);
                let Some(frames) = frames.filter(|_| kind.is_float()) else {
                    bail!(InvalidModel, "tensor {name} is no matrix of floats for patches of {patch_size} pixels");
                };
                (numbers, has_channels_last) = (frames * 3 * patch_size * patch_size, *columns != patch_size);
                (*columns, *rows, *matrices) = (numbers, width, 1);
            } else if name == "mm.input_projection.weight" && family.projector == "gemma3" {
                ensure!(kind.is_float(), Unsupported, "tensor {name} is quantised, but must be floats");
                (*columns, *rows, *matrices, *layout) = (*rows, *columns, 1, TensorLayout::Transposed);
            } else if name == POSITION_TABLE {
                family.positions.check(*rows)?;
            }
        }
        ensure!(numbers > 0, InvalidModel, "tensor patch_embd.weight is missing");
        let (manifest, patching) = (Manifest { metadata, tensors }, Patching { numbers, merge_size });
        Ok(Self { family, manifest, patching, patch_size, has_channels_last })
    }
}

/// Early files have the names of the two feed-forward matrices the wrong way round.
fn rename(name: &mut String, is_swapped: bool) {
    let Some(own) = name.strip_prefix("v.") else { return };
    let swap = if own.contains(".ffn_up.") { (".ffn_up.", ".ffn_down.") } else { (".ffn_down.", ".ffn_up.") };
    let changes = RENAMED.into_iter().chain(is_swapped.then_some(swap));
    *name = changes.fold(own.into(), |name: String, (from, to)| name.replace(from, to));
}

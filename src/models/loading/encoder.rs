//! Loads an image encoder, from a projector file or from a checkpoint, into a back end of its own.

use super::quantization::Quantize;
use super::tensors::TensorToLoad;
use super::weight_reader::WeightReader;
use crate::models::Preprocessor;
use crate::models::graph::{Constants, EncoderPlans, POSITION_TABLE, TensorRole, build_encoder};
use crate::models::vision::{EncoderFile, ImageEncoder};
use weft_core::backend::Backend;
use weft_core::error::{Result, ensure};
use weft_core::plan::Plan;
use weft_formats::{Manifest, Metadata};
use xxhash_rust::xxh3::Xxh3Default;

/// What an encoder must fit.
pub struct TextModel<'a> {
    pub metadata: &'a Metadata,
    pub plan: &'a Plan,
    pub preprocessor: &'a Preprocessor,
}

pub struct EncoderLoader<B> {
    /// The files' bytes go here.
    pub weights: WeightReader<B>,
    pub file: EncoderFile,
    /// They lack only the numbers of constants.
    pub plans: [Plan; 2],
}

fn plans_of(file: &EncoderFile, constants: &Constants) -> Result<EncoderPlans> {
    build_encoder(file.family.forward, file.patching, &file.manifest, constants)
}

impl<B: Backend> EncoderLoader<B> {
    pub(super) fn new(manifest: Manifest, quantize: Quantize, backend: B, model: TextModel<'_>) -> Result<Self> {
        let file = EncoderFile::new(manifest)?;
        let EncoderPlans { patches, projector, usages, .. } = plans_of(&file, &Vec::new())?;
        check_fit(&file, &projector, model)?;
        let needed = file.manifest.tensors.iter().zip(usages).filter(|(_, usage)| usage.role != TensorRole::Ignored);
        let tensors = needed.map(|(info, usage)| {
            let (stored_as, stored_for) = quantize.in_encoder(info, usage);
            TensorToLoad { info: info.clone(), usage, stored_as, stored_for }
        });
        let weights = WeightReader::new(tensors.collect(), Xxh3Default::new(), backend);
        Ok(Self { weights, file, plans: [patches, projector] })
    }

    pub fn finish(self) -> Result<ImageEncoder<B>> {
        self.weights.require_whole()?;
        let WeightReader { backend, constants, fingerprint, .. } = self.weights;
        let plans = plans_of(&self.file, &constants)?;
        let table = constants.into_iter().find(|(name, _)| name == POSITION_TABLE).expect("each family has one").1;
        Ok(ImageEncoder::new(&self.file, plans, table, backend, fingerprint.digest()))
    }
}

fn check_fit(
    file: &EncoderFile,
    projector: &Plan,
    TextModel { metadata, plan, preprocessor }: TextModel<'_>,
) -> Result<()> {
    let (family, name) = (file.family, &preprocessor.model.name);
    let (kind, architecture) = (family.projector, metadata.require::<&str>("general.architecture")?);
    let other = format!("the image encoder belongs to another model than {name}");
    ensure!(
        family.text_models.contains(&architecture),
        InvalidModel,
        "{other}: it is of the type {kind}, and that is a {architecture}"
    );
    let size: usize = projector.results().map(|value| projector.widths[value.0]).sum();
    let fits = size == plan.patch_size() && projector.widths[projector.hidden.0] == plan.embedding_size();
    ensure!(fits, InvalidModel, "{other}: its vectors have {size} numbers, and that takes {}", plan.patch_size());
    for marker in family.markers.split(' ') {
        let is_token = preprocessor.tokenizer.single_token(marker).is_some();
        ensure!(is_token, InvalidModel, "{other}, whose vocabulary lacks {marker}");
    }
    let order = format!("{architecture}.rope.section_order");
    ensure!(
        metadata.iter().all(|(key, _)| key != order),
        Unsupported,
        "the model sets {order}, which Weft does not apply"
    );
    Ok(())
}

//! Checks a model by its headers, reads its weights, and puts it together.

use super::encoder::{EncoderLoader, TextModel};
use super::fingerprint;
use super::kept_metadata::{public_metadata, sampling_defaults};
use super::quantization::{Quantize, Sensitivity};
use super::tensors::{TensorToLoad, in_weight_order};
use super::tied_weights::TiedWeightsCheck;
use super::vocabularies::vocabulary_difference;
use super::weight_reader::WeightReader;
use crate::models::graph::{Constants, Plans, TensorRole, TensorUsage, build_plan};
use crate::models::vectors::side_plans;
use crate::models::{Model, ModelKind, ModelTraits, Preprocessor, TaskHead, families};
use std::cell::OnceCell;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::{Result, bail, ensure};
use weft_core::plan::Plan;
use weft_formats::keys::FROM_CHECKPOINT;
use weft_formats::{Manifest, Metadata, TensorInfo};
use weft_grammar::GrammarCompiler;
use weft_tokenizer::Tokenizer;

pub struct Loader<B> {
    /// The files' bytes go here.
    pub weights: WeightReader<B>,
    manifest: Manifest,
    preprocessor: Preprocessor,
    head: TaskHead,
    quantization: String,
}

/// Builds the family's plan. A file without tensors is only a vocabulary, and gets an empty plan whatever its
/// architecture.
fn plans_of(manifest: &Manifest, vocab_size: usize, constants: &Constants) -> Result<Plans> {
    if manifest.tensors.is_empty() {
        return Ok(Plans { model: Plan { vocab_size, ..Plan::default() }, ..Plans::default() });
    }
    let family = families::named(manifest.metadata.require("general.architecture")?)?;
    build_plan(family.passes, manifest, vocab_size, constants)
}

fn traits_of(metadata: &Metadata, architecture: &str, plan: &Plan, head: &TaskHead) -> Result<ModelTraits> {
    let stated_size = metadata.get(&format!("{architecture}.context_length"))?.unwrap_or(0);
    Ok(ModelTraits {
        name: metadata.get("general.name")?.unwrap_or(architecture).into(),
        kind: match head {
            _ if plan.ops.is_empty() => ModelKind::Vocabulary,
            _ if plan.cross_cells > 0 => ModelKind::Transcriber,
            TaskHead::Embedding(_) if plan.projection.is_none() => ModelKind::Encoder,
            TaskHead::Embedding(_) => ModelKind::Decoder,
            TaskHead::Classifier(classifier) if !classifier.ranks() => ModelKind::Classifier,
            _ => ModelKind::Reranker,
        },
        can_rewind: plan.can_rewind(),
        trained_context_size: plan.positions.map_or(stated_size, |positions| stated_size.min(positions as usize)),
        positions: plan.positions,
        rerank_template: if let TaskHead::YesNoReranker { template, .. } = head {
            Some(template.clone())
        } else {
            None
        },
    })
}

impl<B: Backend> Loader<B> {
    /// Checks the headers, so a model that cannot run is refused before its weights are allocated and read.
    /// The manifest must list the tensors in the order of their files and offsets.
    pub fn new(manifest: Manifest, quantize: Quantize, backend: B) -> Result<Self> {
        let architecture = manifest.metadata.require("general.architecture")?;
        let is_adapter = manifest.metadata.get("general.type") == Ok(Some("adapter"));
        ensure!(
            !is_adapter,
            Unsupported,
            "the file is an adapter; load its base model, and give this to model.loadAdapter"
        );
        if !manifest.tensors.is_empty() {
            // An unknown family often has an unknown tokenizer too. The family makes the more useful error, so it is
            // checked first.
            families::named(architecture)?;
            let size: usize = manifest.metadata.require(&format!("{architecture}.context_length"))?;
            ensure!(size > 0, InvalidModel, "the model's context_length is 0");
        }
        let (tokenizer, constants) = (Rc::new(Tokenizer::new(&manifest.metadata)?), Vec::new());
        let Plans { model: plan, pooled_head, usages, .. } = plans_of(&manifest, tokenizer.vocab_size(), &constants)?;
        let head = TaskHead::read(&manifest.metadata, architecture, &plan, pooled_head.as_ref())?;
        let traits = traits_of(&manifest.metadata, architecture, &plan, &head)?;
        let preprocessor = Preprocessor::new(tokenizer, &manifest.metadata, traits)?;

        let needed = manifest.tensors.iter().zip(usages).filter(|(_, usage)| usage.role != TensorRole::Ignored);
        let pools = manifest.metadata.get(&format!("{architecture}.pooling_type"))?.unwrap_or(0u32) != 0;
        let sensitivity = Sensitivity::of(&plan, pools, !matches!(head, TaskHead::Embedding(_)));
        let to_load = |(info, usage): (&TensorInfo, TensorUsage)| {
            let stored_as = quantize.stored_type(info, usage, sensitivity);
            TensorToLoad {
                info: info.clone(),
                usage,
                stored_as,
                stored_for: quantize.stored_for(usage, &plan, sensitivity),
            }
        };
        let tensors: Vec<_> = needed.map(to_load).collect();
        let mut fingerprint = fingerprint::of_settings(&manifest.metadata, architecture, &plan);
        for TensorToLoad { info, usage, .. } in tensors.iter().filter(|tensor| tensor.is_in_fingerprint()) {
            fingerprint.update(&[quantize.in_fingerprint().stored_type(info, *usage, sensitivity) as u8]);
        }
        let quantization = quantize.name(&manifest.metadata, &tensors);
        let mut weights = WeightReader::new(tensors, fingerprint, backend);
        weights.tied_weights = TiedWeightsCheck::new(&manifest.tensors);
        Ok(Self { weights, manifest, preprocessor, head, quantization })
    }

    /// Begins to load an image encoder, unless it is another model's.
    pub fn load_encoder(&self, manifest: Manifest, quantize: Quantize, backend: B) -> Result<EncoderLoader<B>> {
        self.preprocessor.model.require_generation()?;
        let (plan, metadata) = (&self.plans()?[0], &self.manifest.metadata);
        EncoderLoader::new(manifest, quantize, backend, TextModel { metadata, plan, preprocessor: &self.preprocessor })
    }

    /// Refuses a model that cannot guess ahead for `model`. Like all that the headers show, this is known before the weights
    /// are read.
    pub fn check_as_draft(&self, model: &Model<B>) -> Result<()> {
        model.traits().require_generation()?;
        let Preprocessor { tokenizer, model: ModelTraits { name, kind, .. }, .. } = &self.preprocessor;
        ensure!(*kind == ModelKind::Decoder, InvalidArgument, "{name} predicts no tokens");
        let Some(difference) = vocabulary_difference(tokenizer, &model.tokenizer) else { return Ok(()) };
        bail!(InvalidArgument, "{name} has another vocabulary than {}: {difference}", model.traits().name)
    }

    /// Every plan that the model can run, its own first. They lack only the numbers of constants. A vocabulary has none.
    pub fn plans(&self) -> Result<Vec<Plan>> {
        let Plans { model, multi_token_head, pooled_head, audio_encoder, .. } =
            plans_of(&self.manifest, self.preprocessor.tokenizer.vocab_size(), &self.weights.constants)?;
        if model.ops.is_empty() {
            return Ok(Vec::new());
        }
        let pooled_head = pooled_head.map(|head| Rc::unwrap_or_clone(head.plan));
        let mut plans = vec![model.clone()];
        plans.extend(multi_token_head.into_iter().chain(pooled_head).chain(audio_encoder).chain(side_plans(&model)));
        Ok(plans)
    }

    pub fn finish(self) -> Result<Model<B>> {
        self.finish_with_metadata().map(|(model, _)| model)
    }

    /// Also returns all of the files' metadata, of which the model keeps only a part.
    pub fn finish_with_metadata(self) -> Result<(Model<B>, Metadata)> {
        self.weights.require_whole()?;
        self.into_model()
    }

    /// A model that can describe itself, but must not be run.
    pub fn without_weights(self) -> Result<Model<B>> {
        self.into_model().map(|(model, _)| model)
    }

    fn into_model(self) -> Result<(Model<B>, Metadata)> {
        // The plan is built again, now that constants such as RoPE's factors have been read.
        let tokenizer = self.preprocessor.tokenizer.clone();
        let Plans { model: plan, multi_token_head, pooled_head, audio_encoder, .. } =
            plans_of(&self.manifest, tokenizer.vocab_size(), &self.weights.constants)?;

        let metadata = &self.manifest.metadata;
        let architecture: &str = metadata.require("general.architecture")?;
        let first_fingerprint = self.weights.fingerprint.digest();
        let fingerprint = fingerprint::revised(first_fingerprint, metadata, architecture, &plan);
        let model = Model {
            backend: self.weights.backend.into(),
            plan: plan.into(),
            multi_token_head: multi_token_head.filter(|_| self.weights.is_head_sound).map(Rc::new),
            pooled_head,
            audio_encoder,
            grammar_compiler: GrammarCompiler::new(tokenizer.clone()),
            tokenizer,
            preprocessor: self.preprocessor.into(),
            architecture: architecture.into(),
            quantization: self.quantization,
            parameter_count: self.weights.tensors.iter().map(TensorToLoad::parameter_count).sum(),
            metadata: public_metadata(metadata),
            is_from_checkpoint: metadata.get(FROM_CHECKPOINT)? == Some(true),
            head: self.head,
            sampling: sampling_defaults(metadata),
            tensor_names: in_weight_order(&self.weights.tensors).map(TensorToLoad::weight_name).collect(),
            fingerprint,
            first_fingerprint,
            largest_grid: 0,
            embedding_index: OnceCell::new(),
        };
        Ok((model, self.manifest.metadata))
    }
}

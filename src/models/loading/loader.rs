//! Streams weights into a back end. A *run* of a few rows is read, checked, quantised if need be, handed over and
//! forgotten, so a file is never in memory as a whole.

use super::fingerprint;
use super::kept_metadata::{public_metadata, sampling_defaults};
use super::quantization::{Quantize, Sensitivity};
use super::split_blocks::SplitBlocks;
use super::tensors::{TensorToLoad, in_weight_order, to_vector, transpose};
use super::tied_weights::TiedWeightsCheck;
use super::vocabularies::vocabulary_difference;
use crate::models::graph::{Constants, Plans, TensorRole, TensorUsage, build_plan};
use crate::models::vectors::side_plans;
use crate::models::{Model, ModelKind, ModelTraits, Preprocessor, TaskHead, families};
use std::cell::OnceCell;
use std::rc::Rc;
use weft_core::backend::{Backend, ROW_RUN, WeightShape};
use weft_core::error::{Result, bail, ensure, error};
use weft_core::plan::Plan;
use weft_formats::{Manifest, Metadata, TensorInfo, TensorLayout};
use weft_grammar::GrammarCompiler;
use weft_tokenizer::Tokenizer;
use xxhash_rust::xxh3::Xxh3Default;

/// Takes the files' bytes in order, in pieces of any size.
pub struct Loader<B> {
    backend: B,
    manifest: Manifest,
    preprocessor: Preprocessor,
    head: TaskHead,
    quantization: String,
    tied_weights: Option<Box<TiedWeightsCheck>>,
    split_blocks: SplitBlocks,
    tensors: Vec<TensorToLoad>,
    constants: Constants,
    /// The index of the tensor that is arriving, and how many of its rows are stored.
    tensor: usize,
    row: usize,
    /// The first bytes of a run that continues in the next piece.
    partial: Vec<u8>,
    /// A buffer for the current run, once quantised.
    quantized: Vec<u8>,
    /// Hashes the settings and the weights. Saved states hold the result, so what goes into it must never change.
    fingerprint: Xxh3Default,
    /// Hashes all bytes that the fingerprint leaves out, for [`Self::checksum`].
    unread: Xxh3Default,
    discards_weights: bool,
    /// A multi-token head with damaged weights is left out, since no answer depends on it.
    is_head_sound: bool,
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

fn shapes_of(tensors: &[TensorToLoad]) -> Vec<WeightShape> {
    in_weight_order(tensors).map(TensorToLoad::shape).collect()
}

fn traits_of(metadata: &Metadata, architecture: &str, plan: &Plan, head: &TaskHead) -> Result<ModelTraits> {
    let stated_size = metadata.get(&format!("{architecture}.context_length"))?.unwrap_or(0);
    Ok(ModelTraits {
        name: metadata.get("general.name")?.unwrap_or(architecture).into(),
        kind: match head {
            _ if plan.ops.is_empty() => ModelKind::Vocabulary,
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
    /// Checks the headers and allocates the weights, so a model that cannot run or fit is refused before they are read.
    /// The manifest must list the tensors in the order of their files and offsets.
    pub fn new(manifest: Manifest, quantize: Quantize, mut backend: B) -> Result<Self> {
        let architecture = manifest.metadata.require("general.architecture")?;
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
        backend.allocate(&shapes_of(&tensors))?;

        let (mut partial, quantized) = (Vec::new(), Vec::new());
        let run_bytes =
            tensors.iter().map(|tensor| tensor.info.bytes() / tensor.info.rows as u64 * tensor.rows_per_run() as u64);
        let longest = run_bytes.max().unwrap_or(0);
        let out_of_memory = |_| error!(OutOfMemory, "cannot allocate {} MB for loading", longest.div_ceil(1_000_000));
        partial.try_reserve_exact(longest.try_into().unwrap_or(usize::MAX)).map_err(out_of_memory)?;
        Ok(Self {
            quantization: quantize.name(&manifest.metadata, &tensors),
            tied_weights: TiedWeightsCheck::new(&manifest.tensors),
            split_blocks: SplitBlocks::default(),
            backend,
            manifest,
            preprocessor,
            head,
            tensors,
            constants,
            tensor: 0,
            row: 0,
            partial,
            quantized,
            fingerprint,
            unread: Xxh3Default::new(),
            discards_weights: false,
            is_head_sound: true,
        })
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

    pub fn backend(&self) -> &B {
        &self.backend
    }

    pub fn shapes(&self) -> Vec<WeightShape> {
        shapes_of(&self.tensors)
    }

    /// Every plan that the model can run, its own first. They lack only the numbers of constants. A vocabulary has none.
    pub fn plans(&self) -> Result<Vec<Plan>> {
        let Plans { model, multi_token_head, pooled_head, .. } =
            plans_of(&self.manifest, self.preprocessor.tokenizer.vocab_size(), &self.constants)?;
        if model.ops.is_empty() {
            return Ok(Vec::new());
        }
        let pooled_head = pooled_head.map(|head| Rc::unwrap_or_clone(head.plan));
        Ok([model.clone()].into_iter().chain(multi_token_head).chain(pooled_head).chain(side_plans(&model)).collect())
    }

    /// Allocates the weights in another back end, before any was written. After a failure it keeps the one that it has.
    pub fn move_to(&mut self, mut backend: B) -> Result<()> {
        backend.allocate(&self.shapes())?;
        self.backend = backend;
        Ok(())
    }

    /// A hash of all bytes so far, however they were cut into pieces. It also depends on the settings.
    pub fn checksum(&self) -> String {
        format!("{:016x}{:016x}", self.fingerprint.digest(), self.unread.digest())
    }

    /// From now on weights are only checked and hashed. The load can then never be finished.
    pub fn discard_weights(&mut self) {
        self.discards_weights = true;
    }

    /// The offset at which the last needed tensor of a file ends.
    pub fn end(&self, file: usize) -> u64 {
        self.tensors.iter().rfind(|tensor| tensor.info.file == file).map_or(0, |tensor| tensor.info.end())
    }

    /// Takes the piece of `file` that starts at `offset`. Bytes outside the needed tensors are only hashed.
    pub fn write(&mut self, file: usize, offset: u64, piece: &[u8]) -> Result<()> {
        let mut taken = 0;
        while let Some(tensor) = self.tensors.get(self.tensor).filter(|tensor| tensor.info.file == file) {
            let row_bytes = tensor.info.row_bytes();
            let next_byte = tensor.info.offset + self.row as u64 * row_bytes as u64 + self.partial.len() as u64;
            let skip = next_byte.checked_sub(offset).and_then(|skip| usize::try_from(skip).ok());
            let Some(available @ [_, ..]) = skip.and_then(|skip| piece.get(skip..)) else { break };

            let run_bytes = tensor.rows_per_run().min(tensor.info.rows - self.row) * row_bytes;
            let (start, wanted) = (piece.len() - available.len(), available.len().min(run_bytes - self.partial.len()));
            self.unread.update(&piece[taken.min(start)..start]);
            taken = start + wanted;
            if wanted == run_bytes {
                self.store_run(&available[..run_bytes])?;
                continue;
            }
            let mut partial = std::mem::take(&mut self.partial);
            partial.extend_from_slice(&available[..wanted]);
            if partial.len() == run_bytes {
                self.store_run(&partial)?;
                partial.clear();
            }
            self.partial = partial;
        }
        self.unread.update(&piece[taken..]);
        Ok(())
    }

    /// Checks, hashes and stores the next run of the current tensor.
    fn store_run(&mut self, bytes: &[u8]) -> Result<()> {
        let tensor = &self.tensors[self.tensor];
        let (info @ TensorInfo { name, kind, rows, columns, .. }, TensorUsage { role, weight, place, .. }) =
            (&tensor.info, tensor.usage);
        let (is_split, joined) =
            match weight.filter(|_| matches!(info.layout, TensorLayout::Codes | TensorLayout::Scales)) {
                Some(weight) => (true, self.split_blocks.join(weight, info, self.row, bytes)?.unwrap_or_default()),
                None => (false, Vec::new()),
            };
        let is_finite = weft_quant::are_finite(*kind, if is_split { &joined } else { bytes });
        self.is_head_sound &= is_finite;
        ensure!(
            is_finite || tensor.usage.only_drafts,
            InvalidModel,
            "tensor {name} is damaged: it has weights that are infinite or not numbers"
        );
        (if tensor.is_in_fingerprint() { &mut self.fingerprint } else { &mut self.unread }).update(bytes);
        self.tied_weights.iter_mut().for_each(|tied_weights| tied_weights.add(info, bytes));

        let mut write_rows = |weight, first_row: usize, bytes: &[u8]| -> Result<()> {
            let converts = tensor.stored_as != *kind;
            if converts {
                self.quantized.clear();
                weft_quant::quantize(*kind, tensor.stored_as, bytes, &mut self.quantized);
                // A weight can overflow here, since the scales of blocks are F16, as are floats that were narrowed.
                let fits = weft_quant::are_finite(tensor.stored_as, &self.quantized);
                ensure!(fits, InvalidModel, "tensor {name} is damaged: it has weights too large to quantise");
            }
            self.backend.write_rows(weight, place.0 * rows + first_row, if converts { &self.quantized } else { bytes });
            Ok(())
        };
        match weight {
            _ if self.discards_weights || role == TensorRole::Duplicate => {}
            None => self.constants.push((name.clone(), to_vector(info, role, bytes)?[..*columns].into())),
            Some(weight) if tensor.is_vector() => {
                self.backend.write_rows(weight, 0, bytemuck::cast_slice(&to_vector(info, role, bytes)?));
            }
            Some(weight) if info.layout == TensorLayout::Transposed => {
                let transposed = transpose(bytes, *columns, kind.row_bytes(1))?;
                let runs = transposed.chunks(ROW_RUN * kind.row_bytes(*columns));
                (self.row..)
                    .step_by(ROW_RUN)
                    .zip(runs)
                    .try_for_each(|(first_row, run)| write_rows(weight, first_row, run))?;
            }
            Some(_) if is_split && joined.is_empty() => {}
            Some(weight) => write_rows(weight, self.row, if is_split { &joined } else { bytes })?,
        }
        self.row += tensor.rows_per_run();
        if self.row >= *rows {
            (self.tensor, self.row) = (self.tensor + 1, 0);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Model<B>> {
        self.finish_with_metadata().map(|(model, _)| model)
    }

    /// Also returns all of the files' metadata, of which the model keeps only a part.
    pub fn finish_with_metadata(self) -> Result<(Model<B>, Metadata)> {
        ensure!(!self.discards_weights, Internal, "the weights were discarded");
        if let Some(TensorToLoad { info: TensorInfo { name, file, .. }, .. }) = self.tensors.get(self.tensor) {
            let size = self.end(*file);
            bail!(
                InvalidModel,
                "the file is truncated: it ends before tensor {name} does, and should have {size} bytes"
            );
        }
        self.tied_weights.iter().try_for_each(|tied_weights| tied_weights.check())?;
        // The plan is built again, now that constants such as RoPE's factors have been read.
        let tokenizer = self.preprocessor.tokenizer.clone();
        let Plans { model: plan, multi_token_head, pooled_head, .. } =
            plans_of(&self.manifest, tokenizer.vocab_size(), &self.constants)?;

        let metadata = &self.manifest.metadata;
        let architecture: &str = metadata.require("general.architecture")?;
        let first_fingerprint = self.fingerprint.digest();
        let fingerprint = fingerprint::revised(first_fingerprint, metadata, architecture, &plan);
        let model = Model {
            backend: self.backend.into(),
            plan: plan.into(),
            multi_token_head: multi_token_head.filter(|_| self.is_head_sound).map(Rc::new),
            pooled_head,
            grammar_compiler: GrammarCompiler::new(tokenizer.clone()),
            tokenizer,
            preprocessor: self.preprocessor.into(),
            architecture: architecture.into(),
            quantization: self.quantization,
            parameter_count: self.tensors.iter().map(TensorToLoad::parameter_count).sum(),
            metadata: public_metadata(metadata),
            head: self.head,
            sampling: sampling_defaults(metadata),
            tensor_names: in_weight_order(&self.tensors).map(TensorToLoad::weight_name).collect(),
            fingerprint,
            first_fingerprint,
            embedding_index: OnceCell::new(),
        };
        Ok((model, self.manifest.metadata))
    }
}

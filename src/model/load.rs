//! Streams weights into a back end: a few rows are read, quantised if need be, handed over and forgotten.

use super::graph::{Graph, Role};
use super::{Model, family};
use crate::backend::{Backend, Pairing, Plan, ROW_RUN, Rope, Weight, WeightShape};
use crate::error::{Result, bail, ensure};
use crate::format::{self, Manifest, TensorInfo, TensorType};
use crate::text::Tokenizer;
use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3Default;

/// What becomes of matrices that the files hold as floats.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantize {
    None,
    Q8_0,
    Q4_0,
}

impl Quantize {
    fn stored_type(self, tensor: &TensorInfo, role: Role) -> TensorType {
        match (self, role) {
            _ if !tensor.kind.is_float() || !tensor.columns.is_multiple_of(32) => tensor.kind,
            (Self::None, _) | (_, Role::Vector) => tensor.kind,
            // Errors in the vocabulary's matrices go straight into the logits.
            (Self::Q8_0, _) | (_, Role::Vocabulary) => TensorType::Q8_0,
            (Self::Q4_0, _) => TensorType::Q4_0,
        }
    }
}

/// Takes the files' bytes in order, in pieces of any size.
pub struct Loader<B> {
    backend: B,
    manifest: Manifest,
    plan: Plan,
    tokenizer: Tokenizer,
    shapes: Vec<WeightShape>,
    /// The tensor that is arriving, and how many of its rows the back end has.
    tensor: usize,
    row: usize,
    /// The start of a run of rows that a piece cut short.
    partial: Vec<u8>,
    quantized: Vec<u8>,
    /// Part of the saved-state format: what goes into it must never change.
    fingerprint: Xxh3Default,
}

impl<B: Backend> Loader<B> {
    /// Refuses a model that cannot run or cannot fit. The manifest lists tensors in the order of files and bytes.
    pub fn new(manifest: Manifest, quantize: Quantize, mut backend: B) -> Result<Self> {
        let architecture = manifest.metadata.require("general.architecture")?;
        let family = family(architecture)?;
        let tokenizer = Tokenizer::new(&manifest.metadata)?;
        let mut graph = Graph::new(&manifest, architecture, tokenizer.vocab_size())?;
        let plan = family(&mut graph)?;
        graph.required::<usize>("context_length")?;
        let mut fingerprint = Xxh3Default::new();
        for key in ["rope.freq_base", "attention.layer_norm_rms_epsilon"] {
            fingerprint.update(&graph.setting(key)?.unwrap_or(0.0f32).to_le_bytes());
        }
        for cache in &plan.caches {
            let Rope { frequencies, pairing, .. } = &plan.ropes[cache.rope];
            let shape = [cache.heads, cache.head_size, frequencies.len(), usize::from(*pairing == Pairing::Halves)];
            fingerprint.update(bytemuck::cast_slice(&shape.map(|number| number as u32)));
        }

        let shapes = manifest.tensors.iter().zip(graph.into_roles()?).map(|(tensor, role)| WeightShape {
            kind: quantize.stored_type(tensor, role),
            rows: tensor.rows,
            columns: tensor.columns,
            is_vector: role == Role::Vector,
        });
        let shapes: Vec<_> = shapes.collect();
        shapes.iter().for_each(|shape| fingerprint.update(&[shape.kind as u8]));
        backend.allocate(&shapes)?;
        let (partial, quantized) = Default::default();
        Ok(Self { backend, manifest, plan, tokenizer, shapes, tensor: 0, row: 0, partial, quantized, fingerprint })
    }

    /// Where a file's weights end.
    pub fn end(&self, file: usize) -> u64 {
        self.manifest.tensors.iter().rfind(|tensor| tensor.file == file).map_or(0, TensorInfo::end)
    }

    /// Takes the piece of `file` that starts at `offset`. Bytes that no tensor is waiting for are passed over.
    pub fn write(&mut self, file: usize, offset: u64, piece: &[u8]) -> Result<()> {
        while let Some(tensor) = self.manifest.tensors.get(self.tensor).filter(|tensor| tensor.file == file) {
            let row_bytes = tensor.kind.row_bytes(tensor.columns);
            let next_byte = tensor.offset + self.row as u64 * row_bytes as u64 + self.partial.len() as u64;
            let skip = next_byte.checked_sub(offset).and_then(|skip| usize::try_from(skip).ok());
            let Some(available @ [_, ..]) = skip.and_then(|skip| piece.get(skip..)) else { break };

            let run_bytes = ROW_RUN.min(tensor.rows - self.row) * row_bytes;
            if self.partial.is_empty() && available.len() >= run_bytes {
                self.store_run(&available[..run_bytes])?;
                continue;
            }
            let mut partial = std::mem::take(&mut self.partial);
            partial.extend_from_slice(&available[..available.len().min(run_bytes - partial.len())]);
            if partial.len() == run_bytes {
                self.store_run(&partial)?;
                partial.clear();
            }
            self.partial = partial;
        }
        Ok(())
    }

    fn store_run(&mut self, bytes: &[u8]) -> Result<()> {
        let (tensor, kind) = (&self.manifest.tensors[self.tensor], self.shapes[self.tensor].kind);
        let sound = format::are_finite(tensor.kind, bytes);
        ensure!(
            sound,
            InvalidModel,
            "tensor {} is damaged: it has weights that are infinite or not numbers",
            tensor.name
        );
        self.fingerprint.update(bytes);
        let stored = if kind == tensor.kind {
            bytes
        } else {
            self.quantized.clear();
            format::quantize(tensor.kind, kind, bytes, &mut self.quantized);
            &self.quantized
        };
        self.backend.write_rows(Weight(self.tensor), self.row, stored);
        self.row += ROW_RUN;
        if self.row >= tensor.rows {
            (self.tensor, self.row) = (self.tensor + 1, 0);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Model<B>> {
        if let Some(tensor) = self.manifest.tensors.get(self.tensor) {
            let (name, size) = (&tensor.name, self.end(tensor.file));
            bail!(
                InvalidModel,
                "the file is truncated: it ends before tensor {name} does, and should have {size} bytes"
            );
        }
        let Manifest { metadata, tensors } = self.manifest;
        let architecture: &str = metadata.require("general.architecture")?;
        Ok(Model {
            backend: self.backend.into(),
            plan: self.plan.into(),
            tokenizer: self.tokenizer,
            name: metadata.get("general.name")?.unwrap_or(architecture).into(),
            architecture: architecture.into(),
            trained_context_size: metadata.require(&format!("{architecture}.context_length"))?,
            chat_template: metadata.get::<&str>("tokenizer.chat_template")?.map(String::from),
            tensor_names: tensors.into_iter().map(|tensor| tensor.name).collect(),
            fingerprint: self.fingerprint.digest(),
        })
    }
}

//! What a family's converter makes of a checkpoint's settings: GGUF's keys, and which of the tensors the model has.

use super::config::Config;
use super::tensor_names::TensorNames;
use crate::{Metadata, TensorInfo, TensorLayout, Value};
use weft_core::error::{Result, bail, ensure};

/// Writes the keys that start with a model's architecture, such as `llama.block_count`.
///
/// A graph adds each bias and optional module that it finds. `transformers` goes by the settings, and ignores other tensors.
/// So a converter also says which of these the model has. It names them by their GGUF modules, with spaces between them.
pub struct ArchitectureKeys<'a> {
    /// A converter that serves several architectures changes this before it sets any key.
    pub architecture: &'static str,
    pub metadata: &'a mut Metadata,
    /// The converter's own, unless a setting changes what the tensors stand for.
    pub names: &'static TensorNames,
    /// Whether the settings are those of the language model within one that also sees or hears.
    pub is_tower: bool,
    /// Whether the family is an encoder and a decoder. Its prompts and its choice of tokens then follow rules of its own.
    pub is_encoder_decoder: bool,
    /// The file in `auto_map` with the publisher's own code, if Weft follows that code.
    pub known_code: Option<&'static str>,
    /// The row of the table of positions that a text's first token takes.
    pub first_position: u32,
    /// How many experts' matrices lie one after the other in each transposed tensor, if its shape does not show that.
    pub stacked_experts: usize,
    biased: Vec<&'static str>,
    optional: Vec<(&'static str, bool)>,
}

impl<'a> ArchitectureKeys<'a> {
    /// Stands for all modules but the output matrix.
    pub const ALL: &'static str = "*";
    pub const ATTENTION: &'static str = "attn_q attn_k attn_v attn_qkv attn_output";
    pub const FEED_FORWARD: &'static str = "ffn_gate ffn_up ffn_down";

    pub(super) fn new(
        architecture: &'static str,
        names: &'static TensorNames,
        metadata: &'a mut Metadata,
        is_tower: bool,
    ) -> Self {
        let (biased, optional) = Default::default();
        Self {
            architecture,
            metadata,
            names,
            is_tower,
            is_encoder_decoder: false,
            known_code: None,
            first_position: 0,
            stacked_experts: 1,
            biased,
            optional,
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.metadata.set(format!("{}.{key}", self.architecture), value);
    }

    pub(super) fn get<'k, T: crate::FromValue<'k>>(&'k self, key: &str) -> Result<Option<T>> {
        self.metadata.get(&format!("{}.{key}", self.architecture))
    }

    /// Copies whole numbers. Each pair is a setting's name in `config`, and its key.
    pub fn copy(&mut self, config: &Config, counts: &[(&str, &str)]) -> Result<()> {
        counts.iter().try_for_each(|(theirs, ours)| config.require::<u32>(theirs).map(|count| self.set(ours, count)))
    }

    pub fn copy_floats(&mut self, config: &Config, numbers: &[(&str, &str)]) -> Result<()> {
        numbers.iter().try_for_each(|(theirs, ours)| config.require::<f32>(theirs).map(|number| self.set(ours, number)))
    }

    pub fn has_biases(&mut self, modules: &'static str) {
        self.biased.push(modules);
    }

    pub fn has_biases_if(&mut self, config: &Config, flag: &str, modules: &'static str) -> Result<()> {
        self.biased.extend(config.is_on(flag)?.then_some(modules));
        Ok(())
    }

    pub fn has_modules(&mut self, modules: &'static str, is_present: bool) {
        self.optional.extend(modules.split(' ').map(|module| (module, is_present)));
    }

    /// Drops the tensors and rows that the model has no place for, and refuses it if it lacks an optional module.
    pub(super) fn select(&self, tensors: &mut Vec<TensorInfo>) -> Result<()> {
        let is_biased = |module: &str| {
            let mut listed = self.biased.iter().flat_map(|modules| modules.split(' '));
            listed.any(|listed| listed == module || listed == Self::ALL && module != "output")
        };
        tensors.retain(|TensorInfo { name, .. }| {
            !self.optional.iter().any(|&optional| optional == (module_of(name), false))
                && (!name.ends_with(".bias") || is_biased(module_of(name)))
        });
        for &(module, is_present) in &self.optional {
            if is_present && !tensors.iter().any(|tensor| module_of(&tensor.name) == module) {
                bail!(
                    InvalidModel,
                    "config.json asks for the module that GGUF calls {module}, but its tensors are missing"
                );
            }
        }
        let count = self.stacked_experts;
        for tensor in tensors.iter_mut().filter(|tensor| tensor.layout == TensorLayout::Transposed && count > 1) {
            let TensorInfo { name, columns, rows, matrices, .. } = tensor;
            ensure!(
                *matrices == 1 && columns.is_multiple_of(count),
                InvalidModel,
                "{name} does not hold {count} experts"
            );
            (*columns, *rows, *matrices) = (*columns / count, rows.saturating_mul(count), count);
        }
        let skipped = self.first_position as usize;
        if let Some(table) = tensors.iter_mut().find(|one| one.name == "position_embd.weight" && one.rows > skipped) {
            (table.offset, table.rows) =
                (table.offset + skipped as u64 * table.row_bytes() as u64, table.rows - skipped);
        }
        Ok(())
    }
}

/// "attn_q" for "blk.3.attn_q.bias".
fn module_of(name: &str) -> &str {
    let name = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.')).map_or(name, |(_, rest)| rest);
    name.rsplit_once('.').map_or(name, |(module, _)| module)
}

//! The graph: the plan that a family is writing, and its access to the model's tensors by name.

use super::registry::{TensorRegistry, TensorRole};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use weft_core::error::Result;
use weft_core::plan::{Op, Plan, Weight};
use weft_formats::keys::{ENCODER, FROM_CHECKPOINT};
use weft_formats::{Manifest, Value};

/// The names and numbers of the tensors in [`TensorRole::Constant`] and [`TensorRole::Bound`]. It is empty until the
/// weights have been read.
pub type Constants = Vec<(String, Vec<f32>)>;

/// How an image encoder makes one entry of its projector from a square of patches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    /// Their states stand side by side, row by row.
    Stack,
    Average,
}

pub struct Graph<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) architecture: &'a str,
    pub(super) vocab_size: usize,
    constants: &'a Constants,
    /// The current layer, while [`Graph::layers`] runs. Tensor names and per-layer settings then refer to it.
    pub(super) layer: Cell<Option<usize>>,
    /// Set while an audio encoder is written. Its tensors' names and its count of layers then start with [`ENCODER`].
    pub(super) in_audio_encoder: Cell<bool>,
    /// Whether each layer ends in an [`Op::EndLayer`]. Those of an image encoder can be neither read nor steered.
    pub(super) marks_layers: bool,
    /// The settings that the family has asked for, without the architecture's prefix.
    pub(super) read: RefCell<BTreeSet<String>>,
    /// What [`Graph::assume`] was given.
    pub(super) assumed: RefCell<Vec<(&'static str, &'static Value)>>,
    /// Whether the family itself is bidirectional, and not a decoder that a setting has made so.
    pub(super) is_encoder: Cell<bool>,
    pub(super) registry: RefCell<TensorRegistry<'a>>,
    pub(super) plan: RefCell<Plan>,
    /// An image encoder's first plan, once [`Graph::merge_patches`] has begun its second.
    pub(super) before_merge: RefCell<Option<(Plan, Merge)>>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(manifest: &'a Manifest, vocab_size: usize, constants: &'a Constants) -> Result<Self> {
        Ok(Self {
            manifest,
            architecture: manifest.metadata.require("general.architecture")?,
            vocab_size,
            constants,
            layer: None.into(),
            in_audio_encoder: false.into(),
            marks_layers: false,
            read: RefCell::default(),
            assumed: RefCell::default(),
            is_encoder: false.into(),
            registry: TensorRegistry::new(&manifest.tensors)?.into(),
            plan: Plan { vocab_size, ..Plan::default() }.into(),
            before_merge: None.into(),
        })
    }

    pub(super) fn push(&self, op: Op) {
        self.plan.borrow_mut().ops.push(op);
    }

    pub(super) fn full_name(&self, name: &str) -> String {
        let scope = if self.in_audio_encoder.get() { ENCODER } else { "" };
        self.layer.get().map_or_else(|| format!("{scope}{name}"), |layer| format!("{scope}blk.{layer}.{name}"))
    }

    /// Whether the model has a tensor of this name.
    pub fn has(&self, name: &str) -> bool {
        self.registry.borrow().has(&self.full_name(name))
    }

    /// Whether any layer has a module. If one has, all that can must, so this is how to ask for an optional one.
    pub fn layers_have(&self, module: &str) -> Result<bool> {
        Ok((0..self.layer_count()?).any(|layer| self.registry.borrow().has(&format!("blk.{layer}.{module}.weight"))))
    }

    /// Marks a module's tensors as unused, so that they are neither loaded nor refused.
    pub fn ignore(&self, module: &str) {
        self.registry.borrow_mut().ignore(&(self.full_name(module) + "."));
    }

    /// As in `transformers`, a checkpoint's settings say what the model has, and further tensors do not count.
    pub(super) fn ignore_rest_of_checkpoint(&self) -> Result<()> {
        if self.is_from_checkpoint()? {
            self.registry.borrow_mut().ignore("");
        }
        Ok(())
    }

    pub fn is_from_checkpoint(&self) -> Result<bool> {
        Ok(self.manifest.metadata.get(FROM_CHECKPOINT)? == Some(true))
    }

    /// The numbers of a tensor that goes into the plan itself, if the model has it. They are all 1 until the weights
    /// are read.
    pub fn constants(&self, name: &str, len: usize) -> Result<Option<Vec<f32>>> {
        let read = self.has(name).then(|| self.read_constants(name, TensorRole::Constant, len)).transpose()?;
        Ok(read.map(|read| read.map_or_else(|| vec![1.0; len], <[f32]>::to_vec)))
    }

    /// `None` until the weights are read.
    pub(super) fn read_constants(&self, name: &str, role: TensorRole, len: usize) -> Result<Option<&[f32]>> {
        let name = self.full_name(name);
        self.registry.borrow_mut().take(&name, role, len, Some(1))?;
        Ok(self.constants.iter().find(|(its_name, _)| *its_name == name).map(|(_, numbers)| &numbers[..]))
    }

    /// Checks a tensor's shape and makes it a weight of the back end. Returns the weight and its number of rows.
    pub(super) fn weight(
        &self,
        name: &str,
        role: TensorRole,
        columns: usize,
        rows: Option<usize>,
    ) -> Result<(Weight, usize)> {
        let (usage, rows) = self.registry.borrow_mut().take(&self.full_name(name), role, columns, rows)?;
        Ok((usage.weight.expect("no family reads a constant as a weight"), rows))
    }

    pub(super) fn vector(&self, name: &str, len: usize) -> Result<Weight> {
        Ok(self.weight(name, TensorRole::Vector, len, Some(1))?.0)
    }

    /// A module's bias, if the file has one.
    pub(super) fn bias(&self, module: &str, len: usize) -> Result<Option<Weight>> {
        let name = format!("{module}.bias");
        self.has(&name).then(|| self.vector(&name, len)).transpose()
    }

    /// The name of the tensor that was last read, for error messages.
    pub(super) fn latest_weight(&self) -> String {
        self.registry.borrow().latest.into()
    }
}

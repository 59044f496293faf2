//! Finds where an adapter's pairs belong in a model, or why they belong to another.
//!
//! The two need not come in the same format. Formats differ in their names, in the order of some rows, and in which matrices
//! they fuse.

use super::pairs::{AdapterFile, Pair};
use super::peft::{Targets, layer_of};
use crate::models::Model;
use crate::models::families::{self, Transposition};
use std::ops::Range;
use weft_core::error::{Error, Result, bail, ensure, error};
use weft_core::plan::{Op, Weight};

/// Each fused module, and its parts from top to bottom. All parts but the first have the same size.
const FUSED: [(&str, &[&str]); 3] = [
    ("attn_qkv", &["attn_q", "attn_k", "attn_v"]),
    ("ffn_gate_up", &["ffn_gate", "ffn_up"]),
    ("ffn_gate_up_shexp", &["ffn_gate_shexp", "ffn_up_shexp"]),
];
/// A module with one of these in its path is no part of the text model.
const OTHER_TOWERS: [&str; 6] = ["vision", "visual", "audio", "projector", "connector", "pooler"];

/// Some rows of a pair's B, and the rows of one of the model's matrices that they add to.
pub struct Placement {
    pub matrix: Matrix,
    pub rows: Range<usize>,
    /// The row of B from which they come.
    pub first: usize,
    /// Leads from the model's order within those rows, or within the columns, to the adapter's.
    pub order: Option<Transposition>,
}

#[derive(Clone, Copy)]
pub struct Matrix {
    pub weight: Weight,
    /// With their padding, to a multiple of 4.
    pub rows: usize,
    pub columns: usize,
}

pub struct Placer<'a, B> {
    model: &'a Model<B>,
    file: &'a AdapterFile,
    /// Those that the plan multiplies by, each after its module's name.
    matrices: Vec<(&'a str, Matrix)>,
}

impl<'a, B> Placer<'a, B> {
    pub fn new(model: &'a Model<B>, file: &'a AdapterFile) -> Self {
        let of = |op: &Op| {
            let Op::MatMul { input, weight, out, .. } = *op else { return None };
            let (rows, columns) = (model.plan.widths[out.0], model.plan.widths[input.0]);
            Some((model.tensor_names[weight.0].strip_suffix(".weight")?, Matrix { weight, rows, columns }))
        };
        Self { model, file, matrices: model.plan.ops.iter().filter_map(of).collect() }
    }

    fn find(&self, layer: &str, module: &str) -> Option<Matrix> {
        self.matrices.iter().find(|(name, _)| name.strip_prefix(layer) == Some(module)).map(|&(_, matrix)| matrix)
    }

    fn mismatch(&self, reason: &str) -> Error {
        error!(InvalidModel, "the adapter belongs to another model than {}: {reason}", self.model.traits().name)
    }

    /// The names that a module may have in GGUF.
    fn names_of(&self, path: &str) -> Result<Vec<String>> {
        if !self.file.is_from_checkpoint {
            return Ok(vec![path.into()]);
        }
        let all = families::tensor_names(families::named(&self.model.architecture)?);
        let names = all.filter_map(|names| names.rename(&format!("{path}.weight")));
        // Where there are no other experts, the shared one is an ordinary feed-forward network.
        let dropped = if self.model.plan.has_experts() { ".weight" } else { "_shexp" };
        Ok(names.map(|(name, _)| name.replace(".weight", "").replace(dropped, "")).collect())
    }

    /// The list is empty for a pair that plays no part in this model's answers.
    pub fn place(&self, pair: &Pair) -> Result<Vec<Placement>> {
        let (path, names) = (&pair.path, self.names_of(&pair.path)?);
        for name in &names {
            let found = self.place_as(name, pair)?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        if let Some(tower) = OTHER_TOWERS.into_iter().find(|tower| path.contains(tower)) {
            let is_unused = self.model.largest_grid == 0 || tower == "audio";
            ensure!(
                is_unused,
                Unsupported,
                "the adapter changes the image encoder, in {path:.200}; load the model without `images`"
            );
            return Ok(Vec::new());
        }
        for name in &names {
            let is_known = self.model.tensor_names.iter().any(|known| known.strip_suffix(".weight") == Some(name));
            if is_known || name == "output" || name.contains("_exps") {
                bail!(Unsupported, "the adapter changes {path:.200}; Weft adapts only the matrices of dense layers");
            }
            // Gemma 4's last layers take the keys and values of earlier ones, though some checkpoints have matrices for them.
            let (layer, module) = split(name);
            if matches!(module, "attn_k" | "attn_v") && self.find(layer, "attn_q").is_some() {
                return Ok(Vec::new());
            }
        }
        Err(self.mismatch(&format!("that has no matrix for its {path:.200}")))
    }

    /// The list is empty if the model has no matrix for a module of this GGUF name.
    fn place_as(&self, name: &str, Pair { path, matrices: [a, b], .. }: &Pair) -> Result<Vec<Placement>> {
        let ((layer, module), plan) = (split(name), &self.model.plan);
        let (rows, columns) = (self.file.tensors[*b].rows, self.file.tensors[*a].columns);
        let (reorder, mut found) = (families::named(&self.model.architecture)?.reorder, Vec::new());
        let mut add = |module, matrix, rows, first| {
            let order = match (self.file.is_from_checkpoint, self.model.is_from_checkpoint) {
                (true, false) => reorder(module, plan),
                (false, true) => reorder(module, plan).map(Transposition::inverse),
                _ => None,
            };
            found.push(Placement { matrix, rows, first, order });
        };
        let mut fits = true;
        if let Some(matrix) = self.find(layer, module) {
            fits = matrix.rows == rows.next_multiple_of(4);
            add(module, matrix, 0..rows, 0);
        } else if let Some((_, parts)) = FUSED.iter().find(|(fused, _)| *fused == module) {
            let mut first = 0;
            for (&part, matrix) in parts.iter().filter_map(|part| Some((part, self.find(layer, part)?))) {
                add(part, matrix, 0..matrix.rows, first);
                first += matrix.rows;
            }
            fits = first == rows;
        } else {
            for (fused, parts) in FUSED {
                let Some((nth, matrix)) = parts.iter().position(|&part| part == module).zip(self.find(layer, fused))
                else {
                    continue;
                };
                let size = if nth == 0 { matrix.rows.saturating_sub(rows) / (parts.len() - 1) } else { rows };
                let is_of_keys = || plan.kv_layers.iter().any(|layer| layer.heads * layer.head_size == size);
                fits =
                    if fused == "attn_qkv" { is_of_keys() && 2 * size < matrix.rows } else { 2 * size == matrix.rows };
                let start = if nth == 0 { 0 } else { matrix.rows.saturating_sub((parts.len() - nth) * size) };
                add(module, matrix, start..start + rows, 0);
            }
        }
        match found.iter().find(|one| !fits || one.matrix.columns != columns) {
            Some(Placement { matrix: own, .. }) => Err(self.mismatch(&format!(
                "its {path:.200} is for a matrix of {rows} × {columns}, and that has {} × {}",
                own.rows, own.columns
            ))),
            None => Ok(found),
        }
    }

    /// Refuses an adapter whose settings ask for a module in a later layer than it has any tensors for.
    pub fn require_all_layers(&self, targets: &Targets) -> Result<()> {
        let own = || self.file.pairs.iter().filter(|pair| !OTHER_TOWERS.iter().any(|tower| pair.path.contains(tower)));
        let Some(last) = own().filter_map(|pair| layer_of(&pair.path)).max() else { return Ok(()) };
        for pair in own().filter(|pair| layer_of(&pair.path) == Some(last)) {
            for layer in last + 1..self.model.layer_count() as usize {
                let path = pair.path.replacen(&format!(".{last}."), &format!(".{layer}."), 1);
                let is_there =
                    self.names_of(&path)?.iter().any(|name| self.place_as(name, pair).is_ok_and(|all| !all.is_empty()));
                if is_there && targets.includes(&path) == Some(true) {
                    let count = self.model.layer_count();
                    return Err(self.mismatch(&format!("it is for {} layers, and that has {count}", last + 1)));
                }
            }
        }
        Ok(())
    }
}

/// "blk.3." and "attn_q" for "blk.3.attn_q".
fn split(name: &str) -> (&str, &str) {
    let module = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.')).map_or(name, |(_, module)| module);
    name.split_at(name.len() - module.len())
}

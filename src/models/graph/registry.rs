//! Finds a plan's tensors in the manifest, and notes what each is used for.

use std::collections::BTreeMap;
use weft_core::error::{Result, bail, ensure, error};
use weft_core::plan::Weight;
use weft_formats::{TensorInfo, TensorLayout};

/// What a tensor is used for, which decides how it is loaded and whether it is quantised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorRole {
    /// A matrix of a layer.
    Matrix,
    /// A matrix with a row for each token.
    VocabMatrix,
    /// A matrix too small to be worth quantising.
    SmallMatrix,
    /// A norm's gain, a bias or the like.
    Vector,
    /// A convolution's kernel, `[channel][tap]`. Back ends get it as one vector, `[tap][channel]`.
    ConvKernel,
    /// Numbers that go into the plan itself.
    Constant,
    /// A constant that limits activations, and so may be infinite.
    Bound,
    /// A second copy of a tied matrix. It is only compared with the first.
    Duplicate,
    /// Part of the file, but known to play no part in the result.
    Ignored,
}

#[derive(Clone, Copy, Debug)]
pub struct TensorUsage {
    pub role: TensorRole,
    /// Its number in the back end, if it is stored there.
    pub weight: Option<Weight>,
    /// Whether only the multi-token head reads it, so that it plays no part in any answer.
    pub only_drafts: bool,
    /// Where a file has a tensor for each expert, they are stacked into one weight. This is its place among so many.
    pub place: (usize, usize),
    /// The columns and rows of zeros that are added, to make whole blocks for the kernels.
    pub padding: [usize; 2],
}

impl TensorUsage {
    fn without_weight(role: TensorRole) -> Self {
        Self { role, weight: None, only_drafts: false, place: (0, 1), padding: [0; 2] }
    }
}

#[derive(Clone)]
pub struct TensorRegistry<'a> {
    tensors: &'a [TensorInfo],
    by_name: BTreeMap<&'a str, usize>,
    usages: Vec<Option<TensorUsage>>,
    /// How many weights have been numbered.
    count: usize,
    /// The tensor that the latest operation read, to say where a mismatch lies.
    pub latest: &'a str,
    /// Set once the model's own plan is complete, for [`TensorUsage::only_drafts`].
    pub only_drafts: bool,
}

impl<'a> TensorRegistry<'a> {
    pub fn new(tensors: &'a [TensorInfo]) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (index, TensorInfo { name, .. }) in tensors.iter().enumerate() {
            ensure!(by_name.insert(name.as_str(), index).is_none(), InvalidModel, "tensor {name} appears twice");
        }
        Ok(Self { tensors, by_name, usages: vec![None; tensors.len()], count: 0, latest: "", only_drafts: false })
    }

    /// The use of each tensor. One that nothing has read is an error, since the model would run without part of its
    /// weights.
    pub fn usages(&self, architecture: &str) -> Result<Vec<TensorUsage>> {
        let unread =
            |name| error!(Unsupported, "the model has tensor {name}, which Weft's {architecture} does not read");
        self.usages.iter().zip(self.tensors).map(|(usage, tensor)| usage.ok_or_else(|| unread(&tensor.name))).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Leaves out the tensors whose names start with `prefix`, unless something reads them.
    pub fn ignore(&mut self, prefix: &str) {
        for (_, &index) in self.by_name.range(prefix..).take_while(|(name, _)| name.starts_with(prefix)) {
            self.usages[index].get_or_insert(TensorUsage::without_weight(TensorRole::Ignored));
        }
    }

    /// Marks a tensor, if the model has it, as a second copy of another.
    pub fn expect_duplicate(&mut self, name: &str) {
        if let Some(&index) = self.by_name.get(name) {
            self.usages[index] = Some(TensorUsage::without_weight(TensorRole::Duplicate));
        }
    }

    /// Checks a tensor's shape and notes its use. Returns that, and the tensor's number of rows.
    pub fn take(
        &mut self,
        name: &str,
        role: TensorRole,
        columns: usize,
        rows: Option<usize>,
    ) -> Result<(TensorUsage, usize)> {
        let index = self.find(name, role, columns, rows)?;
        self.usages[index].take_if(|usage| usage.role == TensorRole::Ignored);
        let usage = *self.usages[index].get_or_insert_with(|| {
            let weight = (!matches!(role, TensorRole::Constant | TensorRole::Bound)).then_some(Weight(self.count));
            self.count += usize::from(weight.is_some());
            TensorUsage { weight, only_drafts: self.only_drafts, ..TensorUsage::without_weight(role) }
        });
        let tensor = &self.tensors[index];
        if tensor.layout == TensorLayout::Codes {
            let scales = self.find(&format!("{name}{}", TensorInfo::SCALES), role, columns, Some(tensor.rows))?;
            self.usages[scales] = Some(usage);
        }
        Ok((usage, tensor.rows))
    }

    /// Sets the [`TensorUsage::padding`] of a tensor that has been taken.
    pub fn pad(&mut self, name: &str, padding: [usize; 2]) {
        self.usages[self.by_name[name]].iter_mut().for_each(|usage| usage.padding = padding);
    }

    /// Stacks the matrices "MODULE.0.weight", "MODULE.1.weight" and so on. Returns their weight, and the rows of each.
    pub fn take_stack(&mut self, module: &str, count: usize, columns: usize) -> Result<(TensorUsage, usize)> {
        let name_of = |expert| format!("{module}.{expert}.weight");
        let (usage, rows) = self.take(&name_of(0), TensorRole::Matrix, columns, None)?;
        let kind = self.tensors[self.by_name[name_of(0).as_str()]].kind;
        for expert in 0..count {
            let index = self.find(&name_of(expert), usage.role, columns, Some(rows))?;
            ensure!(self.tensors[index].kind == kind, Unsupported, "the experts of {module} differ in their types");
            self.usages[index] = Some(TensorUsage { place: (expert, count), ..usage });
        }
        Ok((usage, rows))
    }

    /// Checks a tensor's shape and type, and returns its index.
    fn find(&mut self, name: &str, role: TensorRole, columns: usize, rows: Option<usize>) -> Result<usize> {
        let Some(&index) = self.by_name.get(name) else { bail!(InvalidModel, "tensor {name} is missing") };
        let tensor = &self.tensors[index];
        tensor.require_known_type()?;
        let (found, expected) = ([tensor.columns, tensor.rows], [columns, rows.unwrap_or(tensor.rows)]);
        // Mamba's numbers for each head are a column in GGUF.
        let fits = found == expected || role == TensorRole::Vector && rows == Some(1) && found == [1, columns];
        ensure!(fits, InvalidModel, "tensor {name} has shape {found:?} where {expected:?} is expected");
        let usable = tensor.kind.is_float()
            || matches!(role, TensorRole::Matrix | TensorRole::VocabMatrix | TensorRole::SmallMatrix);
        ensure!(usable, Unsupported, "tensor {name} is quantised, as {:?}, but vectors must be floats", tensor.kind);
        self.latest = &tensor.name;
        Ok(index)
    }
}

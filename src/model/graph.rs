//! The vocabulary in which families write their plans. It checks every shape, so that back ends need not.

use crate::backend::{Cache, Op, Pairing, Plan, Rope, Value, Weight};
use crate::error::{Result, bail, ensure, error};
use crate::format::{FromValue, Manifest, ROTATES_HALVES, TensorInfo};
use std::collections::BTreeMap;
use std::mem::take;

const MAX_LAYERS: usize = 1024;
const MAX_HEAD_SIZE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Vector,
    Matrix,
    /// A matrix with a row for each token.
    Vocabulary,
}

#[derive(Clone, Copy)]
pub struct Heads {
    queries: usize,
    keys: usize,
    size: usize,
}

pub struct Graph<'a> {
    manifest: &'a Manifest,
    architecture: &'a str,
    vocab_size: usize,
    by_name: BTreeMap<&'a str, Weight>,
    roles: Vec<Option<Role>>,
    /// The tensor that the latest operation read, to say where a mismatch lies.
    latest: &'a str,
    ops: Vec<Op>,
    widths: Vec<usize>,
    ropes: Vec<Rope>,
    caches: Vec<Cache>,
}

impl<'a> Graph<'a> {
    pub fn new(manifest: &'a Manifest, architecture: &'a str, vocab_size: usize) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (index, TensorInfo { name, .. }) in manifest.tensors.iter().enumerate() {
            ensure!(
                by_name.insert(name.as_str(), Weight(index)).is_none(),
                InvalidModel,
                "tensor {name} appears twice"
            );
        }
        Ok(Self {
            manifest,
            architecture,
            vocab_size,
            by_name,
            roles: vec![None; manifest.tensors.len()],
            latest: "",
            ops: Vec::new(),
            widths: Vec::new(),
            ropes: Vec::new(),
            caches: Vec::new(),
        })
    }

    /// A metadata value under the architecture's prefix.
    pub fn setting<T: FromValue<'a>>(&self, key: &str) -> Result<Option<T>> {
        self.manifest.metadata.get(&format!("{}.{key}", self.architecture))
    }

    pub fn required<T: FromValue<'a>>(&self, key: &str) -> Result<T> {
        self.manifest.metadata.require(&format!("{}.{key}", self.architecture))
    }

    pub fn layers(&self) -> Result<usize> {
        let experts = self.setting("expert_count")?.unwrap_or(0u32);
        ensure!(experts == 0, Unsupported, "the model is a mixture of {experts} experts; Weft runs dense models");
        let layers = self.required("block_count")?;
        ensure!(
            (1..=MAX_LAYERS).contains(&layers),
            InvalidModel,
            "the model has {layers} layers; Weft runs 1 to {MAX_LAYERS}"
        );
        Ok(layers)
    }

    pub fn heads(&self) -> Result<Heads> {
        let queries: usize = self.required("attention.head_count")?;
        let keys = self.setting("attention.head_count_kv")?.unwrap_or(queries);
        let grouped = queries > 0 && queries.is_multiple_of(keys);
        ensure!(grouped, InvalidModel, "{queries} query heads cannot share {keys} key heads evenly");
        let size =
            self.setting("attention.key_length")?.unwrap_or(self.required::<usize>("embedding_length")? / queries);
        let usable = (1..=MAX_HEAD_SIZE).contains(&size) && size.is_multiple_of(Plan::WIDTH_UNIT);
        ensure!(
            usable,
            Unsupported,
            "the model has heads of size {size}; Weft runs multiples of 8 up to {MAX_HEAD_SIZE}"
        );
        Ok(Heads { queries, keys, size })
    }

    pub fn rope(&mut self, heads: Heads, pairing: Pairing) -> Result<usize> {
        let scaling = self.setting("rope.scaling.type")?.unwrap_or("linear");
        let factor = self.setting("rope.scaling.factor")?.or(self.setting("rope.scale_linear")?).unwrap_or(1.0f32);
        let unscaled = scaling == "none" || (scaling == "linear" && (factor == 1.0 || factor == 0.0));
        ensure!(unscaled, Unsupported, "RoPE scaling of type \"{scaling}\" is not supported");
        let dimensions = self.setting("rope.dimension_count")?.unwrap_or(heads.size);
        let usable = (1..=heads.size).contains(&dimensions) && dimensions.is_multiple_of(Plan::WIDTH_UNIT);
        ensure!(usable, Unsupported, "RoPE on {dimensions} of a head's {} dimensions is not supported", heads.size);
        let base = self.setting("rope.freq_base")?.unwrap_or(1e4f32);
        ensure!(base >= 1.0, InvalidModel, "the RoPE base is {base}");

        let frequency = |pair| f64::from(base).powf(-2.0 * pair as f64 / dimensions as f64);
        let pairing = if self.manifest.metadata.get(ROTATES_HALVES)? == Some(true) { Pairing::Halves } else { pairing };
        self.ropes.push(Rope {
            head_size: heads.size,
            pairing,
            frequencies: (0..dimensions / 2).map(frequency).collect(),
        });
        Ok(self.ropes.len() - 1)
    }

    pub fn embed(&mut self, name: &str) -> Result<Value> {
        let width = self.required("embedding_length")?;
        let (table, _) = self.weight(name, Role::Vocabulary, width)?;
        self.produce(width, |out| Op::Embed { table, out })
    }

    pub fn rms_norm(&mut self, input: Value, name: &str) -> Result<Value> {
        let epsilon = self.required("attention.layer_norm_rms_epsilon")?;
        let (gain, _) = self.weight(name, Role::Vector, self.width(input))?;
        self.produce(self.width(input), |out| Op::RmsNorm { input, gain, epsilon, out })
    }

    pub fn linear(&mut self, input: Value, name: &str) -> Result<Value> {
        let (weight, rows) = self.weight(name, Role::Matrix, self.width(input))?;
        self.produce(rows, |out| Op::MatMul { input, weight, out })
    }

    pub fn attention(&mut self, [queries, keys, values]: [Value; 3], heads: Heads, rope: usize) -> Result<Value> {
        for (value, count) in [(queries, heads.queries), (keys, heads.keys), (values, heads.keys)] {
            self.expect_width(value, count.saturating_mul(heads.size))?;
        }
        self.ops.extend([queries, keys].map(|target| Op::Rope { target, rope }));
        self.caches.push(Cache { heads: heads.keys, head_size: heads.size, rope });
        let (cache, scale) = (self.caches.len() - 1, (heads.size as f32).sqrt().recip());
        self.produce(self.width(queries), |out| Op::Attention { queries, keys, values, cache, scale, out })
    }

    pub fn swiglu(&mut self, target: Value, up: Value) -> Result<()> {
        self.ops.push(Op::SwiGlu { target, up });
        self.expect_width(up, self.width(target))
    }

    pub fn add(&mut self, target: Value, addend: Value) -> Result<()> {
        self.ops.push(Op::Add { target, addend });
        self.expect_width(addend, self.width(target))
    }

    pub fn keep_outputs(&mut self, targets: impl Into<Vec<Value>>) {
        self.ops.push(Op::KeepOutputs { targets: targets.into() });
    }

    /// Ends the plan. A model without an output matrix projects with its embeddings.
    pub fn finish(&mut self, hidden: Value) -> Result<Plan> {
        let name = if self.by_name.contains_key("output.weight") { "output" } else { "token_embd" };
        let (projection, vocab_size) = self.weight(name, Role::Vocabulary, self.width(hidden))?;
        let (ops, widths) = (take(&mut self.ops), take(&mut self.widths));
        Ok(Plan {
            ops,
            widths,
            ropes: take(&mut self.ropes),
            caches: take(&mut self.caches),
            hidden,
            projection,
            vocab_size,
        })
    }

    /// How each tensor is used. One that nothing reads stands for something that the family would get wrong.
    pub fn into_roles(self) -> Result<Vec<Role>> {
        let unread =
            |name| error!(Unsupported, "the model has tensor {name}, which Weft's {} does not read", self.architecture);
        self.roles
            .iter()
            .zip(&self.manifest.tensors)
            .map(|(role, tensor)| role.ok_or_else(|| unread(&tensor.name)))
            .collect()
    }

    fn width(&self, value: Value) -> usize {
        self.widths[value.0]
    }

    fn expect_width(&self, value: Value, expected: usize) -> Result<()> {
        let (width, latest) = (self.width(value), self.latest);
        ensure!(
            width == expected,
            InvalidModel,
            "a tensor at or just before {latest} has {width} rows, not {expected}"
        );
        Ok(())
    }

    fn produce(&mut self, width: usize, op: impl FnOnce(Value) -> Op) -> Result<Value> {
        let usable = width.is_multiple_of(Plan::WIDTH_UNIT);
        ensure!(usable, Unsupported, "{} has width {width}; Weft runs multiples of 8", self.latest);
        let value = Value(self.widths.len());
        self.widths.push(width);
        self.ops.push(op(value));
        Ok(value)
    }

    /// The tensor `<name>.weight` and its number of rows.
    fn weight(&mut self, name: &str, role: Role, columns: usize) -> Result<(Weight, usize)> {
        let name = format!("{name}.weight");
        let Some(&weight) = self.by_name.get(name.as_str()) else { bail!(InvalidModel, "tensor {name} is missing") };
        let tensor = &self.manifest.tensors[weight.0];
        let rows = match role {
            Role::Vector => 1,
            Role::Matrix => tensor.rows,
            Role::Vocabulary => self.vocab_size,
        };
        let (found, due) = ([tensor.columns, tensor.rows], [columns, rows]);
        ensure!(found == due, InvalidModel, "tensor {name} has shape {found:?} where {due:?} is due");
        ensure!(
            role != Role::Vector || tensor.kind.is_float(),
            Unsupported,
            "tensor {name} is quantised, as {:?}, but vectors must be floats",
            tensor.kind
        );
        (self.roles[weight.0], self.latest) = (Some(role), &tensor.name);
        Ok((weight, rows))
    }
}

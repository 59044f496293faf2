//! The operations in which every model is written.

use super::{ExpertProduct, Route, Value, Weight};

/// An operation with an `out` makes that value. One with a `target` changes it in place.
#[derive(Clone, Debug)]
pub enum Op {
    /// Looks up each entry's row of a table. Where `out` is narrower than the table, it takes the first columns, which
    /// must then be a multiple of 256.
    Embed {
        table: Weight,
        by: Lookup,
        out: Value,
    },
    /// Overwrites the row of each entry whose input is a vector with the start of that vector.
    InsertVectors {
        target: Value,
    },
    /// Copies the columns of each entry's vector from `first` on. An entry whose input has no such columns gets zeros.
    ReadVectors {
        first: usize,
        out: Value,
    },
    Norm {
        input: Value,
        norm: Norm,
        out: Value,
    },
    /// Each entry's adapters add their [updates](crate::Interventions::updates_of) of `weight`.
    MatMul {
        input: Value,
        weight: Weight,
        bias: Option<Weight>,
        out: Value,
    },
    Route(Route),
    ExpertMatMul(ExpertProduct),
    /// Sums the slots of `input`, each times its weight in `route`.
    Mix {
        input: Value,
        route: Value,
        out: Value,
    },
    /// Rearranges single columns: for each `stride` columns of `input`, `out` has those that `pattern` lists.
    Shuffle {
        input: Value,
        pattern: Vec<usize>,
        stride: usize,
        out: Value,
    },
    /// Copies `run` columns out of every `stride`, from column `first` on, until `out` is full.
    Slice {
        input: Value,
        first: usize,
        run: usize,
        stride: usize,
        out: Value,
    },
    /// Puts the columns of two values of the same width side by side.
    Concat {
        parts: [Value; 2],
        out: Value,
    },
    /// Rotates each head by its entry's rotary position and patch. `rope` is an index into the plan's list.
    Rope {
        target: Value,
        rope: usize,
    },
    /// Writes each entry's keys and values to its own cell. `kv_layer` is an index into the plan's KV layers.
    Store {
        keys: Value,
        values: Value,
        kv_layer: usize,
    },
    /// Each entry attends to the cells that [`PassEntry::attended`](crate::backend::PassEntry::attended) names.
    Attention {
        queries: Value,
        kv_layer: usize,
        scores: Scores,
        mask: Mask,
        /// The layer of the model that it is part of.
        layer: u32,
        out: Value,
    },
    /// A causal depthwise convolution over a sequence's last `taps` entries. `kernel` is `[taps][width]`. From `state`
    /// on, the recurrent state holds the inputs before the entry, `[taps - 1][width]`. Both have the oldest first.
    Convolve {
        input: Value,
        kernel: Weight,
        bias: Option<Weight>,
        taps: usize,
        state: usize,
        out: Value,
    },
    DeltaRule(DeltaRule),
    SelectiveScan(SelectiveScan),
    /// `target = function(target) * factor`
    Activate {
        target: Value,
        function: Activation,
        factor: Option<Value>,
    },
    Add {
        target: Value,
        addend: Value,
    },
    Scale {
        target: Value,
        factor: f32,
    },
    Clamp {
        input: Value,
        /// The least and the greatest result. Both are finite.
        range: [f32; 2],
        out: Value,
    },
    /// Adds to the residual stream each entry's steering vector for this layer, if it has one.
    EndLayer {
        target: Value,
        layer: u32,
    },
    /// Drops the entries that are not outputs, and their rows of `targets`. No later operation sees them, so none of
    /// those may store keys or have recurrent state.
    KeepOutputs {
        targets: Vec<Value>,
    },
}

/// The keys that an [`Op::Attention`] sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    /// All that the entry may see of its sequence.
    Sequence,
    /// Only those in the plan's sliding window.
    Window,
    /// Cross-attention: every entry sees the first so many cells of [`Cache::Cross`](crate::backend::Cache::Cross).
    Cross(usize),
}

/// A place in a plan at which an entry can read what the model does. Points compare in the order in which a pass reaches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub layer: u32,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// Each head's weights in the layer's [`Op::Attention`].
    Attention,
    /// The same in its cross-attention.
    CrossAttention,
    /// The residual stream after its [`Op::EndLayer`].
    HiddenState,
}

/// An [`Op::MatMul`] that a back end has joined with others of the same input.
#[derive(Clone, Copy)]
pub struct Product {
    pub weight: Weight,
    pub bias: Option<Weight>,
    pub out: Value,
}

/// How attention makes a score of the product of a query and a key: `cap · tanh(scale · product / cap) + bias`.
#[derive(Clone, Copy, Debug)]
pub struct Scores {
    pub scale: f32,
    pub cap: Option<f32>,
    /// A bias by the key's distance from the query, as T5 and MPNet have it: `[Self::bucket][query head]`.
    pub relative_bias: Option<Weight>,
    /// For each query head, the score of a further key that has no value. It only takes weight from the others.
    pub sinks: Option<Weight>,
}

impl Scores {
    pub const BUCKETS: usize = 32;

    pub const fn scaled(scale: f32) -> Self {
        Self { scale, cap: None, relative_bias: None, sinks: None }
    }

    /// Takes the indices of two cells in their sequence. Keys after the query have the second half of the buckets. Each
    /// distance below 8 has its own, and from there on two share each doubling.
    #[inline]
    pub fn bucket(query: usize, key: usize) -> usize {
        let distance = query.abs_diff(key).min(127);
        usize::from(key > query) * 16 + if distance < 8 { distance } else { distance.pow(2).ilog2() as usize + 2 }
    }
}

/// Which row of a table an entry takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Token,
    Position,
    TokenType,
    /// All entries take the same one.
    FirstRow,
}

/// Normalises each run of `size` columns by itself. `gain` and `bias` have that size.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub size: usize,
    /// A layer norm takes off the mean first; an RMS norm does not.
    pub centred: bool,
    pub epsilon: f32,
    pub gain: Option<Weight>,
    pub bias: Option<Weight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Identity,
    Sigmoid,
    Tanh,
    Relu,
    Silu,
    /// The tanh approximation.
    Gelu,
    /// `x · Φ(x)`
    ExactGelu,
    /// gpt-oss's gate, `x · sigmoid(1.702 x)` of at most 7. It also changes its factor: to 1 more, after clamping it to ±7.
    ClampedSwiglu,
}

impl Activation {
    pub const SWIGLU_SLOPE: f32 = 1.702;
    pub const SWIGLU_LIMIT: f32 = 7.0;
}

/// Linear attention by the gated delta rule. Each value head `h` has a square matrix S in the recurrent state, at
/// `state + h · head_size²`, with a row for each dimension of a value. With q and k from its key head, each
/// divided by `√(the sum of its squares + epsilon)`, an entry does:
///
/// ```text
/// S   *= exp(rates[h] · softplus(decay[h] + decay_bias[h]))
/// S   += sigmoid(beta[h]) · (v − S k) kᵀ
/// out  = S q / √head_size
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DeltaRule {
    /// Queries and keys, each `[key_heads][head_size]`, and then values, `[value_heads][head_size]`.
    pub input: Value,
    pub beta: Value,
    pub decay: Value,
    pub decay_bias: Weight,
    pub rates: Weight,
    pub key_heads: usize,
    pub value_heads: usize,
    /// Whether the value heads of one key head stand together. Otherwise they cycle through the key heads.
    pub is_grouped: bool,
    pub head_size: usize,
    pub epsilon: f32,
    pub state: usize,
    pub out: Value,
}

/// Mamba 2's state-space layer. Each channel has a vector S of `state_size` numbers in the recurrent state, which lie from
/// `state` on as `[channel / 8][state_size][channel % 8]`. For a channel of head `h`, an entry does:
///
/// ```text
/// step = softplus(steps[h] + step_bias[h])
/// S    = exp(rates[h] · step) · S + step · x · B
/// out  = S · C + skip[h] · x
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SelectiveScan {
    /// x, `[heads][head_size]`, and then B and C, each `[state_size]`.
    pub input: Value,
    pub steps: Value,
    pub step_bias: Weight,
    pub rates: Weight,
    pub skip: Weight,
    pub heads: usize,
    pub head_size: usize,
    pub state_size: usize,
    pub state: usize,
    pub out: Value,
}

impl DeltaRule {
    pub fn key_head(&self, value_head: usize) -> usize {
        if self.is_grouped { value_head / (self.value_heads / self.key_heads) } else { value_head % self.key_heads }
    }
}

impl Op {
    pub fn point(&self) -> Option<Point> {
        match *self {
            Self::Attention { layer, mask: Mask::Cross(_), .. } => {
                Some(Point { layer, reading: Reading::CrossAttention })
            }
            Self::Attention { layer, .. } => Some(Point { layer, reading: Reading::Attention }),
            Self::EndLayer { layer, .. } => Some(Point { layer, reading: Reading::HiddenState }),
            _ => None,
        }
    }

    /// Where its part of the recurrent state starts, if it has one.
    pub fn state(&self) -> Option<usize> {
        match *self {
            Self::Convolve { state, .. }
            | Self::DeltaRule(DeltaRule { state, .. })
            | Self::SelectiveScan(SelectiveScan { state, .. }) => Some(state),
            _ => None,
        }
    }

    /// The values that the operation reads, of which a `target` is the first, and its `out` if it has one.
    pub fn operands_mut(&mut self) -> (Vec<&mut Value>, Option<&mut Value>) {
        match self {
            Self::Embed { out, .. } | Self::ReadVectors { out, .. } => (Vec::new(), Some(out)),
            Self::InsertVectors { target }
            | Self::Rope { target, .. }
            | Self::Scale { target, .. }
            | Self::EndLayer { target, .. } => (vec![target], None),
            Self::Norm { input, out, .. }
            | Self::MatMul { input, out, .. }
            | Self::Slice { input, out, .. }
            | Self::Shuffle { input, out, .. }
            | Self::Clamp { input, out, .. }
            | Self::Route(Route { logits: input, out, .. })
            | Self::Convolve { input, out, .. }
            | Self::Attention { queries: input, out, .. } => (vec![input], Some(out)),
            Self::Concat { parts: [first, second], out }
            | Self::ExpertMatMul(ExpertProduct { input: first, route: second, out, .. })
            | Self::Mix { input: first, route: second, out }
            | Self::SelectiveScan(SelectiveScan { input: first, steps: second, out, .. }) => {
                (vec![first, second], Some(out))
            }
            Self::Store { keys, values, .. } => (vec![keys, values], None),
            Self::DeltaRule(DeltaRule { input, beta, decay, out, .. }) => (vec![input, beta, decay], Some(out)),
            Self::Activate { target, factor, .. } => ([target].into_iter().chain(factor).collect(), None),
            Self::Add { target, addend } => (vec![target, addend], None),
            Self::KeepOutputs { targets } => (targets.iter_mut().collect(), None),
        }
    }

    pub fn inputs(&self) -> Vec<Value> {
        self.clone().operands_mut().0.into_iter().map(|input| *input).collect()
    }

    /// The value that it makes or changes, if there is just one.
    pub fn result(&self) -> Option<Value> {
        let has_one = !matches!(self, Self::Store { .. } | Self::KeepOutputs { .. });
        self.out().or_else(|| has_one.then(|| self.inputs()[0]))
    }

    /// Every value that the operation reads or writes.
    pub fn values(&self) -> Vec<Value> {
        self.inputs().into_iter().chain(self.out()).collect()
    }

    fn out(&self) -> Option<Value> {
        self.clone().operands_mut().1.copied()
    }
}

//! A model as a list of coarse operations. Families write plans; back ends run them.

mod epilogue;
mod experts;
mod lifetimes;
mod op;
mod operand;

use crate::{Input, Patch};

pub use epilogue::Epilogue;
pub use experts::{ExpertProduct, Experts, Gating, Route};
pub use op::{Activation, DeltaRule, Lookup, Mask, Norm, Op, Point, Product, Reading, Scores, SelectiveScan};
pub use operand::{Value, Weight};

/// Which two dimensions of a head RoPE rotates together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// 2i and 2i + 1, as in GPT-J and in GGUF files of Llama.
    Adjacent,
    /// i and i + pairs, as in GPT-NeoX and in `transformers`.
    Halves,
}

/// What RoPE rotates a pair of dimensions by, besides the entry's rotary position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Nothing more.
    Time,
    /// The row of a patch, or its column.
    Row,
    Column,
}

/// The layers in which all patches of a grid see each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GridAttention {
    /// None: they are causal, as text is.
    #[default]
    Causal,
    WindowedLayers,
    AllLayers,
}

/// The settings of one rotary position embedding.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub head_size: usize,
    pub pairing: Pairing,
    /// Radians per position, for each pair. Dimensions beyond the pairs stay as they are.
    pub frequencies: Vec<f64>,
    /// For each pair, in M-RoPE and in the 2-D RoPE of an image encoder. Plain RoPE has none.
    pub axes: Vec<Axis>,
    /// LongRoPE's second set, for entries of long sequences.
    pub long_frequencies: Option<Vec<f64>>,
    /// Multiplies the rotated dimensions. A shift leaves it out, since the stored keys already have it.
    pub magnitude: f64,
    /// Llama 4's further factor on queries, `1 + scale · ln(1 + ⌊position / length⌋)`, as `(scale, length)`.
    pub temperature: Option<(f64, u32)>,
}

impl Rope {
    pub fn magnitude_at(&self, position: i32) -> f64 {
        let factor = |(scale, length): (f64, u32)| 1.0 + scale * f64::from(position.max(0) as u32 / length + 1).ln();
        self.magnitude * self.temperature.map_or(1.0, factor)
    }

    pub fn frequencies_for(&self, long: bool) -> &[f64] {
        self.long_frequencies.as_ref().filter(|_| long).unwrap_or(&self.frequencies)
    }

    /// The positions by which a patch rotates a pair further.
    #[inline]
    pub fn offset(&self, pair: usize, patch: Option<Patch>) -> f64 {
        match (patch, self.axes.get(pair)) {
            (Some(patch), Some(Axis::Row)) => patch.row.into(),
            (Some(patch), Some(Axis::Column)) => patch.column.into(),
            _ => 0.0,
        }
    }

    #[inline]
    pub fn dimensions_of(&self, pair: usize) -> (usize, usize) {
        match self.pairing {
            Pairing::Adjacent => (2 * pair, 2 * pair + 1),
            Pairing::Halves => (pair, pair + self.frequencies.len()),
        }
    }
}

/// The part of the KV cache that belongs to one attention layer, or to several that share their keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvLayer {
    pub heads: usize,
    pub head_size: usize,
    /// The RoPE that its keys were rotated with, which a shift must continue.
    pub rope: Option<usize>,
    /// Whether all that read it have the sliding window.
    pub is_windowed: bool,
    /// Whether an encoder's plan fills it, and a decoder's cross-attention reads it.
    pub is_cross: bool,
}

impl KvLayer {
    /// The numbers that one token leaves in it.
    pub fn cell_size(&self) -> usize {
        2 * self.heads * self.head_size
    }
}

/// The output head. It turns a row of `input` into `size` logits: `cap · tanh(scale · (weight · row + bias) / cap)`.
#[derive(Clone, Copy, Debug)]
pub struct Projection {
    pub input: Value,
    pub weight: Weight,
    pub bias: Option<Weight>,
    pub scale: f32,
    pub cap: Option<f32>,
    pub size: usize,
    /// Whether its logits stand for labels, and not for tokens.
    pub classifies: bool,
}

/// The default plan has no operations. It belongs to a file that holds only a vocabulary.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub ops: Vec<Op>,
    /// The columns of each [`Value`]. They are multiples of [`Plan::WIDTH_UNIT`], except for those with a column for each
    /// head or expert, which are padded to a multiple of 4.
    pub widths: Vec<usize>,
    pub ropes: Vec<Rope>,
    /// A sequence of more positions than this takes [`Rope::long_frequencies`], for all of its tokens.
    pub long_above: Option<usize>,
    /// Those of cross-attention come first, so that they have the same indices in an encoder and in its decoder.
    pub kv_layers: Vec<KvLayer>,
    /// How many cells those have, which is one for each of the encoder's entries.
    pub cross_cells: usize,
    /// The f32 numbers in one recurrent state. Each recurrent operation has a part, which starts at a multiple of 8.
    pub state_size: usize,
    /// In a windowed layer, an entry sees only keys that lie fewer than this many positions away.
    pub window: Option<u32>,
    /// Whether each entry sees its whole sequence. That must then come in one pass, and is forgotten after it.
    pub bidirectional: bool,
    pub grid_attention: GridAttention,
    /// How many positions a learned table has rows for.
    pub positions: Option<u32>,
    /// Whether keys are changed after their rotation, so that they cannot be rotated further.
    pub norms_rotated_keys: bool,
    /// The last token type that a learned table has a row for.
    pub last_token_type: u32,
    /// The outputs' hidden states when the operations are done.
    pub hidden: Value,
    /// Further values that can be read after a pass.
    pub kept: Vec<Value>,
    /// An encoder has no output head.
    pub projection: Option<Projection>,
    pub vocab_size: usize,
}

impl Plan {
    pub const WIDTH_UNIT: usize = 8;

    /// The width of the token embeddings, which are the first value, and of a model's hidden states. A vocabulary has 0.
    pub fn embedding_size(&self) -> usize {
        self.widths.first().copied().unwrap_or(0)
    }

    /// The numbers in the vector of a patch. Qwen3-VL's have further parts, which are added to its first layers' results.
    pub fn patch_size(&self) -> usize {
        let end = |op: &Op| if let Op::ReadVectors { first, out } = *op { first + self.widths[out.0] } else { 0 };
        self.ops.iter().map(end).fold(self.embedding_size(), usize::max)
    }

    /// Whether an input is a patch that the one before it sees, so that the two must be evaluated together.
    pub fn joins(&self, input: &Input) -> bool {
        self.grid_attention != GridAttention::Causal && input.continues_grid()
    }

    /// Whether RoPE goes by the rows and columns of patches.
    pub fn has_mrope(&self) -> bool {
        self.ropes.iter().any(|rope| !rope.axes.is_empty())
    }

    /// The output head, if its logits stand for labels.
    pub fn classifier(&self) -> Option<Projection> {
        self.projection.filter(|projection| projection.classifies)
    }

    pub fn has_experts(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::Route(_)))
    }

    /// The values that can be read after a pass. All others may share buffers.
    pub fn results(&self) -> impl Iterator<Item = Value> {
        [self.hidden]
            .into_iter()
            .chain(self.kept.iter().copied())
            .chain(self.projection.map(|projection| projection.input))
    }

    /// The F16 numbers that one token leaves in the KV cache.
    pub fn cell_size(&self) -> usize {
        self.kv_layers.iter().map(KvLayer::cell_size).sum()
    }

    /// The multiply-adds of the mat-muls that every entry takes, whether it is an output or not.
    pub fn entry_work(&self) -> f64 {
        let of = |op: &Op| match *op {
            Op::MatMul { input, out, .. } => self.widths[input.0] as f64 * self.widths[out.0] as f64,
            Op::ExpertMatMul(ExpertProduct { input, has_slots, rows, out, .. }) => {
                self.widths[input.0] as f64 * if has_slots { rows } else { self.widths[out.0] } as f64
            }
            _ => 0.0,
        };
        self.ops.iter().take_while(|op| !matches!(op, Op::KeepOutputs { .. })).map(of).sum()
    }

    /// The multiply-adds that attention takes for each key that an entry sees.
    pub fn key_work(&self) -> f64 {
        let of = |op: &Op| if let Op::Attention { out, .. } = *op { 2.0 * self.widths[out.0] as f64 } else { 0.0 };
        self.ops.iter().map(of).sum()
    }

    /// A recurrent state sums up a whole sequence, so no part can be taken out of it.
    pub fn can_rewind(&self) -> bool {
        self.state_size == 0
    }
}

//! A model as a list of coarse operations. Families write plans; back ends run them.

/// A matrix of activations, with a row for each entry of a pass. Indexes [`Plan::widths`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(pub usize);

/// A tensor, by its place in the manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight(pub usize);

/// Operations with an `out` make a new value. The others change `target`.
#[derive(Clone, Debug)]
pub enum Op {
    Embed {
        table: Weight,
        out: Value,
    },
    RmsNorm {
        input: Value,
        gain: Weight,
        epsilon: f32,
        out: Value,
    },
    MatMul {
        input: Value,
        weight: Weight,
        out: Value,
    },
    /// Rotates each head by its entry's position, with one of [`Plan::ropes`].
    Rope {
        target: Value,
        rope: usize,
    },
    /// Stores keys and values in one of [`Plan::caches`], then attends causally within each sequence.
    Attention {
        queries: Value,
        keys: Value,
        values: Value,
        cache: usize,
        scale: f32,
        out: Value,
    },
    /// `target = silu(target) * up`
    SwiGlu {
        target: Value,
        up: Value,
    },
    Add {
        target: Value,
        addend: Value,
    },
    /// Drops the rows of entries that are not outputs. No later operation sees them.
    KeepOutputs {
        targets: Vec<Value>,
    },
}

impl Op {
    /// Every value that the operation reads or writes.
    pub fn values(&self) -> Vec<Value> {
        match *self {
            Self::Embed { out: only, .. } | Self::Rope { target: only, .. } => vec![only],
            Self::RmsNorm { input, out, .. } | Self::MatMul { input, out, .. } => vec![input, out],
            Self::Attention { queries, keys, values, out, .. } => vec![queries, keys, values, out],
            Self::SwiGlu { target, up: other } | Self::Add { target, addend: other } => vec![target, other],
            Self::KeepOutputs { ref targets } => targets.clone(),
        }
    }
}

/// Which two dimensions of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// 2i and 2i + 1
    Adjacent,
    /// i and i + pairs
    Halves,
}

#[derive(Clone, Debug)]
pub struct Rope {
    pub head_size: usize,
    pub pairing: Pairing,
    /// Radians per position, for each pair. Dimensions beyond the pairs stay as they are.
    pub frequencies: Vec<f64>,
}

impl Rope {
    pub fn dimensions_of(&self, pair: usize) -> (usize, usize) {
        match self.pairing {
            Pairing::Adjacent => (2 * pair, 2 * pair + 1),
            Pairing::Halves => (pair, pair + self.frequencies.len()),
        }
    }
}

/// The keys and values of one attention layer.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    pub heads: usize,
    pub head_size: usize,
    /// The rotation that its keys carry, which a shift must continue.
    pub rope: usize,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub ops: Vec<Op>,
    /// All multiples of [`Plan::WIDTH_UNIT`].
    pub widths: Vec<usize>,
    pub ropes: Vec<Rope>,
    pub caches: Vec<Cache>,
    /// The outputs' hidden states when the operations are done.
    pub hidden: Value,
    /// Turns a hidden state into logits.
    pub projection: Weight,
    pub vocab_size: usize,
}

impl Plan {
    pub const WIDTH_UNIT: usize = 8;

    pub fn hidden_size(&self) -> usize {
        self.widths[self.hidden.0]
    }

    /// The F16 numbers that one token leaves in all caches.
    pub fn cell_size(&self) -> usize {
        self.caches.iter().map(|cache| 2 * cache.heads * cache.head_size).sum()
    }
}

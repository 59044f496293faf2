//! The operations of a mixture of experts.
//!
//! A router chooses a few experts for each entry, and gives each a *slot*. Values between the router and
//! [`Op::Mix`](super::Op::Mix) are `[entry][slot][width]`, so an activation treats them as any other row.

use super::{Value, Weight};

/// How many experts a layer has, and how many of them an entry uses.
#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub count: usize,
    pub used: usize,
}

impl Experts {
    pub const MAX_COUNT: usize = 1024;
    pub const MAX_USED: usize = 16;
}

/// What turns a router's logits into weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gating {
    Softmax,
    Sigmoid,
}

/// Chooses the experts with the highest weights, and of equal ones the first. `out` is `[slot][expert, weight]`, best
/// first, with each expert's number as a float.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub logits: Value,
    pub experts: Experts,
    pub gating: Gating,
    /// It is added to the weights in order to choose, and to nothing else.
    pub bias: Option<Weight>,
    /// If given, the chosen weights are divided by their sum plus this.
    pub epsilon: Option<f32>,
    pub scale: f32,
    pub out: Value,
}

/// For each slot, a mat-mul by its expert's matrix.
#[derive(Clone, Copy, Debug)]
pub struct ExpertProduct {
    pub input: Value,
    /// Whether `input` has a part for each slot. Otherwise all take its whole row.
    pub has_slots: bool,
    pub route: Value,
    pub experts: Experts,
    /// The matrices of all experts, one below the other. Expert `e` has `rows` of its rows from
    /// `first_row + e * stride` on, and the same part of `bias`. All three are multiples of
    /// [`ROW_RUN`](crate::backend::ROW_RUN).
    pub weight: Weight,
    pub bias: Option<Weight>,
    pub first_row: usize,
    pub stride: usize,
    pub rows: usize,
    pub out: Value,
}

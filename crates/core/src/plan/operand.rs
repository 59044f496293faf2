//! What operations work on.

/// A matrix of activations, `[entry][width]`. It is an index into [`Plan::widths`](super::Plan::widths).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value(pub usize);

/// A tensor of the model, as an index into the list that [`Backend::allocate`](crate::backend::Backend::allocate) got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight(pub usize);

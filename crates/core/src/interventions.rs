//! What a sequence changes inside the model: vectors that it adds to the residual stream, and adapters.

use crate::adapter::{Adapter, LowRank};
use crate::plan::Weight;
use bytemuck::{bytes_of, cast_slice};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Layers, each with the vector that is added after it. No layer comes twice.
pub type Steering = Arc<[(u32, Box<[f32]>)]>;

/// Adapters, each with its scale. Their results are added in this order.
pub type Adapters = Vec<(Arc<Adapter>, f32)>;

/// Entries and cells share these. One that has no interventions has `None`.
#[derive(Debug, Default)]
pub struct Interventions {
    /// It is never 0. Saved states hold it, so it must never change.
    pub hash: u64,
    pub steering: Steering,
    pub adapters: Adapters,
}

impl Interventions {
    pub fn new(steering: Steering, adapters: Adapters) -> Option<Arc<Self>> {
        let mut hash = 0;
        for (layer, vector) in &*steering {
            hash = xxh3_64_with_seed(cast_slice(vector), xxh3_64_with_seed(bytes_of(layer), hash));
        }
        for (adapter, scale) in &adapters {
            hash = xxh3_64_with_seed(bytes_of(&[adapter.hash, scale.to_bits().into()]), hash);
        }
        Some(Self { hash: hash | 1, steering, adapters }).filter(Self::is_known).map(Arc::new)
    }

    pub fn hash_of(interventions: &Option<Arc<Self>>) -> u64 {
        interventions.as_ref().map_or(0, |interventions| interventions.hash)
    }

    /// A saved state gives its cells only the hash.
    pub fn is_known(&self) -> bool {
        !self.steering.is_empty() || !self.adapters.is_empty()
    }

    pub fn steering_after(&self, layer: u32) -> Option<&[f32]> {
        self.steering.iter().find(|(its_layer, _)| *its_layer == layer).map(|(_, vector)| &**vector)
    }

    /// What the adapters add to a matrix, each with its scale.
    pub fn updates_of(&self, weight: Weight) -> impl Iterator<Item = (&LowRank, f32)> {
        self.adapters
            .iter()
            .flat_map(move |(adapter, scale)| adapter.updates_of(weight).iter().map(|one| (one, *scale)))
    }

    /// Adds the adapters' results for the input `x` to `sums`, as [`BlockMatrix::multiply`](crate::BlockMatrix::multiply) has them.
    pub fn adapt(&self, weight: Weight, x: &[f32], sums: &mut [f32]) {
        for (LowRank { a, b, .. }, scale) in self.updates_of(weight) {
            sums.iter_mut().zip(b.multiply(&a.multiply(x))).for_each(|(sum, term)| *sum += scale * term);
        }
    }
}

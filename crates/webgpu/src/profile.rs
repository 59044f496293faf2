//! The variants of the kernels that run on a device. `pkg/src/engine/gpu-tuner.ts` chooses them by measuring.

use serde::{Deserialize, Serialize};

/// The kinds of kernel that have variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Family {
    MatVec,
    MatMul,
    /// This includes the delta rule.
    Attention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    /// The size of a workgroup.
    pub threads: usize,
    /// What a workgroup takes at a time: the rows of a mat-vec, the tokens of a mat-mul, or the keys of attention.
    pub tile: usize,
    pub subgroups: bool,
    /// Whether quantised weights are multiplied by activations that are rounded to bytes.
    pub packed_dot: bool,
}

/// A variant for each [`Family`].
pub type Profile = [Variant; 3];

const fn plain(threads: usize, tile: usize) -> Variant {
    Variant { threads, tile, subgroups: false, packed_dot: false }
}

/// What asks the least of a GPU and its driver.
pub const PLAIN: Profile = [plain(64, 16), plain(128, 32), plain(128, 32)];

impl Variant {
    /// What to try in turn where this variant has failed.
    pub fn plainer(self, family: Family) -> Vec<Self> {
        let features = [(false, self.packed_dot), (self.subgroups, false), (false, false)];
        let with_fewer = features.map(|(subgroups, packed_dot)| Self { subgroups, packed_dot, ..self });
        let mut others = Vec::new();
        for other in with_fewer.into_iter().chain([PLAIN[family as usize]]) {
            if other != self && !others.contains(&other) {
                others.push(other);
            }
        }
        others
    }
}

//! Chooses the types in which a checkpoint's matrices are stored, and names a model's mixture of types.

use super::tensors::TensorToLoad;
use crate::models::graph::{TensorRole, TensorUsage};
use serde::Deserialize;
use weft_core::TensorType;
use weft_core::backend::WeightUse;
use weft_core::plan::{Op, Plan, Weight};
use weft_formats::{Metadata, TensorInfo};

/// What becomes of matrices that the files hold as floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantize {
    /// Q8_0, but for the matrices that [`Sensitivity`] names.
    Auto,
    None,
    Q8_0,
    Q4_0,
}

/// The matrices that `Auto` keeps as floats, since Q8_0 would cost too much accuracy. Most of that loss comes from
/// rounding the inputs of a quantised matrix to 8 bits.
#[derive(Clone, Copy)]
pub struct Sensitivity {
    /// The layers' matrices, in a model that embeds or reranks. A back end may still round an embedder's in a way of its own.
    layers: bool,
    /// The token embeddings, in a reranker or a classifier, whose scores add up the errors of all tensors.
    embeddings: bool,
    /// The output matrix, if it follows a layer norm as in GPT-2. A few of its inputs are then so large that the others
    /// in their blocks round to almost nothing.
    output: Option<Weight>,
}

impl Sensitivity {
    pub fn of(plan: &Plan, pools: bool, classifies: bool) -> Self {
        let is_centred =
            |value| plan.ops.iter().any(|op| matches!(op, Op::Norm { norm, out, .. } if *out == value && norm.centred));
        if plan.cross_cells > 0 {
            return Self { layers: true, embeddings: false, output: None };
        }
        Self {
            layers: pools || plan.projection.is_none() || classifies,
            embeddings: classifies,
            output: plan
                .projection
                .filter(|projection| is_centred(projection.input))
                .map(|projection| projection.weight),
        }
    }

    fn covers(self, TensorUsage { role, weight, .. }: TensorUsage) -> bool {
        match role {
            TensorRole::Matrix => self.layers,
            TensorRole::VocabMatrix => self.embeddings || weight == self.output,
            _ => false,
        }
    }
}

impl Quantize {
    pub fn stored_type(self, tensor: &TensorInfo, usage: TensorUsage, sensitivity: Sensitivity) -> TensorType {
        match (self, usage.role) {
            _ if !tensor.kind.is_float() || !tensor.columns.is_multiple_of(32) => tensor.kind,
            (Self::Auto, _) if sensitivity.covers(usage) && tensor.kind == TensorType::F32 => TensorType::F16,
            (Self::Auto, _) if sensitivity.covers(usage) => tensor.kind,
            // Errors in the vocabulary's matrices go straight into the logits.
            (Self::Auto | Self::Q8_0, TensorRole::Matrix | TensorRole::VocabMatrix)
            | (Self::Q4_0, TensorRole::VocabMatrix) => TensorType::Q8_0,
            (Self::Q4_0, TensorRole::Matrix) => TensorType::Q4_0,
            _ => tensor.kind,
        }
    }

    pub fn stored_for(self, usage: TensorUsage, plan: &Plan, sensitivity: Sensitivity) -> WeightUse {
        match usage.role {
            TensorRole::VocabMatrix if usage.weight == plan.projection.map(|to| to.weight) => WeightUse::Output,
            TensorRole::Matrix if self == Self::Auto && sensitivity.layers && !sensitivity.embeddings => {
                WeightUse::Approximate
            }
            _ => WeightUse::Matrix,
        }
    }

    /// How an image encoder's tensor is stored. Like an embedder, it has a few activations that are far larger than the rest.
    pub fn in_encoder(self, tensor: &TensorInfo, usage: TensorUsage) -> (TensorType, WeightUse) {
        let can_convert = tensor.kind.is_float() && (tensor.columns + usage.padding[0]).is_multiple_of(32);
        match self {
            _ if usage.role != TensorRole::Matrix || !can_convert => (tensor.kind, WeightUse::Matrix),
            Self::None => (tensor.kind, WeightUse::Matrix),
            Self::Auto => (TensorType::F16, WeightUse::Approximate),
            Self::Q8_0 | Self::Q4_0 => (TensorType::Q8_0, WeightUse::Matrix),
        }
    }

    /// The setting that is hashed into the fingerprint. `Auto` counts as Q8_0, the default of earlier releases, so that
    /// their saved states still fit. It differs only by being closer to the unquantised model.
    pub fn in_fingerprint(self) -> Self {
        if self == Self::Auto { Self::Q8_0 } else { self }
    }

    /// Names the mixture of types: as a GGUF file does, or else by the commonest type in the layers.
    pub fn name(self, metadata: &Metadata, tensors: &[TensorToLoad]) -> String {
        let types_of = |role| tensors.iter().filter(move |tensor| tensor.usage.role == role);
        let weights = |kind| {
            let matrices = types_of(TensorRole::Matrix).filter(|tensor| tensor.stored_as == kind);
            matrices.map(|tensor| tensor.info.rows as u64 * tensor.info.columns as u64).sum::<u64>()
        };
        let commonest = TensorType::ALL.into_iter().max_by_key(|&kind| weights(kind));
        let Some(layers) = commonest.filter(|&kind| weights(kind) > 0) else { return "none".into() };
        let stated = metadata.get::<u32>("general.file_type").ok().flatten().and_then(mixture);
        let vocabulary = types_of(TensorRole::VocabMatrix).map(|tensor| tensor.stored_as).find(|&kind| kind != layers);
        match (stated, vocabulary) {
            (Some(name), _) if !layers.is_float() => name.into(),
            (_, Some(vocabulary)) if self == Self::Auto => format!("{layers:?}+{vocabulary:?}"),
            _ => format!("{layers:?}"),
        }
    }
}

/// llama.cpp's name for a `general.file_type` that the tensors do not reveal, because some of them have another type
/// than the name says.
fn mixture(file_type: u32) -> Option<&'static str> {
    Some(match file_type {
        10 => "Q2_K",
        11 => "Q3_K_S",
        12 => "Q3_K_M",
        13 => "Q3_K_L",
        14 => "Q4_K_S",
        15 => "Q4_K_M",
        16 => "Q5_K_S",
        17 => "Q5_K_M",
        18 => "Q6_K",
        19 => "IQ2_XXS",
        20 => "IQ2_XS",
        21 => "Q2_K_S",
        22 => "IQ3_XS",
        23 => "IQ3_XXS",
        24 => "IQ1_S",
        26 => "IQ3_S",
        27 => "IQ3_M",
        28 => "IQ2_S",
        29 => "IQ2_M",
        30 => "IQ4_XS",
        31 => "IQ1_M",
        _ => return None,
    })
}

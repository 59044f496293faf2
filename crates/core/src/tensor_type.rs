//! The types in which weights are stored, as GGUF defines them.

use crate::error::{Result, bail};
use TensorType::*;

/// The types that Weft runs, by their GGUF ids.
///
/// A new one also needs an entry in `crates/quant/src/formats.rs`, from which both back ends make their kernels.
/// `docs/contributing.md` lists the steps.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorType {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q2_K = 10,
    Q3_K = 11,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
    IQ2_XXS = 16,
    IQ2_XS = 17,
    IQ3_XXS = 18,
    IQ1_S = 19,
    IQ4_NL = 20,
    IQ3_S = 21,
    IQ2_S = 22,
    IQ4_XS = 23,
    IQ1_M = 29,
    BF16 = 30,
    TQ1_0 = 34,
    TQ2_0 = 35,
    MXFP4 = 39,
    Q2_0 = 42,
}

impl TensorType {
    pub const ALL: [Self; 26] = [
        F32, F16, BF16, Q2_0, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ1_S, IQ1_M, IQ2_XXS,
        IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ4_NL, IQ4_XS, TQ1_0, TQ2_0, MXFP4,
    ];

    pub fn from_id(id: u32, tensor: &str) -> Result<Self> {
        if let Some(&known) = Self::ALL.iter().find(|&&known| known as u32 == id) {
            return Ok(known);
        }
        let name = match id {
            9 => "Q8_1",
            15 => "Q8_K",
            24 => "I8",
            25 => "I16",
            26 => "I32",
            27 => "I64",
            28 => "F64",
            40 => "NVFP4",
            41 => "Q1_0",
            _ => &format!("number {id}"),
        };
        bail!(Unsupported, "tensor {tensor} has the unsupported type {name}; Weft runs {:?}", Self::ALL)
    }

    /// Weights in a block, and the block's bytes.
    #[inline]
    pub const fn block(self) -> (usize, usize) {
        match self {
            F32 => (1, 4),
            F16 | BF16 => (1, 2),
            Q4_0 | IQ4_NL => (32, 18),
            Q4_1 => (32, 20),
            Q5_0 => (32, 22),
            Q5_1 => (32, 24),
            Q8_0 => (32, 34),
            Q2_K => (256, 84),
            Q3_K => (256, 110),
            Q4_K => (256, 144),
            Q5_K => (256, 176),
            Q6_K => (256, 210),
            IQ1_S => (256, 50),
            IQ1_M => (256, 56),
            IQ2_XXS | TQ2_0 => (256, 66),
            IQ2_XS => (256, 74),
            IQ2_S => (256, 82),
            IQ3_XXS => (256, 98),
            IQ3_S => (256, 110),
            IQ4_XS => (256, 136),
            TQ1_0 => (256, 54),
            MXFP4 => (32, 17),
            Q2_0 => (64, 18),
        }
    }

    pub const fn is_float(self) -> bool {
        self.block().0 == 1
    }

    #[inline]
    pub const fn row_bytes(self, columns: usize) -> usize {
        let (weights, bytes) = self.block();
        columns / weights * bytes
    }
}

//! One file for each architecture: which operations it runs, in which order.

use super::graph::{Attention, Family, Graph, Tensor};
use crate::backend::Activation::*;
use crate::backend::{Lookup, Pairing};
use crate::error::{Result, bail};

macro_rules! families {
    ($($name:ident),+) => {
        const FAMILIES: &[(&str, Family)] = &[$((stringify!($name), $name::describe)),+];
    };
}

mod bert;
mod gemma3;
mod gemma4;
mod gpt2;
mod granite;
mod lfm2;
mod llama;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen35;
mod smollm3;

families!(bert, gemma3, gemma4, gpt2, granite, lfm2, llama, phi3, qwen2, qwen3, qwen35, smollm3);

pub fn named(architecture: &str) -> Result<Family> {
    if let Some(&(_, family)) = FAMILIES.iter().find(|(name, _)| *name == architecture) {
        return Ok(family);
    }
    let names: Vec<_> = FAMILIES.iter().map(|&(name, _)| name).collect();
    bail!(Unsupported, "the architecture \"{architecture}\" is not supported; Weft runs {}", names.join(", "))
}

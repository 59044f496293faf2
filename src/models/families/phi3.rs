//! Phi-3 and 3.5: Llama with the gate and up projections in one matrix. A sliding window applies to every layer.

use super::family::Family;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;

pub const FAMILY: Family = Family::new("phi3", forward, None);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // Early GGUF files state no window. Both models with a context of 4,096 tokens have this one.
    let usual_window = if g.required::<u32>("context_length")? == 4096 { 2047 } else { 0 };
    let attention = AttentionConfig { window: g.sliding_window(usual_window)?, ..g.rotary_attention(Pairing::Halves)? };

    let mut x = g.embed()?;
    for _ in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?)?;
        let [gate, up] = x.rms_norm("ffn_norm")?.linear("ffn_up")?.split()?;
        x.add_in_place(gate.gate(Silu, &up)?.linear("ffn_down")?)?;
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

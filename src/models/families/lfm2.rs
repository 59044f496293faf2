//! LFM2: most layers mix tokens with a short gated convolution, and the others use attention.

use super::family::Family;
use crate::models::graph::{AttentionConfig, Graph, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::{Identity, Silu};
use weft_core::plan::Pairing;

pub const FAMILY: Family = Family::new("lfm2", forward, None);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention =
        AttentionConfig { qk_norm: true, window: g.sliding_window(0)?, ..g.rotary_attention(Pairing::Halves)? };
    let taps = g.required("shortconv.l_cache")?;

    let mut x = g.embed()?;
    for _ in g.layers()? {
        let normed = x.rms_norm("attn_norm")?;
        x.add_in_place(if g.per_layer("attention.head_count_kv")? == Some(0) {
            let [before, after, input] = normed.linear("shortconv.in_proj")?.split()?;
            let mixed = input.gate(Identity, &before)?.convolve("shortconv.conv", taps)?;
            mixed.gate(Identity, &after)?.linear("shortconv.out_proj")?
        } else {
            normed.attention(attention)?
        })?;
        x.add_in_place(x.rms_norm("ffn_norm")?.gated_feed_forward(Silu)?)?;
    }
    // Despite its name, this is the final norm.
    g.lm_head(x.rms_norm("token_embd_norm")?)
}

//! Llama, Mistral, SmolLM 1 and 2: pre-norm blocks of grouped-query attention and a gated feed-forward network.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = Attention { windowed: g.has_window()?, ..g.rotary_attention(Pairing::Adjacent)? };
    g.predict(layers(g, |_| Ok(attention))?)
}

/// From tokens to the hidden state, for all families that differ from Llama only in how a layer attends.
pub fn layers<'g>(g: &'g Graph<'g>, attention: impl Fn(usize) -> Result<Attention>) -> Result<Tensor<'g>> {
    let x = g.embed()?;
    for layer in g.layers()? {
        x.add(x.rms_norm("attn_norm")?.attention(attention(layer)?)?)?;
        x.add(x.rms_norm("ffn_norm")?.gated_feed_forward(Silu)?)?;
    }
    x.rms_norm("output_norm")
}

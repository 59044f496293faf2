//! Qwen 2 and 2.5: Llama with another pairing. Its queries, keys and values have biases, as any module may.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?;
    g.predict(llama::layers(g, |_| Ok(attention))?)
}

//! SmolLM3: Llama, but every fourth layer does without positions.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (rotary, plain) = (g.rotary_attention(Pairing::Adjacent)?, g.attention()?);
    g.predict(llama::layers(g, |layer| if layer % 4 == 3 { plain } else { rotary })?)
}

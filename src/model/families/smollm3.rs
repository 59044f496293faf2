//! SmolLM3: Llama, but every fourth layer does without positions.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (rotary, plain) = (g.rotary_attention(Pairing::Adjacent)?, g.attention()?);
    let rotates =
        |layer: usize| g.listed("attention.rope_pattern").map(|mark| mark.map_or(layer % 4 != 3, |mark| mark != 0));
    g.predict(llama::layers(g, |layer| Ok(if rotates(layer)? { rotary } else { plain }))?)
}

//! GPT-2: learned positions, layer norms and a feed-forward network without a gate.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let (attention, gelu) = (g.attention()?, g.gelu(Gelu)?);

    let x = g.embed()?;
    x.add(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    for _ in g.layers()? {
        x.add(x.layer_norm("attn_norm")?.attention(attention)?)?;
        x.add(x.layer_norm("ffn_norm")?.feed_forward(gelu)?)?;
    }
    g.predict(x.layer_norm("output_norm")?)
}

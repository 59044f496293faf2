//! Phi-3 and 3.5: Llama with gate and up in one matrix. Like llama.cpp, it ignores the file's sliding window.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?;

    let x = g.embed()?;
    for _ in g.layers()? {
        x.add(x.rms_norm("attn_norm")?.attention(attention)?)?;
        let [gate, up] = x.rms_norm("ffn_norm")?.linear("ffn_up")?.split()?;
        x.add(gate.gate(Silu, up)?.linear("ffn_down")?)?;
    }
    g.predict(x.rms_norm("output_norm")?)
}

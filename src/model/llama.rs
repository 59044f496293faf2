//! Llama: pre-norm blocks of grouped-query attention and a gated feed-forward network.

use super::graph::Graph;
use crate::backend::{Pairing, Plan};
use crate::error::Result;

pub fn plan(g: &mut Graph<'_>) -> Result<Plan> {
    let layers = g.layers()?;
    let heads = g.heads()?;
    let rope = g.rope(heads, Pairing::Adjacent)?;

    let x = g.embed("token_embd")?;
    for layer in 0..layers {
        let name = |tensor| format!("blk.{layer}.{tensor}");

        let normed = g.rms_norm(x, &name("attn_norm"))?;
        let queries = g.linear(normed, &name("attn_q"))?;
        let keys = g.linear(normed, &name("attn_k"))?;
        let values = g.linear(normed, &name("attn_v"))?;
        let attended = g.attention([queries, keys, values], heads, rope)?;
        if layer + 1 == layers {
            g.keep_outputs([x, attended]);
        }
        let branch = g.linear(attended, &name("attn_output"))?;
        g.add(x, branch)?;

        let normed = g.rms_norm(x, &name("ffn_norm"))?;
        let gate = g.linear(normed, &name("ffn_gate"))?;
        let up = g.linear(normed, &name("ffn_up"))?;
        g.swiglu(gate, up)?;
        let branch = g.linear(gate, &name("ffn_down"))?;
        g.add(x, branch)?;
    }
    let hidden = g.rms_norm(x, "output_norm")?;
    g.finish(hidden)
}

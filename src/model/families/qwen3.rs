//! Qwen 3: Qwen 2 with a norm on each head's query and key. Its rerankers end in a classifier.

use super::*;
use crate::error::ensure;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = Attention { head_norms: true, ..g.rotary_attention(Pairing::Halves)? };
    let hidden = llama::layers(g, |_| Ok(attention))?;
    if !g.is_classifier() {
        return g.predict(hidden);
    }
    ensure!(!g.is_bidirectional(), Unsupported, "a Qwen 3 reranker whose attention.causal is false is not supported");
    g.ignore("output");
    g.classify(hidden)?;
    Ok(hidden)
}

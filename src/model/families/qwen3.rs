//! Qwen 3: Qwen 2 with a norm on each head's query and key. Its rerankers end in a classifier.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = Attention { head_norms: true, ..g.rotary_attention(Pairing::Halves)? };
    let hidden = llama::layers(g, |_| attention)?;
    if !g.is_classifier() {
        return g.predict(hidden);
    }
    g.ignore("output");
    g.classify(hidden)?;
    Ok(hidden)
}

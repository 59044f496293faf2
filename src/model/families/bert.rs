//! BERT: an encoder that sees a whole text at once, with a layer norm after each branch. Rerankers end in a classifier.

use super::*;
use crate::error::ensure;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.make_bidirectional();
    let (attention, gelu) = (g.attention()?, g.gelu(ExactGelu)?);
    // Nothing outlives a pass, so each layer may write over the keys and values of the one before.
    let cache = g.cache(attention)?;

    let mut x = g.embed()?;
    if g.has("token_types.weight") {
        x.add(g.look_up("token_types", Lookup::Part, x.width)?)?;
    }
    x = x.add(g.look_up("position_embd", Lookup::Position, x.width)?)?.layer_norm("token_embd_norm")?;
    for _ in g.layers()? {
        x = x.add(x.attention_through(cache, attention)?)?.layer_norm("attn_output_norm")?;
        x = x.add(x.feed_forward(gelu)?)?.layer_norm("layer_output_norm")?;
    }
    if g.is_classifier() {
        // llama.cpp's converter drops the pooler, and llama.cpp then scores without it.
        let whole = g.has("cls.weight");
        ensure!(
            whole,
            InvalidModel,
            "the reranker lacks its pooler, cls.weight, and would score wrongly; load its checkpoint"
        );
        g.classify(x.linear("cls")?.activate(Tanh))?;
    }
    Ok(x)
}

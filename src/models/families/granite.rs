//! Granite: Llama with a factor on its embeddings, its attention scores, its residual branches and its logits.

use super::family::Family;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::Silu;
use weft_core::plan::Pairing;

pub const FAMILY: Family = Family::new("granite", forward, None);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    // llama.cpp reuses this key to say whether Granite has RoPE at all.
    let rotates = g.setting("rope.scaling.finetuned")?.unwrap_or(true);
    let attention = if rotates { g.rotary_attention(Pairing::Adjacent)? } else { g.attention()? };
    let scale = |key| g.nonzero_setting(key).map(|factor| factor.unwrap_or(1.0));
    let (residual, logits) = (scale("residual_scale")?, g.required::<f32>("logit_scale")?);
    ensure!(logits >= f32::MIN_POSITIVE, InvalidModel, "the model's logit_scale is {logits}");

    // As in `transformers`, this factor applies to input vectors too.
    let mut x = g.embed()?.scale(scale("embedding_scale")?);
    for _ in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?.scale(residual))?;
        x.add_in_place(x.rms_norm("ffn_norm")?.gated_feed_forward(Silu)?.scale(residual))?;
    }
    g.lm_head_scaled(x.rms_norm("output_norm")?, logits.recip(), None)
}

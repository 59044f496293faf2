//! Gemma 3: a norm before and after each branch, and mostly windowed layers with a global one now and then.

use super::*;

pub fn describe<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let x = g.embed()?;
    x.scale((x.width as f32).sqrt());

    let mut global = Attention { head_norms: true, ..g.rotary_attention(Pairing::Halves)? };
    // GGUF files do not say that the 27B model scales its scores differently.
    if g.layer_count()? == 62 && g.factor("attention.scale")?.is_none() {
        global.scale = (g.query_heads()? as f32 / x.width as f32).sqrt();
    }
    let windowed = g.windowed_attention(global, Pairing::Halves)?.unwrap_or(global);

    for layer in g.layers()? {
        let attention = if is_windowed(g, layer)? { windowed } else { global };
        x.add(x.rms_norm("attn_norm")?.attention(attention)?.rms_norm("post_attention_norm")?)?;
        x.add(feed_forward(g, x)?)?;
    }
    predict(g, x)
}

/// The pattern marks each windowed layer, or says how many layers it takes to reach a global one.
pub fn is_windowed(g: &Graph<'_>, layer: usize) -> Result<bool> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    Ok(match g.listed(PATTERN)? {
        Some(mark) => mark != 0,
        None => !(layer + 1).is_multiple_of(g.setting(PATTERN)?.unwrap_or(6)),
    })
}

pub fn feed_forward<'g>(g: &Graph<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    x.rms_norm("ffn_norm")?.gated_feed_forward(g.gelu(Gelu)?)?.rms_norm("post_ffw_norm")
}

pub fn predict<'g>(g: &'g Graph<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    g.predict_scaled(x.rms_norm("output_norm")?, 1.0, g.factor("final_logit_softcapping")?)
}

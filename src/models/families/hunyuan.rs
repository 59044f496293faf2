//! Hunyuan, dense, and its translators: Qwen 3, but the norms of queries and keys come after RoPE.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames, rope};

pub const FAMILY: Family = Family::new("hunyuan-dense", forward, &[CONVERTER]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::AfterRope);
    g.lm_head(llama::layers(g, |_| Ok(attention))?)
}

const CONVERTER: Converter = Converter {
    model_types: &["hunyuan_v1_dense"],
    defaults: r#"{"max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
    convert,
    names: &NAMES,
};

const MODULES: ModuleNames =
    &[("self_attn.query_layernorm", "attn_q_norm"), ("self_attn.key_layernorm", "attn_k_norm")];
const NAMES: TensorNames = TensorNames::plain(&[MODULES, llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("use_qk_norm", true)?;
    config.refuse_unless("use_rotary_pos_emb", true)?;
    config.refuse_unless("norm_type", "rms")?;
    config.refuse_any("use_cla")?;
    config.ignore("attention_head_dim cla_share_factor");
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    let (head_size, rope) = (llama::convert_blocks(config, keys)?, rope::parameters(config)?);
    match rope.get::<f64>("alpha")?.filter(|_| rope::scaling(&rope).is_ok_and(|scaling| scaling == "dynamic")) {
        // Despite its name, this scaling only raises the base, once and for all.
        Some(alpha) => {
            let size = f64::from(head_size);
            keys.set("rope.freq_base", (rope.require::<f64>("rope_theta")? * alpha.powf(size / (size - 2.0))) as f32);
        }
        None => rope::convert(&rope, head_size, keys)?,
    }
    Ok(())
}

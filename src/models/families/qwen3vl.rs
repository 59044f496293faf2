//! The text model of Qwen3-VL: Qwen 3 with M-RoPE, whose first layers each take in a further part of a patch's vector.

use super::family::Family;
use super::llama;
use crate::models::graph::{Graph, QkNorm, Tensor};
use weft_core::error::Result;
use weft_core::plan::Pairing;
use weft_formats::Value;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, TensorNames, rope};

pub const FAMILY: Family = Family::new("qwen3vl", forward, &[CONVERTER]);
pub const WITH_EXPERTS: Family = Family::new("qwen3vlmoe", forward, &[]);

fn forward<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    g.assume("expert_weights_norm", &Value::Bool(true));
    let attention = g.rotary_attention(Pairing::Halves)?.with_qk_norm(QkNorm::EachHead);
    g.make_mrope(&[24, 20, 20])?;
    let deepstack_layers = g.setting("n_deepstack_layers")?.unwrap_or(0);

    let mut x = g.embed()?;
    for layer in g.layers()? {
        x.add_in_place(x.rms_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(llama::feed_forward(g, &x.rms_norm("ffn_norm")?)?)?;
        if layer < deepstack_layers {
            x.add_in_place(g.read_vectors((layer + 1) * x.width, x.width)?)?;
        }
    }
    g.lm_head(x.rms_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["qwen3_vl"],
    defaults: r#"{"max_position_embeddings": 128000, "rms_norm_eps": 1e-6, "rope_theta": 5e5, "head_dim": 128}"#,
    convert,
    names: &NAMES,
};

const NAMES: TensorNames = TensorNames::tower(&[llama::MODULES]);

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let deepstack = config.section("vision_config")?.unwrap_or_default().get::<Vec<i32>>("deepstack_visual_indexes")?;
    keys.set("n_deepstack_layers", deepstack.map_or(3, |layers| layers.len() as u32));
    keys.has_biases_if(config, "attention_bias", ArchitectureKeys::ATTENTION)?;
    rope::convert_sections(&rope::parameters(config)?, keys)?;
    llama::convert_layers(config, keys)
}

//! SigLIP, the vision transformer of SmolVLM, Gemma 3 and LFM2-VL. Qwen's has the same layers.

use crate::models::graph::{AttentionConfig, Graph, Patching, Tensor};
use weft_core::error::Result;
use weft_core::plan::Activation::Gelu;
use weft_formats::checkpoint::{ArchitectureKeys, Config, ModuleNames, TensorNames, convert_gelu};

/// Goes from pixels to each patch's final state.
pub fn forward<'g>(g: &'g Graph<'g>, patching: Patching) -> Result<Tensor<'g>> {
    let (mut x, attention) = (g.embed_patches(patching)?, g.attention()?);
    for _ in g.layers()? {
        layer(g, &mut x, attention)?;
    }
    x.layer_norm("post_ln")
}

pub fn layer<'g>(g: &Graph<'g>, x: &mut Tensor<'g>, attention: AttentionConfig) -> Result<()> {
    x.add_in_place(x.layer_norm("ln1")?.attention(attention)?)?;
    x.add_in_place(x.layer_norm("ln2")?.feed_forward_in_blocks(g.gelu(Gelu)?)?)
}

pub const MODULES: ModuleNames = &[
    ("embeddings.patch_embedding", "patch_embd"),
    ("embeddings.position_embedding", "position_embd"),
    ("layer_norm1", "ln1"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.out_proj", "attn_output"),
    ("layer_norm2", "ln2"),
    ("mlp.fc1", "ffn_up"),
    ("mlp.fc2", "ffn_down"),
    ("post_layernorm", "post_ln"),
];

pub const fn names(modules: &'static [ModuleNames]) -> TensorNames {
    TensorNames {
        wrappers: &["model.", "vision_tower.", "vision_model."],
        layers: "encoder.layers.",
        ..TensorNames::plain(modules)
    }
}

/// The sizes that all of these encoders name alike.
pub const SIZES: &[(&str, &str)] = &[
    ("hidden_size", "embedding_length"),
    ("num_hidden_layers", "block_count"),
    ("num_attention_heads", "attention.head_count"),
    ("patch_size", "patch_size"),
];

pub fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.copy(config, SIZES)?;
    keys.set("attention.layer_norm_epsilon", config.get("layer_norm_eps")?.unwrap_or(1e-6f32));
    keys.has_biases("patch_embd ln1 ln2 post_ln attn_q attn_k attn_v attn_qkv attn_output ffn_up ffn_down");
    convert_gelu(config, "hidden_act", keys)
}

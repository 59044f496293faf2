//! Whisper: an encoder that reads 30 seconds of a spectrogram, and a decoder like GPT-2 that also attends to its result.
//!
//! GGUF has no such architecture, so the names are those that it has for T5.

use super::family::Family;
use crate::models::graph::{Graph, Tensor};
use weft_core::error::{Result, ensure};
use weft_core::plan::Activation::ExactGelu;
use weft_core::plan::Lookup;
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, TensorNames};

pub const FAMILY: Family = Family::new("whisper", decoder, &[CONVERTER]).with_audio_encoder(&[stem, encoder]);

/// The encoder has an entry for each 20 ms.
const ENCODER_ENTRIES: usize = 1500;
const EPSILON: f32 = 1e-5;

fn stem<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    Ok(g.convolve_frames("conv1", g.required("mel_bins")?)?.activate(ExactGelu))
}

fn encoder<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    let attention = g.attention()?;
    g.add_cross_layers(attention, ENCODER_ENTRIES)?;

    let mut x = g.convolve_frames("conv2", g.required("embedding_length")?)?.activate(ExactGelu);
    x.add_in_place(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    ensure!(g.positions() == ENCODER_ENTRIES, InvalidModel, "the encoder does not have {ENCODER_ENTRIES} positions");
    for _ in g.layers()? {
        x.add_in_place(x.layer_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.layer_norm("ffn_norm")?.feed_forward(ExactGelu)?)?;
    }
    x.layer_norm("output_norm")?.store_for_cross_attention()
}

fn decoder<'g>(g: &'g Graph<'g>) -> Result<Tensor<'g>> {
    ensure!(g.is_from_checkpoint()?, Unsupported, "Whisper runs from its checkpoint, such as hf:openai/whisper-base");
    let attention = g.attention()?;
    g.add_cross_layers(attention, ENCODER_ENTRIES)?;

    let mut x = g.embed()?;
    x.add_in_place(g.look_up("position_embd", Lookup::Position, x.width)?)?;
    for _ in g.layers()? {
        x.add_in_place(x.layer_norm("attn_norm")?.attention(attention)?)?;
        x.add_in_place(x.layer_norm("cross_attn_norm")?.cross_attention(attention)?)?;
        x.add_in_place(x.layer_norm("ffn_norm")?.feed_forward(ExactGelu)?)?;
    }
    g.lm_head(x.layer_norm("output_norm")?)
}

const CONVERTER: Converter = Converter {
    model_types: &["whisper"],
    defaults: r#"{"vocab_size": 51865, "num_mel_bins": 80, "d_model": 384, "encoder_layers": 4, "decoder_layers": 4,
        "encoder_attention_heads": 6, "decoder_attention_heads": 6, "max_target_positions": 448, "tie_word_embeddings": true}"#,
    convert,
    names: &NAMES,
};

const SIZES: &[(&str, &str)] = &[
    ("decoder_layers", "block_count"),
    ("encoder_layers", "enc.block_count"),
    ("d_model", "embedding_length"),
    ("max_target_positions", "context_length"),
    ("decoder_attention_heads", "attention.head_count"),
    ("num_mel_bins", "mel_bins"),
];

const NAMES: TensorNames = TensorNames {
    wrappers: &["model.", "decoder."],
    layers: "layers.",
    modules: &[&[
        ("conv1", "conv1"),
        ("conv2", "conv2"),
        ("embed_tokens", "token_embd"),
        ("embed_positions", "position_embd"),
        ("layer_norm", "output_norm"),
        ("proj_out", "output"),
        ("self_attn_layer_norm", "attn_norm"),
        ("self_attn.q_proj", "attn_q"),
        ("self_attn.k_proj", "attn_k"),
        ("self_attn.v_proj", "attn_v"),
        ("self_attn.out_proj", "attn_output"),
        ("encoder_attn_layer_norm", "cross_attn_norm"),
        ("encoder_attn.q_proj", "cross_attn_q"),
        ("encoder_attn.k_proj", "cross_attn_k"),
        ("encoder_attn.v_proj", "cross_attn_v"),
        ("encoder_attn.out_proj", "cross_attn_o"),
        ("final_layer_norm", "ffn_norm"),
        ("fc1", "ffn_up"),
        ("fc2", "ffn_down"),
    ]],
    layout: |module| if module.starts_with("conv") { TensorLayout::Flattened } else { TensorLayout::Plain },
};

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_unless("activation_function", "gelu")?;
    config.refuse_unless("max_source_positions", ENCODER_ENTRIES)?;
    config.refuse_unless("encoder_attention_heads", config.require::<u32>("decoder_attention_heads")?)?;
    // `transformers` reads the first and never applies it. The second is for a classifier.
    config.ignore("scale_embedding use_weighted_layer_sum");
    keys.is_encoder_decoder = true;
    keys.has_biases(ArchitectureKeys::ALL);
    keys.set("attention.layer_norm_epsilon", EPSILON);
    keys.copy(config, SIZES)
}

//! Hugging Face checkpoints, converted to the metadata and tensor names that a GGUF file of the model would have.

mod architecture_keys;
mod config;
mod converter;
mod files;
mod generation;
mod json;
pub mod rope;
mod safetensors;
mod sentence_transformers;
mod tensor_names;
mod tokenizer_json;

pub use architecture_keys::ArchitectureKeys;
pub use config::Config;
pub use converter::{
    COMMON_SIZES, Convert, Converter, EncoderTask, FindConverter, convert_encoder, convert_experts, convert_gelu,
    convert_windowed_layers, layer_types,
};
pub use files::Files;
pub use safetensors::{Shard, read_header};
pub use tensor_names::{ModuleNames, TensorNames};
pub use tokenizer_json::{DEEPSEEK_CLASSES, read_vocabulary};

use crate::keys::{FROM_CHECKPOINT, GENERATION_CONFIG, TIED_OUTPUT, UNTIED, tokenizer as tokenizer_keys};
use crate::manifest::check_tensor_count;
use crate::{Manifest, Metadata, TensorInfo, check_vocab_size};
use weft_core::error::{Result, bail, ensure};

/// The files that hold chat templates, and their GGUF keys. They overrule the templates in `tokenizer_config.json`.
const TEMPLATE_FILES: [(&str, &str); 2] = [
    ("chat_template.jinja", "tokenizer.chat_template"),
    ("additional_chat_templates/tool_use.jinja", "tokenizer.chat_template.tool_use"),
];

/// The settings of an image encoder that stand outside of its `vision_config`.
const PROJECTOR_SETTINGS: [&str; 7] = [
    "model_type",
    "scale_factor",
    "mm_tokens_per_image",
    "downsample_factor",
    "projector_bias",
    "projector_hidden_act",
    "projector_use_layernorm",
];

/// Converts a checkpoint, given its small files and the headers of its weight files, of which the last are those of its
/// Dense modules. `name` becomes `general.name`.
pub fn manifest(name: &str, files: &Files, mut shards: Vec<Shard>, find: FindConverter) -> Result<Manifest> {
    let whole = Config::parse("config.json", files.require("config.json")?)?;
    let (architecture, family) = find(&whole.require::<String>("model_type")?)?;
    let defaults = Config::parse("config.json", family.defaults.as_bytes())?;
    // A multimodal model keeps its language model's settings in `text_config`. Of the outer ones, only these concern
    // it.
    let tower =
        whole.section("text_config")?.map(|text| whole.only(&["tie_word_embeddings", "vision_config"]).or(&text));
    let config = tower.clone().unwrap_or_else(|| whole.clone()).or(&defaults);

    let mut metadata = Metadata::default();
    metadata.set("general.name", name);
    let mut keys = ArchitectureKeys::new(architecture, family.names, &mut metadata, tower.is_some());
    (family.convert)(&config, &mut keys)?;
    let is_encoder = keys.get("attention.causal")? == Some(false);
    [&whole].into_iter().chain(&tower).try_for_each(|config| converter::convert_common(config, &mut keys))?;
    let modules = sentence_transformers::convert(files, &config, &mut keys)?;
    let (pools, is_encoder_decoder) = (is_encoder || modules.pools, keys.is_encoder_decoder);
    keys.metadata.set("general.architecture", keys.architecture);

    let own_shards = shards.len().saturating_sub(modules.dense.len());
    let dense = sentence_transformers::dense_tensors(&modules.dense, shards.split_off(own_shards), own_shards)?;
    let mut tensors = rename(shards, keys.names)?;
    keys.select(&mut tensors)?;
    tensors.extend(dense);

    let vocab_size = config.require("vocab_size")?;
    check_vocab_size(vocab_size)?;
    read_vocabulary(files, vocab_size, &mut metadata)?;
    // Before `generation_config.json` existed, its settings stood in `config.json`.
    let own_file = files.config("generation_config.json")?;
    let generation = own_file.as_ref().unwrap_or(&whole);
    if is_encoder_decoder {
        metadata.set(GENERATION_CONFIG, generation.to_json());
    } else if !pools {
        generation::convert(generation, own_file.is_some(), &mut metadata);
    }
    metadata.set(tokenizer_keys::END_TOKENS, end_tokens([&whole, &config, generation])?);
    if let Some(file) = files.config("chat_template.json")? {
        metadata.set(TEMPLATE_FILES[0].1, file.require::<String>("chat_template")?);
    }
    for (path, key) in TEMPLATE_FILES {
        if let Some(template) = files.get(path).filter(|text| !text.trim_ascii().is_empty()) {
            metadata.set(key, String::from_utf8_lossy(template).into_owned());
        }
    }

    let tied = config.get("tie_word_embeddings")? == Some(true) && !files.unties;
    if tied {
        tie(&mut tensors);
    }
    // In GGUF a missing output matrix means a tied one. Here it may mean a missing shard.
    let needs_output = !tied && !pools && config.get("is_causal")? != Some(false);
    let is_complete = !needs_output || tensors.iter().any(|tensor| tensor.name == "output.weight");
    ensure!(is_complete, InvalidModel, "the checkpoint lacks lm_head.weight, and does not tie it to the embeddings");
    generation::ignore(&whole);
    [&whole, &config].into_iter().try_for_each(Config::refuse_unread_settings)?;
    metadata.set(UNTIED, !tied);
    metadata.set(FROM_CHECKPOINT, true);
    Ok(Manifest { metadata, tensors })
}

/// Converts the image encoder of a checkpoint, as if it were a projector file.
pub fn encoder_manifest(files: &Files, shards: Vec<Shard>, find: FindConverter) -> Result<Manifest> {
    let whole = Config::parse("config.json", files.require("config.json")?)?;
    let (projector, family) = find(&whole.require::<String>("model_type")?)?;
    let own = whole.section("vision_config")?.unwrap_or_default();
    let defaults = Config::parse("config.json", family.defaults.as_bytes())?;
    let config = whole.only(&PROJECTOR_SETTINGS).or(&own).or(&defaults);

    let mut metadata = Metadata::default();
    metadata.set("clip.projector_type", projector);
    metadata.set(FROM_CHECKPOINT, true);
    let mut keys = ArchitectureKeys::new("clip.vision", family.names, &mut metadata, true);
    (family.convert)(&config, &mut keys)?;
    let mut tensors = rename(shards, keys.names)?;
    keys.select(&mut tensors)?;
    generation::ignore(&own);
    own.refuse_unread_settings()?;
    Ok(Manifest { metadata, tensors })
}

/// The `eos_token_id` of each file, which is one id or a list. Ids outside the vocabulary, such as -1 for none, are
/// left out later.
fn end_tokens(configs: [&Config; 3]) -> Result<Vec<i32>> {
    let mut tokens = Vec::new();
    for config in configs {
        let ids = config.get::<Vec<i32>>("eos_token_id");
        tokens.extend(ids.or_else(|_| config.require("eos_token_id").map(|id| Some(vec![id])))?.unwrap_or_default());
    }
    Ok(tokens)
}

fn rename(shards: Vec<Shard>, names: &TensorNames) -> Result<Vec<TensorInfo>> {
    check_tensor_count(shards.iter().map(Vec::len).sum())?;
    let (mut tensors, first) = (Vec::new(), shards.iter().flatten().next().map(|tensor| tensor.name.clone()));
    for (file, shard) in shards.into_iter().enumerate() {
        for stored in shard {
            if let Some((name, layout)) = names.rename(&stored.name) {
                tensors.push(TensorInfo { name, file, ..stored.describe(layout)? });
            }
        }
    }
    match first.filter(|_| tensors.is_empty()) {
        Some(name) => bail!(InvalidModel, "none of the tensors, such as {name:.200}, belongs to config.json's model"),
        None => Ok(tensors),
    }
}

/// A tied matrix may have been saved under either of its names, or under both.
fn tie(tensors: &mut [TensorInfo]) {
    let find = |name| tensors.iter().position(|tensor| tensor.name == name);
    match (find("token_embd.weight"), find("output.weight")) {
        (Some(_), Some(output)) => tensors[output].name = TIED_OUTPUT.into(),
        (None, Some(output)) => tensors[output].name = "token_embd.weight".into(),
        (_, None) => {}
    }
}

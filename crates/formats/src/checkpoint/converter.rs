//! How one family's checkpoints are converted to GGUF's keys and tensor names, as llama.cpp's converter would do it.
//! Each family has its `Converter` in `src/models/families`. This file has what they share.

use super::architecture_keys::ArchitectureKeys;
use super::config::Config;
use super::tensor_names::TensorNames;
use crate::keys::{CLASSIFIES_TOKENS, EXACT_GELU, PROBLEM_TYPE, pooling_type};
use serde_json::{Map, Value as Json};
use weft_core::error::{Result, bail, ensure, error};

const MAX_LAYERS: usize = 1024;
/// Classifiers of products and diagnoses have some tens of thousands.
const MAX_LABELS: usize = 1 << 17;

pub struct Converter {
    /// The values of `model_type` in `config.json` that it reads.
    pub model_types: &'static [&'static str],
    /// What `transformers` takes for settings that `config.json` leaves out, as JSON.
    pub defaults: &'static str,
    pub convert: Convert,
    pub names: &'static TensorNames,
}

/// Writes the settings as GGUF's keys.
pub type Convert = fn(&Config, &mut ArchitectureKeys<'_>) -> Result<()>;

/// Finds the GGUF architecture and the converter for a `model_type`.
pub type FindConverter = fn(model_type: &str) -> Result<(&'static str, &'static Converter)>;

/// Converts or refuses the settings that `transformers` reads in every family, unless the family's converter has.
pub fn convert_common(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    config.refuse_any_unread("quantization_config per_layer_config use_bidirectional_attention")?;
    if !keys.is_encoder_decoder {
        config.refuse_any("is_encoder_decoder add_cross_attention")?;
    }
    // Where a family's converter has not read these, `transformers` does not either.
    config.ignore("attention_bias mlp_bias");
    let classes: Map<String, Json> = config.get("auto_map")?.unwrap_or_default();
    let is_known = |code: &Json| code.as_str().zip(keys.known_code).is_some_and(|(code, known)| code.contains(known));
    if let Some((class, _)) = classes.iter().find(|(class, code)| class.starts_with("AutoModel") && !is_known(code)) {
        bail!(Unsupported, "config.json names code of its own for {class:.100} in auto_map, which Weft cannot run");
    }
    if keys.get("attention.causal")? == Some(false) {
        config.refuse_unless("is_causal", false)?;
    } else if config.get("is_causal")? == Some(false) {
        keys.set("attention.causal", false);
    }
    Ok(())
}

/// What an encoder's checkpoint was made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EncoderTask {
    Embedding,
    TextLabels,
    TokenLabels,
}

/// Marks a model as an encoder, and converts its classifier's labels if it has one.
pub fn convert_encoder(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<EncoderTask> {
    let classes: Vec<String> = config.get("architectures")?.unwrap_or_default();
    let is_for = |task| classes.iter().any(|class| class.ends_with(task));
    let task = match (is_for("ForSequenceClassification"), is_for("ForTokenClassification")) {
        (true, _) => EncoderTask::TextLabels,
        (_, true) => EncoderTask::TokenLabels,
        _ => EncoderTask::Embedding,
    };
    keys.set("attention.causal", false);
    // `sentence-transformers` pools by the mean where a model does not say how.
    keys.set("pooling_type", if task == EncoderTask::TextLabels { pooling_type::RANK } else { pooling_type::MEAN });
    keys.has_modules("cls.output", task != EncoderTask::Embedding);
    if task == EncoderTask::Embedding {
        return Ok(task);
    }
    keys.metadata.set(CLASSIFIES_TOKENS, task == EncoderTask::TokenLabels);
    if let Some(problem) = config.get::<String>("problem_type")? {
        keys.metadata.set(PROBLEM_TYPE, problem);
    }
    if let Some(labels) = config.section("id2label")? {
        let count = labels.keys().count();
        ensure!(count <= MAX_LABELS, Unsupported, "the classifier has {count} labels; the limit is {MAX_LABELS}");
        let label = |id: usize| labels.get(&id.to_string())?.ok_or_else(|| error!(InvalidModel, "id2label lacks {id}"));
        keys.set("classifier.output_labels", (0..count).map(label).collect::<Result<Vec<String>>>()?);
    }
    Ok(task)
}

/// The type of each layer, as its index in `types`. Each of those has the names of one type, with spaces between them.
/// `usual` gives a layer's type where the checkpoint has no `layer_types`.
pub fn layer_types(config: &Config, types: &[&str], usual: &dyn Fn(usize) -> usize) -> Result<Vec<usize>> {
    let count: usize = config.require("num_hidden_layers")?;
    ensure!(count <= MAX_LAYERS, InvalidModel, "the model has {count} layers; Weft runs 1 to {MAX_LAYERS}");
    let Some(listed) = config.get::<Vec<String>>("layer_types")? else { return Ok((0..count).map(usual).collect()) };
    let index_of = |name: &String| {
        let index = types.iter().position(|names| names.split(' ').any(|known| known == name));
        index.ok_or_else(|| error!(Unsupported, "layers of type \"{name:.100}\" are not supported"))
    };
    listed.iter().map(index_of).collect()
}

/// Converts which layers have a sliding window, and returns a flag for each.
pub fn convert_windowed_layers(
    config: &Config,
    keys: &mut ArchitectureKeys<'_>,
    usual: &dyn Fn(usize) -> bool,
) -> Result<Vec<i32>> {
    let types = layer_types(config, &["full_attention", "sliding_attention"], &|layer| usual(layer).into())?;
    let flags = Vec::from_iter(types.into_iter().map(|flag| flag as i32));
    keys.set("attention.sliding_window_pattern", flags.clone());
    Ok(flags)
}

/// Converts how many experts a layer has and uses, and whether their weights are scaled to add up to 1.
pub fn convert_experts(config: &Config, normalizes: bool, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let counts = [("num_local_experts", "expert_count"), ("num_experts_per_tok", "expert_used_count")];
    keys.copy(&config.renamed(&[("num_experts", "num_local_experts")]), &counts)?;
    keys.set("expert_weights_norm", normalizes);
    // The tensors show the first, and the second only asks for a further output.
    config.ignore("moe_intermediate_size output_router_logits");
    Ok(())
}

/// The sizes that most families name alike.
pub const COMMON_SIZES: &[(&str, &str)] = &[
    ("num_hidden_layers", "block_count"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("max_position_embeddings", "context_length"),
    ("num_attention_heads", "attention.head_count"),
];

/// Converts the activation that `setting` names, which must be one of GELU's two forms.
pub fn convert_gelu(config: &Config, setting: &str, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let is_exact = match config.require::<String>(setting)?.as_str() {
        "gelu" | "gelu_python" => true,
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => false,
        other => bail!(Unsupported, "the activation \"{other}\" is not supported in a {} model", keys.architecture),
    };
    keys.metadata.set(EXACT_GELU, is_exact);
    Ok(())
}

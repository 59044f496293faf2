//! What `sentence-transformers` adds to a checkpoint: the modules around the model, and their settings.

use super::architecture_keys::ArchitectureKeys;
use super::config::Config;
use super::files::Files;
use super::json::parse_settings;
use super::safetensors::Shard;
use crate::keys::pipeline;
use crate::keys::pooling_type;
use crate::{TensorInfo, TensorLayout};
use serde_json::{Map, Value as Json, json};
use weft_core::error::{Result, bail, ensure, error};

const MAX_DENSE_MODULES: usize = 8;

/// Each pooling mode's name, and the flag that older versions set in its place.
const MODES: [(&str, &str); 6] = [
    ("mean", "pooling_mode_mean_tokens"),
    ("cls", "pooling_mode_cls_token"),
    ("lasttoken", "pooling_mode_lasttoken"),
    ("max", "pooling_mode_max_tokens"),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    ("weightedmean", "pooling_mode_weightedmean_tokens"),
];

/// What the model's own converter must know of the modules.
pub struct Modules {
    /// Whether the checkpoint states a pooling.
    pub pools: bool,
    /// For each Dense module, whether it has a bias.
    pub dense: Vec<bool>,
}

/// The folders of the modules that `modules.json` lists, which are the model, its pooling, and any Dense modules. The
/// folder of a last module that normalises comes apart.
fn module_folders(modules: Option<&[u8]>) -> Result<(Vec<String>, Option<String>)> {
    let modules = parse_settings("modules.json", modules.unwrap_or(b"[]"))?;
    let (mut folders, mut normalize) = (Vec::new(), None);
    for module in modules.as_array().ok_or_else(|| error!(InvalidModel, "modules.json is not a list"))? {
        let class =
            module["type"].as_str().ok_or_else(|| error!(InvalidModel, "a module in modules.json has no type"))?;
        let name = class.strip_prefix("sentence_transformers.").and_then(|path| path.rsplit('.').next());
        let is_in_place = match (folders.len(), name) {
            (0, Some("Transformer")) | (1, Some("Pooling")) => true,
            (count @ 2.., Some("Dense")) => count < 2 + MAX_DENSE_MODULES && normalize.is_none(),
            (2.., Some("Normalize")) => normalize.is_none(),
            _ => false,
        };
        ensure!(
            is_in_place,
            Unsupported,
            "modules.json lists the module {class} in a place where it is not supported; Weft runs Transformer, Pooling, \
             up to {MAX_DENSE_MODULES} of Dense, and Normalize"
        );
        let folder = module["path"].as_str().unwrap_or_default().trim_end_matches('/');
        let is_found = !folders.is_empty() || matches!(folder, "" | ".");
        ensure!(is_found, Unsupported, "modules.json has the model at the path {folder}; Weft reads the one beside it");
        if name == Some("Normalize") { normalize = Some(folder.into()) } else { folders.push(folder.into()) }
    }
    Ok((folders, normalize))
}

/// Converts the settings of all modules. `config` is the model's own.
pub fn convert(files: &Files, config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<Modules> {
    let modules = files.get("modules.json");
    let (folders, normalize_folder) = module_folders(modules)?;
    let settings_in = |folder: &str| files.config(&format!("{folder}/config.json"));
    let pooling = settings_in(folders.get(1).map_or("1_Pooling", String::as_str))?;
    if let (Some(folder), None) = (folders.get(1), &pooling) {
        bail!(InvalidModel, "modules.json needs {folder}/config.json, which is missing");
    }
    if let Some(settings) = &pooling {
        keys.set("pooling_type", read_pooling_type(settings)?);
        keys.metadata.set(pipeline::SKIPS_PROMPT, settings.get("include_prompt")? == Some(false));
        settings.ignore("embedding_dimension word_embedding_dimension");
        settings.refuse_unread()?;
    }
    let (mut dense, mut activations) = (Vec::new(), Vec::new());
    for folder in folders.iter().skip(2) {
        let missing = || error!(InvalidModel, "modules.json needs {folder}/config.json, which is missing");
        let settings = settings_in(folder)?.ok_or_else(missing)?;
        dense.push(settings.get("bias")? != Some(false));
        activations.push(dense_activation(&settings)?);
        settings.ignore("in_features out_features");
        refuse_other_input(&settings)?;
    }
    keys.metadata.set(pipeline::DENSE_ACTIVATIONS, activations);
    refuse_other_input(&normalize_folder.as_ref().map_or(Ok(None), |folder| settings_in(folder))?.unwrap_or_default())?;
    if !folders.is_empty() {
        convert_input(files, keys)?;
    }

    let model = if modules.is_some() { files.config("config_sentence_transformers.json")? } else { None };
    let model = model.unwrap_or_default();
    convert_prompts(&model, keys)?;
    if let Some(dimensions) = model.get::<u32>("truncate_dim")? {
        ensure!(dimensions > 0, InvalidModel, "config_sentence_transformers.json has a truncate_dim of 0");
        keys.metadata.set(pipeline::DIMENSIONS, dimensions);
    }
    match model.get::<String>("similarity_fn_name")?.as_deref() {
        None | Some("cosine") => {}
        Some("dot" | "euclidean" | "manhattan") => {
            _ = keys.metadata.set(pipeline::NORMALIZES, normalize_folder.is_some())
        }
        Some(other) => bail!(Unsupported, "the similarity_fn_name \"{other:.100}\" is not supported"),
    }
    keys.metadata.set(pipeline::SIGMOID, has_sigmoid(&model, config)?);
    model.ignore("__version__ model_type requirements keep_in_fp32_modules");
    model.refuse_unread()?;
    Ok(Modules { pools: pooling.is_some(), dense })
}

/// A module after the pooling must work on the pooled vector, and have no setting that has not been read.
fn refuse_other_input(settings: &Config) -> Result<()> {
    settings.refuse_unless("module_input_name", "sentence_embedding")?;
    settings.refuse_unless("module_output_name", "sentence_embedding")?;
    settings.refuse_unread()
}

/// The name that `transformers` has for a Dense module's activation.
fn dense_activation(settings: &Config) -> Result<String> {
    let Some(class) = settings.get::<String>("activation_function")? else { return Ok("tanh".into()) };
    match class.strip_prefix("torch.").and_then(|path| path.rsplit('.').next()) {
        Some("Identity") => Ok("linear".into()),
        Some(name @ ("Tanh" | "ReLU" | "GELU" | "SiLU" | "Sigmoid")) => Ok(name.to_ascii_lowercase()),
        _ => bail!(Unsupported, "a Dense module's activation_function {class:.100} is not supported"),
    }
}

/// The tensors in the Dense modules' files. As in GGUF, they are numbered by their places in `modules.json`.
pub fn dense_tensors(biases: &[bool], shards: Vec<Shard>, first_file: usize) -> Result<Vec<TensorInfo>> {
    let mut tensors = Vec::new();
    for (nth, (shard, &has_bias)) in shards.into_iter().zip(biases).enumerate() {
        for stored in shard {
            let name = match stored.name.as_str() {
                "linear.weight" => format!("dense_{}.weight", 2 + nth),
                "linear.bias" if has_bias => format!("dense_{}.bias", 2 + nth),
                _ => continue,
            };
            tensors.push(TensorInfo { name, file: first_file + nth, ..stored.describe(TensorLayout::Plain)? });
        }
    }
    Ok(tensors)
}

/// Converts the settings of the Transformer module.
fn convert_input(files: &Files, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let module = files.config("sentence_bert_config.json")?.unwrap_or_default();
    keys.metadata.set(pipeline::LOWERCASES, module.get("do_lower_case")? == Some(true));
    // Anything else sends a text through a chat template, or takes another of the model's results.
    let (task, result, name) = match module.get::<String>("transformer_task")?.as_deref() {
        Some(task @ "sequence-classification") => (String::from(task), "logits", "scores"),
        _ => ("feature-extraction".into(), "last_hidden_state", "token_embeddings"),
    };
    module.refuse_unless("transformer_task", task)?;
    module
        .refuse_unless("modality_config", json!({ "text": { "method": "forward", "method_output_name": result } }))?;
    module.refuse_unless("module_output_name", name)?;

    // Newer versions keep the length among the tokenizer's settings, where 1e30 stands for none.
    let tokenizer = files.config("tokenizer_config.json")?.unwrap_or_default();
    let longest =
        module.get::<f64>("max_seq_length")?.map_or_else(|| tokenizer.get("model_max_length"), |n| Ok(Some(n)))?;
    let positions: u32 = keys.get("context_length")?.unwrap_or(0);
    keys.set("context_length", longest.map_or(positions, |longest| positions.min(longest as u32)));
    keys.metadata.set(pipeline::TRUNCATES_LEFT, tokenizer.get("truncation_side")? == Some(String::from("left")));
    module.ignore("unpad_inputs");
    module.refuse_unread()
}

fn convert_prompts(model: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let mut prompts: Map<String, Json> = model.get("prompts")?.unwrap_or_default();
    // Every model of `sentence-transformers` has these two.
    for name in ["query", "document"].into_iter().filter(|_| !model.is_empty()) {
        prompts.entry(name).or_insert(Json::Null);
    }
    if let Some(name) = model.get::<String>("default_prompt_name")? {
        ensure!(prompts.contains_key(&name), InvalidModel, "the default_prompt_name \"{name:.100}\" names no prompt");
        keys.metadata.set(pipeline::DEFAULT_PROMPT_NAME, name);
    }
    let text = |(name, prompt): (&String, &Json)| match prompt {
        Json::Null => Ok(String::new()),
        Json::String(text) => Ok(text.clone()),
        _ => bail!(InvalidModel, "the prompt \"{name:.100}\" in config_sentence_transformers.json is not a string"),
    };
    keys.metadata.set(pipeline::PROMPTS, prompts.iter().map(text).collect::<Result<Vec<_>>>()?);
    keys.metadata.set(pipeline::PROMPT_NAMES, prompts.keys().cloned().collect::<Vec<_>>());
    Ok(())
}

/// Whether a cross-encoder's score goes through the sigmoid. Versions of the library have kept this in three places.
/// Where none states it, the score is the logit, as in `transformers`.
fn has_sigmoid(model: &Config, config: &Config) -> Result<bool> {
    let nested = config.section("sentence_transformers")?.map_or(Ok(None), |settings| settings.get("activation_fn"))?;
    let oldest = config.get("sbert_ce_default_activation_function")?;
    let Some(class) = model.get::<String>("activation_fn")?.or(nested).or(oldest) else { return Ok(false) };
    match class.strip_prefix("torch.").and_then(|path| path.rsplit('.').next()) {
        Some("Identity") => Ok(false),
        Some("Sigmoid") => Ok(true),
        _ => bail!(Unsupported, "the cross-encoder's activation_fn {class:.100} is not supported"),
    }
}

fn read_pooling_type(settings: &Config) -> Result<u32> {
    let mut flagged = Vec::new();
    for (mode, flag) in MODES {
        if settings.get(flag)? == Some(true) {
            flagged.push(mode);
        }
    }
    let mode = match settings.get::<Vec<String>>("pooling_mode") {
        Ok(Some(modes)) => modes.join(" and "),
        Ok(None) => flagged.join(" and "),
        Err(_) => settings.require("pooling_mode")?,
    };
    Ok(match mode.as_str() {
        "mean" => pooling_type::MEAN,
        "cls" => pooling_type::CLS,
        "lasttoken" => pooling_type::LAST,
        _ => bail!(Unsupported, "the pooling \"{mode}\" is not supported; Weft has mean, cls and lasttoken"),
    })
}

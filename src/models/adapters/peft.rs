//! Adapters as the library PEFT saves them: `adapter_config.json` and `adapter_model.safetensors`.

use super::pairs::{AdapterFile, Pair, pair_up};
use serde_json::Value as Json;
use weft_core::error::{Result, bail, ensure, error};
use weft_formats::TensorLayout;
use weft_formats::checkpoint::{Config, Shard};
use weft_grammar::name_matcher;

const FILE: &str = "adapter_config.json";
/// What the wrapper of a PEFT model puts before each name.
const PREFIX: &str = "base_model.model.";
/// These are notes, or matter only while training. The tensors have the same shapes whatever `fan_in_fan_out` says, and those
/// that `ensure_weight_tying` is about are refused.
const WITHOUT_EFFECT: &str = "task_type auto_mapping peft_version revision inference_mode lora_dropout megatron_core \
    qalora_group_size eva_config runtime_config fan_in_fan_out ensure_weight_tying layers_pattern";
/// The other ways to start training, such as PiSSA, also change the base model's weights.
const PLAIN_STARTS: [&str; 5] = ["gaussian", "eva", "orthogonal", "mica", "nora"];

/// The modules that the settings choose. Where a pattern chooses them, the file's tensors show which it has matched.
pub struct Targets {
    modules: Option<Vec<String>>,
    excluded: Option<Vec<String>>,
    layers: Vec<usize>,
}

/// A path's first number, which is that of its layer.
pub fn layer_of(path: &str) -> Option<usize> {
    path.split('.').find_map(|part| part.parse().ok())
}

impl Targets {
    fn read(config: &Config) -> Result<Self> {
        let names = |key, absent| match config.get(key)? {
            Some(Json::String(_)) => Ok(None),
            Some(_) => config.get(key),
            None => Ok(absent),
        };
        let one = |_| config.require("layers_to_transform").map(|layer| Some(vec![layer]));
        let layers = config.get("layers_to_transform").or_else(one)?.unwrap_or_default();
        Ok(Self {
            modules: names("target_modules", None)?,
            excluded: names("exclude_modules", Some(Vec::new()))?,
            layers,
        })
    }

    /// Whether PEFT would adapt this module. `None` if that is up to a pattern.
    pub fn includes(&self, path: &str) -> Option<bool> {
        let is_named =
            |name: &String| path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        if self.excluded.iter().flatten().any(is_named) {
            return Some(false);
        }
        let modules = self.modules.as_ref()?;
        let has_layer = self.layers.is_empty() || layer_of(path).is_some_and(|layer| self.layers.contains(&layer));
        let is_listed = modules.iter().any(|name| name == path) || has_layer && modules.iter().any(is_named);
        Some(is_listed).filter(|_| !is_listed || self.excluded.is_some())
    }
}

/// For each pair, the number of the first pattern in a setting that matches its module, or else `usual`.
fn by_pattern(config: &Config, setting: &str, pairs: &[Pair], usual: f32) -> Result<Vec<f32>> {
    let (mut numbers, patterns) = (vec![None; pairs.len()], config.section(setting)?.unwrap_or_default());
    for key in patterns.keys() {
        // A pattern matches the end of a path, from any of its dots on.
        let source = key.strip_prefix('^').map_or_else(|| format!(r"(.*\.)?({key})"), String::from).replace('$', "");
        let unsupported = || error!(Unsupported, "the pattern \"{key:.200}\" in {setting} is not supported");
        let mut matches = name_matcher(&source).ok_or_else(unsupported)?;
        for (number, _) in
            numbers.iter_mut().zip(pairs).filter(|(number, pair)| number.is_none() && matches(&pair.path))
        {
            *number = Some(patterns.require(key)?);
        }
    }
    Ok(numbers.into_iter().map(|number| number.unwrap_or(usual)).collect())
}

pub fn read(settings: &[u8], shard: Shard) -> Result<(AdapterFile, Targets)> {
    let config = &Config::parse(FILE, settings)?;
    config.require::<String>("peft_type")?;
    config.refuse_unless("peft_type", "LORA")?;
    config.refuse_unless("bias", "none")?;
    if let Some(Json::String(start)) = config.get("init_lora_weights")?
        && !PLAIN_STARTS.contains(&start.to_ascii_lowercase().as_str())
    {
        bail!(
            Unsupported,
            "{FILE} sets init_lora_weights to \"{start:.100}\", which changes the base model too; have PEFT convert it to \
             a plain LoRA"
        );
    }
    let (targets, base_model) = (Targets::read(config)?, config.get("base_model_name_or_path")?);
    let (rank, alpha) = (config.get("r")?.unwrap_or(8.0), config.get("lora_alpha")?.unwrap_or(8.0));
    let is_stabilised = config.is_on("use_rslora")?;
    config.ignore(WITHOUT_EFFECT);
    config.ignore("rank_pattern alpha_pattern");
    // This takes in DoRA, modules_to_save and whatever PEFT gains later.
    config.refuse_unread()?;

    let mut tensors = Vec::new();
    for mut stored in shard {
        stored.name = stored.name.strip_prefix(PREFIX).unwrap_or(&stored.name).into();
        let module = stored.name.rsplit_once(".lora_").map(|(module, _)| module);
        if module.is_none_or(|module| targets.includes(module) != Some(false)) {
            tensors.push(stored.describe(TensorLayout::Plain)?);
        }
    }
    let mut pairs = pair_up(&tensors, [".lora_A.weight", ".lora_B.weight"])?;
    let (ranks, alphas) =
        (by_pattern(config, "rank_pattern", &pairs, rank)?, by_pattern(config, "alpha_pattern", &pairs, alpha)?);
    for ((Pair { path, rank, scale, .. }, stated), alpha) in pairs.iter_mut().zip(ranks).zip(alphas) {
        ensure!(*rank as f32 == stated, InvalidModel, "{path:.200} has rank {rank}, but {FILE} says {stated}");
        ensure!(alpha.is_finite(), InvalidModel, "the lora_alpha in {FILE} is too large");
        *scale = alpha / if is_stabilised { stated.sqrt() } else { stated };
    }
    Ok((AdapterFile { tensors, pairs, is_from_checkpoint: true, base_model }, targets))
}

//! RoPE's settings: `rope_theta` and `rope_scaling`, or `rope_parameters` since version 5 of `transformers`.

use super::architecture_keys::ArchitectureKeys;
use super::config::Config;
use crate::keys::{ROPE_DIVISORS, ROPE_LONG_DIVISORS};
use std::f64::consts::TAU;
use weft_core::error::{Result, bail, ensure};

/// This limit only keeps the list of divisors short. The plan has a lower one.
const MAX_HEAD_SIZE: u32 = 1 << 16;
/// GGUF's divisor for a pair that does not rotate.
const UNROTATED: f32 = 1e30;

/// The RoPE settings of a family whose layers all share them, in either form. A few may also stand among the model's
/// own.
pub fn parameters(config: &Config) -> Result<Config> {
    let stated = config.section("rope_scaling")?.or(config.section("rope_parameters")?);
    let outer = config.only(&["original_max_position_embeddings"]);
    Ok(completed(stated.map(|rope| outer.or(&rope)), config))
}

/// Takes what `rope` lacks from the model's settings.
pub fn completed(rope: Option<Config>, config: &Config) -> Config {
    let inherited = config.only(&["rope_theta", "partial_rotary_factor", "max_position_embeddings"]);
    rope.map_or_else(|| inherited.clone(), |rope| rope.or(&inherited))
}

/// The settings of the global layers and of the windowed ones, in a family that has a RoPE for each.
pub fn by_layer_type(config: &Config) -> Result<[Option<Config>; 2]> {
    let Some(all) = config.section("rope_parameters")? else { return Ok([None, None]) };
    let both = [all.section("full_attention")?, all.section("sliding_attention")?];
    all.refuse_unread()?;
    Ok(both)
}

/// Converts the RoPE of windowed layers, which has only a base. That is `usual` if they state none.
pub fn convert_windowed(rope: Option<Config>, usual: f32, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let rope = rope.unwrap_or_default();
    rope.refuse_unless("partial_rotary_factor", 1)?;
    let scaling = scaling(&rope)?;
    let is_plain = scaling == "default";
    ensure!(is_plain, Unsupported, "RoPE scaling of type \"{scaling}\" is not supported in windowed layers");
    keys.set("rope.freq_base_swa", rope.get("rope_theta")?.unwrap_or(usual));
    rope.refuse_unread()
}

/// Converts the sections of Qwen's M-RoPE, which `transformers` interleaves whatever the flag for that says.
pub fn convert_sections(rope: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    rope.ignore("mrope_interleaved");
    if let Some(sections) = rope.get::<Vec<i32>>("mrope_section")? {
        keys.set("rope.dimension_sections", sections);
    }
    Ok(())
}

/// Converts the 2-D RoPE of an image encoder, which has only a base.
pub fn convert_axial(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let rope = parameters(config)?;
    let scaling = scaling(&rope)?;
    ensure!(
        matches!(&*scaling, "default" | "axial"),
        Unsupported,
        "RoPE of type \"{scaling}\" is not supported on pictures"
    );
    if let Some(base) = rope.get::<f32>("rope_theta")? {
        keys.set("rope.freq_base", base);
    }
    Ok(())
}

pub fn scaling(rope: &Config) -> Result<String> {
    let name: String = rope.get("rope_type")?.or(rope.get("type")?).unwrap_or_else(|| "default".into());
    // Early checkpoints of Phi-3 have these names for LongRoPE.
    let is_long = matches!(name.as_str(), "su" | "yarn") && rope.keys().any(|key| key == "long_factor");
    Ok(if is_long { "longrope".into() } else { name })
}

/// For a family that rotates all dimensions of a head.
pub fn convert(rope: &Config, head_size: u32, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    if scaling(rope)? != "proportional" {
        rope.refuse_unless("partial_rotary_factor", 1)?;
    }
    convert_scaling(rope, head_size, keys)
}

/// For a family that rotates only the first dimensions of a head.
pub fn convert_partial(rope: &Config, head_size: u32, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    ensure!(
        scaling(rope)? != "proportional",
        Unsupported,
        "RoPE scaling of type \"proportional\" is not supported here"
    );
    let dimensions = (f64::from(head_size) * positive(rope, "partial_rotary_factor")?) as u32;
    keys.set("rope.dimension_count", dimensions);
    convert_scaling(rope, dimensions, keys)
}

fn convert_scaling(rope: &Config, dimensions: u32, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    ensure!(dimensions <= MAX_HEAD_SIZE, InvalidModel, "the head size is {dimensions}; the limit is {MAX_HEAD_SIZE}");
    keys.set("rope.freq_base", positive(rope, "rope_theta")? as f32);
    match scaling(rope)?.as_str() {
        "default" => {}
        "linear" => {
            keys.set("rope.scaling.type", "linear");
            keys.set("rope.scaling.factor", positive(rope, "factor")? as f32);
        }
        "yarn" => yarn(rope, keys)?,
        "longrope" => longrope(rope, keys)?,
        "llama3" => _ = keys.metadata.set(ROPE_DIVISORS, llama3_divisors(rope, dimensions)?),
        "proportional" => {
            let rotated = rope.get("partial_rotary_factor")?.unwrap_or(1.0) * f64::from(dimensions / 2);
            let factor = rope.get("factor")?.unwrap_or(1.0);
            let divisor = |pair| if pair < rotated as u32 { factor } else { UNROTATED };
            keys.metadata.set(ROPE_DIVISORS, Vec::from_iter((0..dimensions / 2).map(divisor)));
        }
        other => bail!(Unsupported, "RoPE scaling of type \"{other}\" is not supported"),
    }
    // `transformers` reads these only for other types, or not at all.
    rope.ignore(
        "factor original_max_position_embeddings low_freq_factor high_freq_factor attn_factor mscale finetuned",
    );
    rope.refuse_unread()
}

fn positive(rope: &Config, key: &str) -> Result<f64> {
    let value: f64 = rope.require(key)?;
    ensure!(value > 0.0, InvalidModel, "RoPE's {key} is {value}, and should be above 0");
    Ok(value)
}

fn original_context(rope: &Config) -> Result<u32> {
    rope.get("original_max_position_embeddings")?.map_or_else(|| rope.require("max_position_embeddings"), Ok)
}

fn yarn(rope: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    for (theirs, ours, usual) in [("beta_fast", "yarn_beta_fast", 32.0), ("beta_slow", "yarn_beta_slow", 1.0)] {
        if let Some(rotations) = rope.get::<f32>(theirs)?.filter(|&rotations| rotations != usual) {
            keys.set(&format!("rope.scaling.{ours}"), rotations);
        }
    }
    keys.set("rope.scaling.yarn_truncate", rope.get("truncate")? != Some(false));
    let factor = positive(rope, "factor")?;
    ensure!(factor >= 1.0, InvalidModel, "YaRN's factor is {factor}, and should be at least 1");
    keys.set("rope.scaling.type", "yarn");
    keys.set("rope.scaling.factor", factor as f32);
    keys.set("rope.scaling.original_context_length", original_context(rope)?);
    let magnitude_for = |mscale: f64| 1.0 + 0.1 * mscale * factor.ln();
    let ratio = rope.get("mscale")?.zip(rope.get("mscale_all_dim")?).filter(|&(one, all)| one != 0.0 && all != 0.0);
    let ratio = ratio.map(|(one, all)| magnitude_for(one) / magnitude_for(all));
    if let Some(magnitude) = rope.get::<f64>("attention_factor")?.or(ratio) {
        // Here it replaces YaRN's own magnitude, and in GGUF it multiplies that.
        keys.set("rope.scaling.attn_factor", (magnitude / magnitude_for(1.0)) as f32);
    }
    Ok(())
}

fn longrope(rope: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    let original = original_context(rope)?;
    let factor = rope.get("factor")?.unwrap_or(positive(rope, "max_position_embeddings")? / f64::from(original));
    let usual = (1.0 + factor.max(1.0).ln() / f64::from(original).ln()).sqrt();
    keys.set("rope.scaling.attn_factor", rope.get("attention_factor")?.unwrap_or(usual) as f32);
    keys.set("rope.scaling.original_context_length", original);
    keys.metadata.set(ROPE_DIVISORS, rope.require::<Vec<f32>>("short_factor")?);
    keys.metadata.set(ROPE_LONG_DIVISORS, rope.require::<Vec<f32>>("long_factor")?);
    Ok(())
}

/// Llama 3's scaling, as a divisor for each pair's frequency. Pairs that rotate often within the original context keep
/// their frequency, and those that seldom do are slowed by `factor`.
fn llama3_divisors(rope: &Config, head_size: u32) -> Result<Vec<f32>> {
    let (base, factor) = (positive(rope, "rope_theta")?, positive(rope, "factor")?);
    let (seldom, often) = (positive(rope, "low_freq_factor")?, positive(rope, "high_freq_factor")?);
    ensure!(seldom <= often, InvalidModel, "RoPE's low_freq_factor is above its high_freq_factor");
    let context = f64::from(original_context(rope)?);
    let divisor = |pair: u32| {
        let rotations = context / TAU * base.powf(-2.0 * f64::from(pair) / f64::from(head_size));
        let kept = ((rotations - seldom) / (often - seldom)).clamp(0.0, 1.0);
        (kept + (1.0 - kept) / factor).recip() as f32
    };
    Ok((0..head_size / 2).map(divisor).collect())
}

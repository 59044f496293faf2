//! The settings that go into a model's fingerprint, before its weights do.
//!
//! This is part of the saved-state format: for a model that a release could load, `of_settings` must never change. A
//! correction of a model's arithmetic goes into `revised`.

use weft_core::plan::{Pairing, Plan};
use weft_formats::keys::{EXACT_GELU, ROPE_DIVISORS, ROPE_LONG_DIVISORS};
use weft_formats::{Metadata, Value};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

/// The settings that change a model's numbers but not its shapes. Each is hashed only if the model states it.
const SETTINGS: [&str; 14] = [
    "attention.layer_norm_epsilon",
    "attention.scale",
    "attention.sliding_window",
    "attention.sliding_window_pattern",
    "embedding_scale",
    "residual_scale",
    "rope.freq_base_swa",
    "rope.scale_linear",
    "rope.scaling.attn_factor",
    "rope.scaling.factor",
    "rope.scaling.original_context_length",
    "rope.scaling.type",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
];

pub fn of_settings(metadata: &Metadata, architecture: &str, plan: &Plan) -> Xxh3Default {
    let mut hash = Xxh3Default::new();
    for key in ["rope.freq_base", "attention.layer_norm_rms_epsilon"] {
        let setting = metadata.get::<f32>(&format!("{architecture}.{key}"));
        hash.update(&setting.ok().flatten().unwrap_or(0.0).to_le_bytes());
    }
    for (layer, kv_layer) in plan.kv_layers.iter().enumerate() {
        // Version 1 assumed that every fourth layer of SmolLM3 has no RoPE, whatever the file said.
        let rope = if architecture == "smollm3" { (layer % 4 != 3).then_some(0) } else { kv_layer.rope };
        let rope = rope.map(|rope| &plan.ropes[rope]);
        let (pairs, halves) = rope.map_or((0, false), |rope| (rope.frequencies.len(), rope.pairing == Pairing::Halves));
        hash.update(bytemuck::cast_slice(
            &[kv_layer.heads, kv_layer.head_size, pairs, halves.into()].map(|n| n as u32),
        ));
    }
    for (key, value) in metadata.iter() {
        let setting = key.strip_prefix(architecture).and_then(|rest| rest.strip_prefix('.'));
        if key != ROPE_DIVISORS && !setting.is_some_and(|setting| SETTINGS.contains(&setting)) {
            continue;
        }
        add_setting(&mut hash, key, value);
    }
    hash
}

fn add_setting(hash: &mut Xxh3Default, key: &str, value: &Value) {
    hash.update(key.as_bytes());
    match value {
        Value::Int(number) => hash.update(&number.to_le_bytes()),
        Value::Float(number) => hash.update(&number.to_le_bytes()),
        Value::String(text) => hash.update(text.as_bytes()),
        Value::Ints(numbers) => hash.update(bytemuck::cast_slice(numbers)),
        Value::Floats(numbers) => hash.update(bytemuck::cast_slice(numbers)),
        Value::Bool(_) | Value::Strings(_) => {}
    }
}

/// A hash of each setting that changes a model's numbers, and that [`SETTINGS`] lacks.
fn further_settings(metadata: &Metadata, architecture: &str, plan: &Plan) -> impl Iterator<Item = u32> {
    let counts = move |(key, value): &(&str, &Value)| match key.strip_prefix(architecture).unwrap_or(key) {
        ROPE_LONG_DIVISORS => true,
        ".expert_used_count" | ".expert_gating_func" | ".expert_weights_norm" | ".expert_weights_scale" => {
            plan.has_experts()
        }
        ".rope.scaling.yarn_truncate" => **value == Value::Bool(false),
        ".attn_logit_softcapping"
        | ".attention.temperature_scale"
        | ".rope.scaling.yarn_log_multiplier"
        | ".use_parallel_residual" => !matches!(value, Value::Int(0) | Value::Float(0.0) | Value::Bool(false)),
        _ => false,
    };
    metadata.iter().filter(counts).map(|(key, value)| {
        let mut hash = Xxh3Default::new();
        add_setting(&mut hash, key, value);
        hash.digest() as u32 ^ u32::from(*value == Value::Bool(true))
    })
}

/// The fingerprint in saved states of format version 2. It equals `first`, that of version 1, unless the way in which
/// this model's keys, values or recurrent state are computed has been corrected since.
pub fn revised(first: u64, metadata: &Metadata, architecture: &str, plan: &Plan) -> u64 {
    let key = |setting| format!("{architecture}.{setting}");
    let factor = |setting| metadata.get::<f32>(&key(setting)).ok().flatten().map(f32::to_bits);
    let trained = metadata.get::<u32>(&key("context_length")).ok().flatten();
    let is_exact = metadata.get(EXACT_GELU) == Ok(Some(true));
    let correction = match architecture {
        "llama" | "phi3" => plan.window.filter(|&window| Some(window) < trained),
        "gemma3" => is_exact.then_some(0).or(factor("rope.scaling.attn_factor")),
        "gemma4" => factor("attention.scale").or(factor("rope.scaling.attn_factor")),
        "smollm3" => {
            let unusual =
                (0..).zip(&plan.kv_layers).filter(|(layer, kv_layer)| kv_layer.rope.is_some() == (layer % 4 == 3));
            unusual.map(|(layer, _)| layer).reduce(|hash: u32, layer| hash.wrapping_mul(1031).wrapping_add(layer))
        }
        // The norm of the delta rule's queries and keys was corrected for all of these models.
        "qwen35" => Some(0),
        _ => None,
    };
    let corrections = [correction, factor("rope.scaling.yarn_attn_factor")].into_iter().flatten();
    corrections
        .chain(further_settings(metadata, architecture, plan))
        .fold(first, |hash, correction| xxh3_64_with_seed(&correction.to_le_bytes(), hash))
}

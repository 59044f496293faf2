//! The settings that go into a model's fingerprint, before its weights do.
//! This is part of the saved-state format: for a model that a release could load, the result must never change.

use crate::backend::{Pairing, Plan};
use crate::format::{Metadata, ROPE_DIVISORS, Value};
use xxhash_rust::xxh3::Xxh3Default;

/// Those that change a model's numbers and not its shapes. They count only where a model states them.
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
    for cache in &plan.caches {
        let rope = cache.rope.map(|rope| &plan.ropes[rope]);
        let (pairs, halves) = rope.map_or((0, false), |rope| (rope.frequencies.len(), rope.pairing == Pairing::Halves));
        hash.update(bytemuck::cast_slice(&[cache.heads, cache.head_size, pairs, halves.into()].map(|n| n as u32)));
    }
    for (key, value) in metadata.iter() {
        let setting = key.strip_prefix(architecture).and_then(|rest| rest.strip_prefix('.'));
        if key != ROPE_DIVISORS && !setting.is_some_and(|setting| SETTINGS.contains(&setting)) {
            continue;
        }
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
    hash
}

//! Keeps the keywords about numbers to what llguidance gets right.

use serde_json::{Map, Value as Json};

/// Beyond this, JavaScript cannot tell integers apart.
const LARGEST: f64 = ((1u64 << 53) - 1) as f64;

/// `is_lower` tells a minimum from a maximum. A bound that is too far out to matter is drawn in.
pub fn bound(value: &Json, is_lower: bool) -> Option<Json> {
    let number = value.as_f64()?;
    match number.abs() {
        0.0 | 1e-30..=LARGEST => Some(value.clone()),
        size => (size > LARGEST && is_lower == (number < 0.0)).then(|| LARGEST.copysign(number).into()),
    }
}

/// Remainders are kept in 32 bits.
pub fn is_usable_step(value: &Json) -> bool {
    let has_few_digits = |step: f64| step.to_string().bytes().filter(u8::is_ascii_digit).count() <= 8;
    value.as_f64().is_some_and(|step| step > 0.0 && has_few_digits(step))
}

/// Whether that also holds for a common multiple of these.
pub fn are_usable_together(steps: &[f64]) -> bool {
    let decimals = steps.iter().map(|step| step.to_string().split_once('.').map_or(0, |(_, digits)| digits.len()));
    let scale = 10f64.powi(decimals.max().unwrap_or(0) as i32);
    steps.iter().map(|step| step * scale).product::<f64>() < 1e8
}

/// Between two bounds that are less than 1 apart, llguidance allows a whole number even where it is excluded.
pub fn exclude_whole_bounds(schema: &mut Map<String, Json>) {
    for (exclusive, inclusive, opposites, inward) in [
        ("exclusiveMinimum", "minimum", ["maximum", "exclusiveMaximum"], 1e-6),
        ("exclusiveMaximum", "maximum", ["minimum", "exclusiveMinimum"], -1e-6),
    ] {
        let number = |key: &str| schema.get(key).and_then(Json::as_f64);
        let Some(bound) = number(exclusive).filter(|bound| bound.fract() == 0.0) else { continue };
        let gap = opposites.into_iter().filter_map(number).map(|other| (other - bound).abs()).fold(1.0, f64::min);
        let is_moot = number(inclusive).is_some_and(|other| (other - bound) * inward > 0.0);
        if gap < 1.0 && !is_moot {
            // A power of ten has a short spelling.
            schema.insert(inclusive.into(), (bound + inward * 10f64.powf(gap.log10().floor()).max(1e-9)).into());
        }
    }
}

/// A small model may never stop writing decimals. A number without bounds is left alone, or it would lose its exponent.
pub fn limit_decimals(schema: &mut Map<String, Json>) {
    let bound = |keys: [&str; 2], tighter| keys.into_iter().filter_map(|key| schema.get(key)?.as_f64()).reduce(tighter);
    let lower = bound(["minimum", "exclusiveMinimum"], f64::max as fn(f64, f64) -> f64);
    let upper = bound(["maximum", "exclusiveMaximum"], f64::min);
    let has_room = lower.zip(upper).is_none_or(|(lower, upper)| upper - lower >= 0.01);
    let is_number = schema.get("type").and_then(Json::as_array).is_some_and(|names| names.contains(&"number".into()));
    if is_number && lower.or(upper).is_some() && has_room {
        schema.entry("multipleOf").or_insert(1e-7.into());
    }
}

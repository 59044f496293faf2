//! Sorts a schema's keywords into those that restrict a value and those that only say something about it.

use serde_json::{Map, Value as Json};

const CONSTRAINTS: &str = "type enum const allOf anyOf oneOf not if then else $ref nullable format pattern multipleOf \
    minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength items prefixItems additionalItems minItems \
    maxItems uniqueItems unevaluatedItems properties patternProperties additionalProperties unevaluatedProperties \
    required propertyNames minProperties maxProperties dependencies dependentRequired dependentSchemas contentEncoding";
const UNENFORCEABLE: &str = "contains contentSchema $dynamicRef $recursiveRef";
/// Bounds that are no part of JSON Schema: pydantic's on a value with a validator, and those of ajv and TypeBox.
const FOREIGN_BOUNDS: [&str; 4] = ["ge", "gt", "le", "lt"];
const FOREIGN_BOUND_PARTS: [&str; 4] = ["Minimum", "Maximum", "ByteLength", "Timestamp"];

/// The keywords that restrict a value, or were surely meant to. JSON Schema takes all others for annotations.
pub fn constraints(schema: &Map<String, Json>) -> impl Iterator<Item = (&str, &Json)> {
    schema.iter().map(|(keyword, value)| (keyword.as_str(), value)).filter(|&(keyword, value)| match keyword {
        "const" => true,
        // Go and Java write null for a field that is not set.
        _ if value.is_null() => false,
        "uniqueItems" => *value != false,
        // These only qualify another keyword. In draft 4, so do the exclusive bounds.
        "nullable" | "then" | "else" => false,
        "exclusiveMinimum" | "exclusiveMaximum" => !value.is_boolean(),
        "additionalItems" => schema.get("items").is_some_and(Json::is_array),
        _ => is_unenforceable(keyword) || nearest_constraint(keyword).is_some(),
    })
}

pub fn is_unenforceable(keyword: &str) -> bool {
    UNENFORCEABLE.split(' ').chain(FOREIGN_BOUNDS).any(|name| name == keyword)
        || !keyword.starts_with("x-") && FOREIGN_BOUND_PARTS.iter().any(|part| keyword.ends_with(part))
}

/// The constraint that a keyword is, or is a misspelling of, as `max_length` and `maxLenght` are.
pub fn nearest_constraint(keyword: &str) -> Option<&'static str> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let is_near = |name: &&str| {
        name.len() > 3
            && name.len().abs_diff(keyword.len()) < 4
            && strsim::osa_distance(&plain(name), &plain(keyword)) <= 1
    };
    let is_note = keyword.starts_with("x-");
    CONSTRAINTS
        .split(' ')
        .find(|&name| name == keyword)
        .or_else(|| CONSTRAINTS.split(' ').find(is_near).filter(|_| !is_note))
}

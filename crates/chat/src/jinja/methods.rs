//! Python's methods of strings, lists and maps. minijinja charges little fuel for them, and only once they are done, so
//! here each call pays in advance.

use super::limits::failure;
use super::python::WHITESPACE;
use super::{python, strings};
use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

pub fn call(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    state.consume_fuel(most_bytes(state, value, method, arguments)? / 64)?;
    if let Some(result) = value.as_str().and_then(|text| strings::call(state, text, method, arguments).transpose()) {
        return result;
    }
    match (value.kind(), method, arguments) {
        // No template can change a list or a map, so a copy may as well be the same one.
        (ValueKind::Map | ValueKind::Seq, "copy", []) => return Ok(value.clone()),
        (ValueKind::Seq, "index", [wanted]) => {
            let index = value.try_iter()?.position(|item| item == *wanted);
            return index.map(Value::from).ok_or_else(|| failure("the value is not in the list"));
        }
        _ => {}
    }
    let whitespace = (arguments.is_empty() && method.ends_with("strip")).then(|| [Value::from(WHITESPACE)]);
    let arguments = whitespace.as_ref().map_or(arguments, |whitespace| whitespace);
    minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)
}

/// An upper estimate of the bytes that a call can read and write.
fn most_bytes(state: &State, value: &Value, method: &str, arguments: &[Value]) -> Result<u64, Error> {
    let size = |value: &Value| match value.as_str() {
        Some(text) => Ok(text.len() as u64),
        None => python::text(state, value).map(|text| text.len() as u64),
    };
    if value.kind() == ValueKind::Map {
        return arguments.first().map_or(Ok(0), size);
    }
    let (own, given) = (size(value)?, arguments.iter().map(size).sum::<Result<u64, _>>()?);
    let text = value.as_str().unwrap_or_default();
    let more = match method {
        "strip" | "lstrip" | "rstrip" => own.saturating_mul(given) / 16,
        "split" | "rsplit" | "splitlines" => {
            let pieces = match arguments.first().and_then(Value::as_str) {
                Some(separator) => text.matches(separator).count(),
                None if arguments.iter().any(Value::is_kwargs) => text.len(),
                None => text.matches(|c| WHITESPACE.contains(c)).count(),
            };
            pieces as u64 * size_of::<Value>() as u64
        }
        "format" => text.split('{').skip(1).map(|field| given + 4 * padding(field)).fold(0, u64::saturating_add),
        _ => 0,
    };
    Ok(more.saturating_add(own + given))
}

/// How much a field of `str.format` can pad its value: the sum of its numbers, among which are its width and its
/// precision. The text starts after the field's opening brace.
fn padding(text: &str) -> u64 {
    // A brace before an alignment sign is the fill character, and not the field's end.
    let end = text.match_indices('}').find(|&(at, _)| !text[at + 1..].starts_with(['<', '>', '^']));
    let numbers = text[..end.map_or(text.len(), |(at, _)| at)].split(|c: char| !c.is_ascii_digit());
    numbers.filter(|digits| !digits.is_empty()).map(|digits| u64::from(digits.parse().unwrap_or(u32::MAX))).sum()
}

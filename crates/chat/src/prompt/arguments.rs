//! The arguments of an earlier call. OpenAI sends them as a string of JSON, and most templates expect an object.

use serde_json::Value as Json;

/// Arguments stay a string if they are no object, or if parsing would round an integer. With `closes`, the start of an
/// object counts as one.
pub fn parse(arguments: &mut Json, closes: bool) {
    let Some(text) = arguments.as_str() else { return };
    let has_long_integer = || text.split(|c: char| !c.is_ascii_digit() && c != '-').any(|run| run.len() >= 20);
    let whole = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }).ok();
    if let Some(parsed @ Json::Object(_)) = whole.or_else(|| closes.then(|| closed(text))?)
        && !(has_huge_float(&parsed) && has_long_integer())
    {
        *arguments = parsed;
    }
}

/// The value of JSON that was cut short. A member that had not come to its value is left out.
fn closed(text: &str) -> Option<Json> {
    let (mut closers, mut is_in_string, mut is_escaped) = (Vec::new(), false, false);
    // Where the last member starts, and the last escape.
    let (mut member, mut escape) = (0, 0);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => (is_escaped, escape) = (true, at),
            '"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            '{' | '[' => {
                closers.push(if c == '{' { '}' } else { ']' });
                member = at + 1;
            }
            '}' | ']' => _ = closers.pop()?,
            ',' => member = at,
            _ => {}
        }
    }
    let is_cut = serde_json::from_str::<Json>(text).is_err_and(|error| error.is_eof());
    let (closers, quote) = (String::from_iter(closers.iter().rev()), if is_in_string { "\"" } else { "" });
    // An escape may be the second half of a surrogate pair, whose first must then go too.
    let ends = [(text.len(), quote), (escape, quote), (escape.saturating_sub(6), quote), (member, "")];
    let mut ends = ends.into_iter().filter(|&(end, _)| is_cut && end >= member);
    ends.find_map(|(end, quote)| serde_json::from_str(&[text.get(..end)?, quote, &closers].concat()).ok())
}

/// Whether a value has a float as large as those that integers beyond 64 bits are parsed as.
fn has_huge_float(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(has_huge_float),
        Json::Object(fields) => fields.values().any(has_huge_float),
        _ => value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= i64::MAX as f64),
    }
}

//! Reads a checkpoint's JSON files.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use weft_core::error::{Result, ensure, error};

/// The most values in a file of settings. In memory a value can take a hundred times the bytes that it has in the file.
pub const MAX_VALUES: usize = 1 << 20;

pub fn parse<T: DeserializeOwned>(file: &str, bytes: &[u8], max_values: usize) -> Result<T> {
    // A value takes at least a byte, so a small file need not be counted.
    let fits = bytes.len() <= max_values || count_values(bytes) <= max_values;
    ensure!(fits, InvalidModel, "{file} has over {max_values} values");
    serde_json::from_slice(bytes).map_err(|cause| error!(InvalidModel, "cannot read {file}: {cause}"))
}

/// Reads a file of settings as Python writes it: with numbers that JSON lacks, and `1024.0` for a count.
pub fn parse_settings(file: &str, bytes: &[u8]) -> Result<Json> {
    let mut settings = parse(file, &with_json_numbers(bytes), MAX_VALUES)?;
    narrow_whole_numbers(&mut settings);
    Ok(settings)
}

/// NaN becomes a string, so that it is an error wherever a number is really needed.
fn with_json_numbers(mut rest: &[u8]) -> Vec<u8> {
    let (mut json, mut is_quoted) = (Vec::with_capacity(rest.len()), false);
    while let Some(&byte) = rest.first() {
        let (length, written): (_, &[u8]) = match byte {
            b'\\' if rest.len() > 1 => (2, &rest[..2]),
            b'I' if !is_quoted && rest.starts_with(b"Infinity") => (8, b"1e308"),
            b'N' if !is_quoted && rest.starts_with(b"NaN") => (3, b"\"NaN\""),
            _ => (1, &rest[..1]),
        };
        is_quoted ^= byte == b'"';
        json.extend(written);
        rest = &rest[length..];
    }
    json
}

fn narrow_whole_numbers(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(narrow_whole_numbers),
        Json::Object(fields) => fields.values_mut().for_each(narrow_whole_numbers),
        _ => {
            if let Some(whole) = json.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
                *json = (whole as i64).into();
            }
        }
    }
}

/// An upper bound: a comma or an opening bracket comes before each value. The few in strings are counted too.
fn count_values(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count()
}

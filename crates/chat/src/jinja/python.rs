//! Printing and trimming as Python does them, where minijinja differs.

use super::limits::{MAX_DEPTH, failure, pay_for_escaping};
use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};
use weft_tokenizer::CharClass;

/// The characters that Python's `repr` escapes. The space is the one exception.
static UNPRINTABLE: CharClass = CharClass::new(r"[\p{C}\p{Z}]");

/// Python's `str`.
pub fn text(state: &State, value: &Value) -> Result<String, Error> {
    if matches!(value.kind(), ValueKind::String | ValueKind::Undefined) {
        return Ok(value.to_string());
    }
    let mut text = String::new();
    write_repr(state, value, 0, &mut text).map(|()| text)
}

fn write_repr(state: &State, value: &Value, depth: usize, text: &mut String) -> Result<(), Error> {
    let (open, close) = match value.kind() {
        _ if depth > MAX_DEPTH => return Err(failure("a value is nested too deeply to be printed")),
        ValueKind::Seq if value.is_tuple() => ("(", if value.len() == Some(1) { ",)" } else { ")" }),
        ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
        ValueKind::Map => ("{", "}"),
        kind => {
            pay_for_escaping(state, value.as_str().unwrap_or_default())?;
            let is_float = kind == ValueKind::Number && !value.is_integer();
            let repr = if is_float { float(f64::try_from(value.clone())?) } else { format!("{value:?}") };
            repr.chars().for_each(|c| write_visibly(c, text));
            return state.consume_fuel(1 + repr.len() as u64 / 64);
        }
    };
    state.consume_fuel(1)?;
    *text += open;
    for (index, item) in value.try_iter()?.enumerate() {
        *text += if index > 0 { ", " } else { "" };
        write_repr(state, &item, depth + 1, text)?;
        if value.kind() == ValueKind::Map {
            *text += ": ";
            write_repr(state, &value.get_item(&item)?, depth + 1, text)?;
        }
    }
    *text += close;
    Ok(())
}

/// Appends a character as `repr` shows it. minijinja escapes only the control characters.
fn write_visibly(c: char, text: &mut String) {
    let is_invisible = UNPRINTABLE.contains(c);
    match u32::from(c) {
        _ if c == ' ' || !is_invisible => text.push(c),
        code @ ..0x100 => *text += &format!("\\x{code:02x}"),
        code @ ..0x10000 => *text += &format!("\\u{code:04x}"),
        code => *text += &format!("\\U{code:08x}"),
    }
}

/// Rust switches to an exponent where Python does, but Python gives it a sign and two digits.
pub fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

/// What `str.strip` removes. Unlike Rust, Python counts the separators U+001C to U+001F as whitespace.
pub const WHITESPACE: &str = "\t\n\x0b\x0c\r\x1c\x1d\x1e\x1f \u{85}\u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\
    \u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}";

pub fn trim<'t>(state: &State, text: &'t str, characters: &str) -> Result<&'t str, Error> {
    // At worst, each character of the text is looked for in all of `characters`.
    state.consume_fuel(text.len() as u64 * characters.len().saturating_sub(WHITESPACE.len()) as u64 / 1024)?;
    Ok(text.trim_matches(|c| characters.contains(c)))
}

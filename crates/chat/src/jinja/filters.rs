//! The filters that minijinja lacks, or in which it differs from jinja2.

use super::arguments::{bind, integer, is_true, text};
use super::limits::{failure, pay_for_escaping};
use super::{python, strings};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value, filters};

pub const NAMES: &str = "center d default dictsort e escape float forceescape indent int join lower sort string trim truncate upper wordcount";

pub fn call(name: &str, state: &mut State, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    match name {
        "d" | "default" => {
            let [default, is_boolean] = bind(arguments, ["default_value", "boolean"])?;
            // Here none is a value like any other.
            let default = arguments.first().filter(|first| first.is_none()).cloned().or(default).unwrap_or("".into());
            Ok(if value.is_undefined() || is_true(&is_boolean) && !value.is_true() { default } else { value.clone() })
        }
        "dictsort" => filters::dictsort(value, by_name(arguments, ["case_sensitive", "by", "reverse"])?),
        "sort" => filters::sort(state, value.clone(), by_name(arguments, ["reverse", "case_sensitive", "attribute"])?),
        "int" | "float" => {
            let [default] = bind(arguments, ["default"])?;
            let given = value.as_str().map_or(value.clone(), |text| text.trim().into());
            let builtin = format!("builtin_{name}");
            let number = state.apply_filter(&builtin, &[given]).ok().filter(|_| !value.is_none());
            Ok(number.or(default).unwrap_or(if name == "int" { 0.into() } else { 0.0.into() }))
        }
        "join" => {
            let [separator, attribute] = bind(arguments, ["d", "attribute"])?;
            let items = match attribute {
                Some(path) => {
                    state.apply_filter("map", &[value.clone(), Kwargs::from_iter([("attribute", path)]).into()])?
                }
                None => value.clone(),
            };
            let (mut joined, separator) = (String::new(), python::text(state, &separator.unwrap_or_default())?);
            for (index, item) in items.try_iter()?.enumerate() {
                let item = python::text(state, &item)?;
                state.consume_fuel(1 + (separator.len() + item.len()) as u64 / 64)?;
                joined.extend([if index > 0 { &separator } else { "" }, &item]);
            }
            Ok(joined.into())
        }
        _ => {
            let own = python::text(state, value)?;
            state.consume_fuel(own.len() as u64 / 64)?;
            of_text(name, state, &own, arguments)
        }
    }
}

fn of_text(name: &str, state: &State, own: &str, arguments: &[Value]) -> Result<Value, Error> {
    Ok(match name {
        "center" => {
            let [width] = bind(arguments, ["width"])?;
            strings::pad(state, own, "center", integer(width, 80)?, " ")?.into()
        }
        "e" | "escape" | "forceescape" => {
            pay_for_escaping(state, own)?;
            let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")];
            entities.into_iter().fold(own.into(), |text: String, (c, entity)| text.replace(c, entity)).into()
        }
        "indent" => indent(state, own, arguments)?.into(),
        "lower" => own.to_lowercase().into(),
        "upper" => own.to_uppercase().into(),
        "trim" => {
            let [characters] = bind(arguments, ["chars"])?;
            python::trim(state, own, text(&characters, python::WHITESPACE)?)?.into()
        }
        "truncate" => {
            let [length, cuts_words, end, leeway] = bind(arguments, ["length", "killwords", "end", "leeway"])?;
            let (length, end) = (integer(length, 255)?, text(&end, "...")?);
            if own.chars().count() as i64 <= length.saturating_add(integer(leeway, 5)?) {
                return Ok(own.into());
            }
            let kept = usize::try_from(length.saturating_sub(end.chars().count() as i64));
            let start =
                String::from_iter(own.chars().take(kept.map_err(|_| failure("truncate's length is too short"))?));
            [start.rsplit_once(' ').filter(|_| !is_true(&cuts_words)).map_or(&*start, |(words, _)| words), end]
                .concat()
                .into()
        }
        "wordcount" => {
            own.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count().into()
        }
        _ => own.into(),
    })
}

fn indent(state: &State, own: &str, arguments: &[Value]) -> Result<String, Error> {
    let [width, first, blank] = bind(arguments, ["width", "first", "blank"])?;
    let indent = match width {
        Some(text) if text.kind() == ValueKind::String => text.to_string(),
        count => strings::pad(state, "", "ljust", integer(count, 4)?, " ")?,
    };
    // jinja2 adds a line break, so that one at the end of the text stays.
    let (whole, mut indented) = (format!("{own}\n"), String::new());
    for (index, line) in strings::lines(&whole, false).enumerate() {
        state.consume_fuel(1 + indent.len() as u64 / 64)?;
        let is_indented = if index == 0 { is_true(&first) } else { !line.is_empty() || is_true(&blank) };
        indented.extend([if index > 0 { "\n" } else { "" }, if is_indented { &indent } else { "" }, line]);
    }
    Ok(indented)
}

fn by_name(arguments: &[Value], names: [&'static str; 3]) -> Result<Kwargs, Error> {
    Ok(names.into_iter().zip(bind(arguments, names)?).filter_map(|(name, value)| Some((name, value?))).collect())
}

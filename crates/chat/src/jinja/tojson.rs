//! The `tojson` filter of `transformers`, which is Python's `json.dumps`. minijinja's own escapes HTML and lacks its
//! options, and a model notices every changed byte.

use super::arguments::{bind, is_true};
use super::limits::{MAX_DEPTH, failure, pay_for_escaping};
use super::python;
use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

const MAX_INDENT: usize = 64;

pub fn tojson(state: &State, value: &Value, arguments: &[Value], stand_ins: &[char]) -> Result<String, Error> {
    let [ensure_ascii, indent, separators, sort_keys] =
        bind(arguments, ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let indent = match indent {
        Some(text) if text.kind() == ValueKind::String => Some(text.to_string()),
        Some(width) => Some(" ".repeat(usize::try_from(width)?.min(MAX_INDENT))),
        None => None,
    };
    let (comma, colon) = match separators {
        Some(pair) => {
            (python::text(state, &pair.get_item_by_index(0)?)?, python::text(state, &pair.get_item_by_index(1)?)?)
        }
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let (ensure_ascii, sort_keys) = (is_true(&ensure_ascii), is_true(&sort_keys));

    let mut json = String::new();
    JsonEncoder { state, indent, comma, colon, ensure_ascii, sort_keys, stand_ins }.value(value, 0, &mut json)?;
    Ok(json)
}

struct JsonEncoder<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    indent: Option<String>,
    comma: String,
    colon: String,
    ensure_ascii: bool,
    sort_keys: bool,
    stand_ins: &'a [char],
}

impl JsonEncoder<'_, '_, '_> {
    fn value(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        match value.kind() {
            ValueKind::None => self.write("null", json),
            ValueKind::Bool => self.write(if value.is_true() { "true" } else { "false" }, json),
            ValueKind::Number if value.is_integer() => self.write(&value.to_string(), json),
            ValueKind::Number => {
                self.write(&python::float(f64::try_from(value.clone())?).replace("inf", "Infinity"), json)
            }
            ValueKind::String => self.string(&value.to_string(), json),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth, json),
            kind => Err(failure(format!("tojson cannot encode a value that is {kind}"))),
        }
    }

    fn container(&self, container: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        if depth == MAX_DEPTH {
            return Err(failure("tojson was given a value that is nested too deeply"));
        }
        let is_map = container.kind() == ValueKind::Map;
        let items = container.try_iter()?.map(|item| self.state.consume_fuel(1).map(|()| item));
        let mut items = items.collect::<Result<Vec<_>, _>>()?;
        if is_map && self.sort_keys {
            items.sort();
        }
        json.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            self.write(if index > 0 { &self.comma } else { "" }, json)?;
            self.new_line(depth + 1, json)?;
            if is_map {
                let mut key = item.as_str().unwrap_or_default().into();
                if item.kind() != ValueKind::String {
                    self.value(item, depth + 1, &mut key)?;
                }
                self.string(&key, json)?;
                self.write(&self.colon, json)?;
                self.value(&container.get_item(item)?, depth + 1, json)?;
            } else {
                self.value(item, depth + 1, json)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth, json)?;
        }
        self.write(if is_map { "}" } else { "]" }, json)
    }

    fn new_line(&self, depth: usize, json: &mut String) -> Result<(), Error> {
        let Some(indent) = &self.indent else { return Ok(()) };
        json.push('\n');
        (0..depth).try_for_each(|_| self.write(indent, json))
    }

    fn string(&self, text: &str, json: &mut String) -> Result<(), Error> {
        pay_for_escaping(self.state, text)?;
        let mut escaped = String::new();
        for c in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && c > '~' && !self.stand_ins.contains(&c) {
                escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                escaped.push(c);
            }
        }
        self.write(&escaped, json)
    }

    /// Pays as it goes, because a small value that refers to its parts many times has a huge encoding.
    fn write(&self, text: &str, json: &mut String) -> Result<(), Error> {
        self.state.consume_fuel(((json.len() % 64 + text.len()) / 64) as u64)?;
        json.push_str(text);
        Ok(())
    }
}

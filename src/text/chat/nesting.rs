//! Keeps a template from building a value so deep that comparing or freeing it would overflow the stack.
//!
//! A value can only keep growing through `set`, so each is made to pass through a filter.

use super::jinja::failure;
use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

/// A request's own JSON is at most 128 deep.
pub const MAX_DEPTH: usize = 200;
pub const FILTER: &str = "weft_checked";

/// Takes what is inside `{% %}`, and returns it with the filter if it is an assignment.
pub fn guard(statement: &str) -> Option<String> {
    let (head, value) = statement.split_once('=')?;
    let target = head.trim_start().strip_prefix("set")?;
    let is_assignment = target.starts_with(|c: char| c.is_whitespace() || c == '(') && !target.contains('|');
    is_assignment.then(|| format!("{head}= ({value}) | {FILTER}({}) ", target.contains('.')))
}

pub fn check(state: &State, value: Value, is_attribute: bool) -> Result<Value, Error> {
    Ok(settled(state, &value, is_attribute, 0)?.unwrap_or(value))
}

/// Returns a copy if the value has lazy parts, since those hide how deep they are.
fn settled(state: &State, value: &Value, is_attribute: bool, depth: usize) -> Result<Option<Value>, Error> {
    let kind = value.kind();
    if !matches!(kind, ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Ok(None);
    }
    // A namespace can change after it has been checked.
    let is_namespace = value.as_object().is_some_and(|object| object.type_name().ends_with("::Namespace"));
    if depth == MAX_DEPTH || is_namespace && is_attribute {
        return Err(failure(format!("a value is nested more than {MAX_DEPTH} deep, or a namespace holds another")));
    }
    let (mut items, mut is_changed) = (Vec::new(), kind == ValueKind::Iterable);
    state.consume_fuel(1)?;
    for key in value.try_iter()? {
        state.consume_fuel(u64::from(items.len() % 8 == 7))?;
        let item = if kind == ValueKind::Map { value.get_item(&key)? } else { key.clone() };
        if kind == ValueKind::Map {
            settled(state, &key, is_attribute, depth + 1)?;
        }
        let copy = settled(state, &item, is_attribute, depth + 1)?;
        is_changed |= copy.is_some();
        items.push((key, copy.unwrap_or(item)));
    }
    Ok((is_changed && !is_namespace).then(|| match kind {
        ValueKind::Map => Value::from_pairs(items),
        _ => Vec::from_iter(items.into_iter().map(|(_, item)| item)).into(),
    }))
}

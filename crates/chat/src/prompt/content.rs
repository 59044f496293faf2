//! A message's content as a template gets it: null, a string, or a list of parts that each have a `text` or are a picture.

use serde_json::{Value as Json, json};

pub fn texts(content: &mut Json) -> impl Iterator<Item = &mut String> {
    let parts = if let Json::Array(parts) = content { &mut parts[..] } else { std::slice::from_mut(content) };
    parts.iter_mut().filter_map(|part| match if part.is_object() { part.get_mut("text")? } else { part } {
        Json::String(text) => Some(text),
        _ => None,
    })
}

pub fn is_picture(part: &Json) -> bool {
    part["type"] == "image"
}

/// Makes a list of parts into one string, with `placeholder` for each picture.
pub fn write_pictures(content: &mut Json, placeholder: &str) {
    if let Json::Array(parts) = content {
        let text_of = |part| if is_picture(part) { Some(placeholder) } else { Json::as_str(&part["text"]) };
        *content = String::from_iter(parts.iter().filter_map(text_of)).into();
    }
}

pub fn pictures(content: &mut Json) -> impl Iterator<Item = &mut Json> {
    content.as_array_mut().into_iter().flatten().filter(|part| is_picture(part))
}

pub fn is_empty(content: &Json) -> bool {
    content.is_null() || *content == "" || content.as_array().is_some_and(Vec::is_empty)
}

pub fn into_parts(content: Json) -> Vec<Json> {
    match content {
        Json::Array(parts) => parts,
        text => vec![json!({ "type": "text", "text": text.as_str().unwrap_or_default() })],
    }
}

/// One content after the other, with `gap` between them if both have any text.
pub fn join(mut first: Json, gap: &str, mut second: Json) -> Json {
    if is_empty(&first) || is_empty(&second) {
        return if is_empty(&second) && !first.is_null() { first } else { second };
    }
    if [&first, &second].into_iter().filter_map(Json::as_array).flatten().any(is_picture) {
        return [into_parts(first), into_parts(gap.into()), into_parts(second)].concat().into();
    }
    // A string is merged into the part beside it, since some templates take only one.
    if let Some(text) = first.as_str() {
        texts(&mut second).take(1).for_each(|start| start.insert_str(0, &[text, gap].concat()));
        return second;
    }
    texts(&mut first).last().into_iter().for_each(|end| *end += &[gap, second.as_str().unwrap_or_default()].concat());
    if second.is_string() { first } else { [into_parts(first), into_parts(second)].concat().into() }
}

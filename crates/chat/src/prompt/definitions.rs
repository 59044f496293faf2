//! Writes out the `$ref`s in tools' schemas. Some templates print a summary of each parameter, and no definitions.

use serde_json::{Value as Json, json};

const KEYWORDS: [&str; 2] = ["$defs", "definitions"];
/// Definitions can multiply each other. Past this many bytes for one tool, or this depth, a reference stays.
const MAX_BYTES: usize = 32 * 1024;
const MAX_DEPTH: usize = 8;

/// Whether a tool has definitions, and the prompt at most refers to them.
pub fn are_lost(tools: &[Json], prompt: &str) -> bool {
    KEYWORDS.into_iter().any(|keyword| {
        tools.iter().any(|tool| tool["function"]["parameters"][keyword].is_object())
            && prompt.match_indices(keyword).all(|(at, _)| prompt[..at].ends_with("#/"))
    })
}

pub fn inline(tools: &mut Json) {
    for schema in tools.as_array_mut().into_iter().flatten().filter_map(|it| it.pointer_mut("/function/parameters")) {
        Inliner { root: &schema.clone(), open: Vec::new(), bytes: 0 }.visit(schema);
    }
}

struct Inliner<'a> {
    root: &'a Json,
    /// The references that are being written out. A recursive one is followed once.
    open: Vec<String>,
    bytes: usize,
}

impl Inliner<'_> {
    fn visit(&mut self, schema: &mut Json) {
        // pydantic writes an optional model as a choice. These templates know `nullable`, as `transformers` writes it.
        if let Some([only, null]) = schema["anyOf"].as_array().map(Vec::as_slice)
            && *null == json!({ "type": "null" })
        {
            let only = only.clone();
            replace_keyword(schema, "anyOf", &only);
            schema["nullable"] = true.into();
        }
        let depth = self.open.len();
        if let Some(reference) = schema["$ref"].as_str().map(String::from)
            && let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer))
            && !self.open.contains(&reference)
            && depth < MAX_DEPTH
            && self.bytes < MAX_BYTES
        {
            self.bytes += target.to_string().len();
            replace_keyword(schema, "$ref", target);
            self.open.push(reference);
        }
        let properties = schema.get_mut("properties").and_then(Json::as_object_mut);
        properties.into_iter().flat_map(|all| all.values_mut()).for_each(|property| self.visit(property));
        schema.get_mut("items").into_iter().for_each(|items| self.visit(items));
        self.open.truncate(depth);
    }
}

/// Puts the keywords of `other` in the place of one. The schema's own, such as its description, come first.
fn replace_keyword(schema: &mut Json, keyword: &str, other: &Json) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove(keyword);
    for (keyword, value) in other.as_object().into_iter().flatten() {
        schema.entry(keyword).or_insert_with(|| value.clone());
    }
}

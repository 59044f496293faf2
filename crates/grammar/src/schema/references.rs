//! Finds the target of a `$ref` within its own schema: by a JSON pointer, an `$anchor` or an `$id`.

use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use std::rc::Rc;

/// These hold values, in which an `$id` is only data.
const DATA: [&str; 5] = ["const", "enum", "default", "example", "examples"];
/// These hold schemas under any names, also those of keywords.
const MAPS: [&str; 6] = ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
/// An `$id` is relative to the one around it, so a long one would be copied for each that it holds.
const MAX_URI_BYTES: usize = 2048;

pub struct References<'a> {
    root: &'a Json,
    /// Each schema that has an `$id` or an anchor, by its URI.
    named: FxHashMap<String, &'a Json>,
    /// The URI that each schema's `$ref` is relative to.
    bases: FxHashMap<*const Json, Rc<str>>,
    /// Up to draft 7, an `$id` beside a `$ref` does not count.
    is_old_draft: bool,
    id_keyword: &'static str,
}

impl<'a> References<'a> {
    pub fn new(root: &'a Json) -> Self {
        let draft = root["$schema"].as_str().unwrap_or_default();
        let mut references = Self {
            root,
            named: FxHashMap::from_iter([(String::new(), root)]),
            bases: FxHashMap::default(),
            is_old_draft: draft.contains("draft-0"),
            id_keyword: if draft.contains("draft-04") { "id" } else { "$id" },
        };
        references.index(root, "".into());
        references
    }

    fn index(&mut self, json: &'a Json, mut base: Rc<str>) {
        let has_reference = json["$ref"].is_string();
        if let Some(id) = json[self.id_keyword].as_str().filter(|_| !(has_reference && self.is_old_draft)) {
            let uri = resolve(&base, id.trim_end_matches('#'));
            base = uri.split('#').next().filter(|uri| uri.len() <= MAX_URI_BYTES).map_or(base, Rc::from);
            self.named.entry(uri).or_insert(json);
        }
        for anchor in ["$anchor", "$dynamicAnchor"].iter().filter_map(|keyword| json[keyword].as_str()) {
            self.named.entry(format!("{base}#{anchor}")).or_insert(json);
        }
        if has_reference {
            self.bases.insert(json, base.clone());
        }
        json.as_array().into_iter().flatten().for_each(|item| self.index(item, base.clone()));
        for (keyword, value) in json.as_object().into_iter().flatten() {
            match value.as_object().filter(|_| MAPS.contains(&keyword.as_str())) {
                Some(schemas) => schemas.values().for_each(|schema| self.index(schema, base.clone())),
                None if DATA.contains(&keyword.as_str()) => {}
                None => self.index(value, base.clone()),
            }
        }
    }

    /// The target of the `$ref` that stands in `schema`.
    pub fn target(&self, schema: &Json, reference: &str) -> Option<&'a Json> {
        let uri = resolve(self.bases.get(&(schema as *const Json)).map_or("", |base| base), reference);
        let (resource, pointer) = uri.split_once('#').unwrap_or((&uri, ""));
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return self.named.get(&uri).copied();
        }
        // Generators also write pointers that start at the root where another `$id` is nearer.
        let starts =
            self.named.get(resource).copied().into_iter().chain(reference.starts_with('#').then_some(self.root));
        let decoded = percent_decode_str(pointer).decode_utf8_lossy();
        starts.into_iter().find_map(|start| start.pointer(pointer).or_else(|| start.pointer(&decoded)))
    }
}

/// Resolves a URI against a base without a fragment, as in section 5.2 of RFC 3986.
fn resolve(base: &str, reference: &str) -> String {
    let has_scheme = reference.find([':', '/', '#', '?']).is_some_and(|at| reference[at..].starts_with(':'));
    let host = base.find("//").map_or(0, |at| at + 2);
    let (origin, path) =
        base.split_at(if host == 0 { 0 } else { base[host..].find('/').map_or(base.len(), |at| host + at) });
    let (relative, fragment) = reference.split_at(reference.find('#').unwrap_or(reference.len()));
    let joined = match relative {
        _ if has_scheme => return reference.into(),
        "" => return [base, fragment].concat(),
        _ if relative.starts_with('/') => relative.into(),
        _ => [path.rfind('/').map_or(if host == 0 { "" } else { "/" }, |at| &path[..=at]), relative].concat(),
    };
    let mut segments = Vec::new();
    for segment in joined.split('/').filter(|&segment| segment != ".") {
        if segment != ".." {
            segments.push(segment);
        } else if segments.len() > 1 {
            segments.pop();
        }
    }
    [origin, &segments.join("/"), fragment].concat()
}

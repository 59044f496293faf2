//! The grammar of a tool's arguments in the notations that are not JSON. Wherever a value is written as in JSON,
//! llguidance's own translation of its schema takes over.

use super::dialect::{Notation, XML_END, XML_VALUE_END};
use super::options::Tool;
use super::strings::text_of;
use crate::error::{Error, Result, ensure, error};
use crate::text::grammar::{Lark, Spacing, Types, literal};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json, json};

/// Schemas within one another, references followed.
const MAX_DEPTH: usize = 32;

/// The texts after the call's `after_name`.
pub fn arguments(lark: &mut Lark, notation: Notation, tool: &Tool) -> Result<String> {
    let schema = &tool.parameters;
    if notation == Notation::Json {
        return schema.add_to(lark, &schema.root, Spacing::OneLine);
    }
    let mut writer = Writer { lark, notation, tool, references: FxHashMap::default(), depth: 0, others: Types::NONE };
    let members = writer.members(root(tool))?;
    let end = match notation {
        Notation::Xml => XML_END,
        Notation::Python => ")",
        _ => "}",
    };
    Ok(format!("{members} {}", literal(end)))
}

/// Generators like to put the whole schema behind a reference.
pub fn root(tool: &Tool) -> &Json {
    let root = &tool.parameters.root;
    tool.parameters
        .referent(root)
        .filter(|_| keywords(root).all(|key| key == "type" || key == "$ref"))
        .map_or(root, |(_, target)| target)
}

fn keywords(schema: &Json) -> impl Iterator<Item = &str> {
    schema.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

pub(super) struct Writer<'a> {
    pub lark: &'a mut Lark,
    pub notation: Notation,
    pub tool: &'a Tool,
    /// The rule for each definition, or with `None` for any value, by what `others` was.
    references: FxHashMap<(Option<usize>, Types), String>,
    depth: usize,
    /// In XML, what the parameter may be besides a string. A string must not look like any of that.
    pub others: Types,
}

impl Writer<'_> {
    pub fn value(&mut self, schema: &Json) -> Result<String> {
        let name = &self.tool.name;
        ensure!(
            self.depth < MAX_DEPTH,
            InvalidArgument,
            "the schema of the tool \"{name}\" is nested more than {MAX_DEPTH} deep"
        );
        self.depth += 1;
        let body = self.alternatives(schema)?;
        self.depth -= 1;
        self.lark.rule(&body)
    }

    fn alternatives(&mut self, schema: &Json) -> Result<String> {
        let types = self.tool.parameters.types(schema);
        let is_only = |keyword: &str| keywords(schema).eq([keyword]);
        let options = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        if !types.has_any(self.unlike_json()) {
            self.json(schema)
        } else if keywords(schema).next().is_none() {
            self.shared(None, &json!({ "type": ["null", "boolean", "number", "string", "array", "object"] }))
        } else if let Some((index, target)) = self.tool.parameters.referent(schema).filter(|_| is_only("$ref")) {
            self.shared(Some(index), target)
        } else if let Some(options) = options.filter(|_| is_only("anyOf") || is_only("oneOf")) {
            // A oneOf has been shown to have options that exclude each other.
            let options = options.iter().filter(|&option| *option != false).map(|option| self.option(option));
            let options = options.collect::<Result<_>>()?;
            self.any_of(options)
        } else if let Some(values) =
            schema["enum"].as_array().filter(|_| keywords(schema).all(|key| key == "type" || key == "enum"))
        {
            let fits = |value: &&Json| types.has_any(Types::of(value)) && (!value.is_f64() || allows_fractions(schema));
            let options = values.iter().filter(fits).map(|value| self.constant(value)).collect::<Result<_>>()?;
            self.any_of(options)
        } else if let Some(keyword) = intersecting(schema) {
            // Python's own words are only a courtesy to the model.
            let is_json_enough =
                self.notation == Notation::Python || self.notation == Notation::Xml && !types.has_any(Types::STRING);
            if is_json_enough {
                self.json(schema)
            } else {
                Err(self.unsupported(&format!("\"{keyword}\" beside other keywords")))
            }
        } else {
            self.by_type(schema, types)
        }
    }

    /// llguidance resolves a reference in a oneOf only if it has a type beside it, which is of no use here.
    fn option(&mut self, option: &Json) -> Result<String> {
        match option["type"].as_array().filter(|names| names.len() == 6 && keywords(option).eq(["type", "$ref"])) {
            Some(_) => self.value(&json!({ "$ref": option["$ref"] })),
            None => self.value(option),
        }
    }

    /// The types that are not written as in JSON.
    fn unlike_json(&self) -> Types {
        match self.notation {
            Notation::Json => Types::NONE,
            Notation::Python => Types::NULL | Types::BOOLEAN,
            Notation::Xml => Types::NULL | Types::BOOLEAN | Types::STRING,
            Notation::Gemma => Types::NULL | Types::BOOLEAN | Types::STRING | Types::ARRAY | Types::OBJECT,
        }
    }

    fn shared(&mut self, definition: Option<usize>, schema: &Json) -> Result<String> {
        if let Some(name) = self.references.get(&(definition, self.others)) {
            return Ok(name.clone());
        }
        let name = self.lark.new_name();
        self.references.insert((definition, self.others), name.clone());
        let body = self.value(schema)?;
        self.lark.define(&name, &body).map(|()| name)
    }

    fn by_type(&mut self, schema: &Json, types: Types) -> Result<String> {
        let mut options = Vec::new();
        for value in [Json::Null, true.into(), false.into()].iter().filter(|value| types.has_any(Types::of(value))) {
            options.push(self.constant(value)?);
        }
        let number = if allows_fractions(schema) { "number" } else { "integer" };
        for (kind, name) in
            [(Types::NUMBER, number), (Types::STRING, "string"), (Types::ARRAY, "array"), (Types::OBJECT, "object")]
        {
            let mut narrowed = schema.clone();
            narrowed["type"] = name.into();
            options.push(match kind {
                _ if !types.has_any(kind) => continue,
                _ if !self.unlike_json().has_any(kind) => self.json(&narrowed)?,
                Types::STRING => self.string(&text_of(schema))?,
                Types::ARRAY => format!("\"[\" {} \"]\"", self.items(schema)?),
                _ => format!("\"{{\" {} \"}}\"", self.members(schema)?),
            });
        }
        self.any_of(options)
    }

    fn constant(&mut self, value: &Json) -> Result<String> {
        let of = |value: &Json| json!({ "enum": [value] });
        let python = match value {
            Json::Null => "None",
            Json::Bool(true) => "True",
            Json::Bool(false) => "False",
            _ if !self.unlike_json().has_any(Types::of(value)) => return self.json(&of(value)),
            Json::String(text) => return self.string(&literal(text)),
            Json::Array(items) => {
                let tuple = json!({ "type": ["array"], "prefixItems": Vec::from_iter(items.iter().map(of)), "minItems": items.len(), "items": false });
                return self.value(&tuple);
            }
            _ => {
                let fields = value.as_object().into_iter().flatten();
                let properties = Map::from_iter(fields.map(|(key, value)| (key.clone(), of(value))));
                let required = Vec::from_iter(keywords(value));
                return self.value(&json!({ "type": ["object"], "properties": properties, "required": required, "additionalProperties": false }));
            }
        };
        // Gemma's template writes Python's None, but JSON's booleans.
        Ok(self.closed(format!("(\"{value}\" | \"{python}\")")))
    }

    fn json(&mut self, schema: &Json) -> Result<String> {
        self.tool.parameters.add_to(self.lark, schema, Spacing::OneLine).map(|symbol| self.closed(symbol))
    }

    pub fn closed(&self, value: String) -> String {
        if self.notation == Notation::Xml {
            format!("{value} {}", literal(&format!("{XML_VALUE_END}\n")))
        } else {
            value
        }
    }

    pub fn any_of(&mut self, options: Vec<String>) -> Result<String> {
        if options.is_empty() {
            Err(self.unsupported("a part that no value fits"))
        } else {
            self.lark.rule(&options.join(" | "))
        }
    }

    pub fn unsupported(&self, what: &str) -> Error {
        error!(
            Unsupported,
            "the schema of the tool \"{}\" has {what}, which this template's tool format cannot enforce",
            self.tool.name
        )
    }
}

fn allows_fractions(schema: &Json) -> bool {
    schema["type"].as_array().is_none_or(|names| names.contains(&"number".into()))
}

/// A keyword that must be merged with its siblings.
pub fn intersecting(schema: &Json) -> Option<&str> {
    let only_patterns = schema["allOf"].as_array().into_iter().flatten().all(|member| keywords(member).eq(["pattern"]));
    keywords(schema).find(|&key| ["anyOf", "oneOf", "$ref", "enum"].contains(&key) || key == "allOf" && !only_patterns)
}

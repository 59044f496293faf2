//! Walks a schema, checks each subschema, and lists them with the root first.

use super::formats;
use super::keywords::constraints;
use super::references::References;
use super::shapes::Strings;
use super::subschema::{self, ANYTHING, Count, LeftOut, Location, NOTHING, Subschema, SubschemaId, check_count};
use crate::limits::next_step;
use crate::regex::{ClassCounts, Pattern};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use std::collections::VecDeque;
use std::rc::Rc;
use weft_core::error::{Result, bail, ensure};

const MAX_DEPTH: usize = 32;
const MAX_MEMBERS: usize = 1000;
const MAX_OPTIONS: usize = 256;
const MAX_PATTERN_PROPERTIES: usize = 16;

pub async fn read(json: &Json, what: &str) -> Result<(Vec<Subschema>, Vec<LeftOut>)> {
    let mut reader = SchemaReader {
        references: References::new(json),
        subschemas: Vec::new(),
        left_out: Vec::new(),
        ids: FxHashMap::default(),
        unread: VecDeque::new(),
        members: 0,
        classes: ClassCounts::default(),
        formats: FxHashMap::default(),
    };
    reader.schema(json, Location { what, path: "#".into(), depth: 0 });
    reader.subschemas.extend([Subschema::default(), Subschema::of_types(&[])]);
    while let Some((id, json, location)) = reader.unread.pop_front() {
        next_step(subschema::heap_bytes(&reader.subschemas)).await?;
        reader.subschemas[id] = reader.subschema(json, location)?;
        check_count(&reader.subschemas, what)?;
    }
    ensure!(!is_circular(&reader.subschemas), InvalidArgument, "{what} has a $ref that only leads back to itself");
    Ok((reader.subschemas, reader.left_out))
}

struct SchemaReader<'a> {
    references: References<'a>,
    subschemas: Vec<Subschema>,
    left_out: Vec<LeftOut>,
    /// The id of each subschema by its address, which is the same for all references to it.
    ids: FxHashMap<*const Json, SubschemaId>,
    unread: VecDeque<(SubschemaId, &'a Json, Location<'a>)>,
    /// How many properties and items of constants the schema has named so far.
    members: usize,
    classes: ClassCounts,
    /// The patterns of each `format` that has been met.
    formats: FxHashMap<&'a str, Vec<Rc<Pattern>>>,
}

impl<'a> SchemaReader<'a> {
    fn add(&mut self, subschema: Subschema) -> SubschemaId {
        subschema::add(&mut self.subschemas, subschema)
    }

    /// Gives a subschema its id. It is read later, so that no chain of references can exhaust the stack.
    fn schema(&mut self, json: &'a Json, location: Location<'a>) -> SubschemaId {
        *self.ids.entry(json).or_insert_with(|| {
            self.unread.push_back((self.subschemas.len(), json, location));
            subschema::add(&mut self.subschemas, Subschema::default())
        })
    }

    fn subschema(&mut self, json: &'a Json, mut location: Location<'a>) -> Result<Subschema> {
        location.depth += 1;
        let mut subschema = Subschema { path: location.path.clone(), ..Subschema::default() };
        let given = match (json, check_depth(location.what, location.depth)) {
            (Json::Bool(true), Ok(())) => return Ok(subschema),
            (Json::Bool(false), Ok(())) => return Ok(Subschema::of_types(&[])),
            (Json::Object(given), Ok(())) => given,
            (_, depth) => {
                let error = depth.err().unwrap_or_else(|| location.must_be("an object or a boolean"));
                self.left_out.push(LeftOut { path: location.path, error });
                return Ok(Subschema { is_loosened: true, ..subschema });
            }
        };
        let mut failed = Vec::new();
        for (keyword, value) in constraints(given) {
            if let Err(error) = self.keyword(&mut subschema, json, keyword, value, &location) {
                self.left_out.push(LeftOut { path: location.at(keyword).path, error: error.unless_out_of_memory()? });
                failed.push(keyword);
            }
        }
        subschema.is_loosened = !failed.is_empty();
        // These hold for what other keywords leave over, which must not now be all.
        if failed.iter().any(|keyword| ["properties", "patternProperties"].contains(keyword)) {
            subschema.additional_properties = None;
        }
        if failed.iter().any(|keyword| ["prefixItems", "items"].contains(keyword)) {
            subschema.items = None;
        }
        if json["nullable"] != true {
            return Ok(subschema);
        }
        // OpenAPI's generators mean that null is allowed, whatever else the schema says.
        Ok(Subschema::any_of(vec![self.add(subschema), self.add(Subschema::of_types(&["null"]))]))
    }

    fn keyword(
        &mut self,
        subschema: &mut Subschema,
        schema: &'a Json,
        keyword: &str,
        value: &'a Json,
        parent: &Location<'a>,
    ) -> Result<()> {
        let (location, what) = (parent.at(keyword), parent.what);
        let applied = match keyword {
            "allOf" => Subschema::all_of(self.list(value, 1, location)?),
            "anyOf" | "oneOf" => {
                Subschema { is_one_of: keyword == "oneOf", ..Subschema::any_of(self.list(value, 1, location)?) }
            }
            "not" => Subschema::not(self.schema(value, location)),
            "if" => {
                let condition = self.schema(value, location);
                let [then, otherwise] =
                    ["then", "else"].map(|branch| schema.get(branch).map(|json| self.schema(json, parent.at(branch))));
                self.conditional(condition, then, otherwise)
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => self.dependencies(value, &location)?,
            "const" => self.constants(std::slice::from_ref(value), what, location.depth)?,
            "enum" => self.constants(
                value.as_array().ok_or_else(|| location.must_be("a list of values"))?,
                what,
                location.depth,
            )?,
            "$ref" => {
                let reference = value.as_str().ok_or_else(|| location.must_be("a string"))?;
                let Some(target) = self.references.target(schema, reference) else {
                    ensure!(
                        reference.starts_with('#'),
                        Unsupported,
                        "{parent} refers to \"{reference}\", which is another document"
                    );
                    bail!(InvalidArgument, "{parent} refers to \"{reference}\", which it does not have")
                };
                subschema.all_of.push(self.schema(target, Location { what, path: reference.into(), depth: 0 }));
                return Ok(());
            }
            _ => {
                subschema.has_constraints = true;
                return self.constraint(subschema, schema, keyword, value, parent);
            }
        };
        subschema.all_of.push(self.add(Subschema { path: parent.path.clone(), ..applied }));
        Ok(())
    }

    /// A keyword that says something of the value itself, or of its members.
    fn constraint(
        &mut self,
        subschema: &mut Subschema,
        schema: &'a Json,
        keyword: &str,
        value: &'a Json,
        parent: &Location<'a>,
    ) -> Result<()> {
        let location = parent.at(keyword);
        let is_tuple = schema["items"].is_array();
        match keyword {
            "prefixItems" if is_tuple => bail!(Unsupported, "{parent} says \"prefixItems\" in two ways at once"),
            "items" if is_tuple => subschema.prefix_items = self.list(value, 0, location)?,
            "prefixItems" => subschema.prefix_items = self.list(value, 0, location)?,
            "items" | "additionalItems" => subschema.items = Some(self.schema(value, location)),
            "unevaluatedItems" => subschema.unevaluated_items = Some(self.schema(value, location)),
            "additionalProperties" => subschema.additional_properties = Some(self.schema(value, location)),
            "unevaluatedProperties" => subschema.unevaluated_properties = Some(self.schema(value, location)),
            "propertyNames" => {
                let all_of = vec![self.schema(value, location)];
                subschema.property_names = Some(self.add(Subschema { all_of, ..Subschema::of_types(&["string"]) }));
            }
            "properties" => subschema.properties = self.properties(value, &location)?,
            "patternProperties" => {
                for (source, id) in self.properties(value, &location)? {
                    if subschema.pattern_properties.len() == MAX_PATTERN_PROPERTIES {
                        return Err(location.must_be(&format!("{MAX_PATTERN_PROPERTIES} patterns or fewer")));
                    }
                    subschema.pattern_properties.push((self.pattern(&source, &location.at(&source))?, id));
                }
            }
            "pattern" => subschema
                .patterns
                .push(self.pattern(value.as_str().ok_or_else(|| location.must_be("a string"))?, &location)?),
            "format" | "contentEncoding" => {
                let name = value.as_str().ok_or_else(|| location.must_be("a string"))?;
                // Of the encodings, the others are only labels.
                if keyword == "format" || name.starts_with("base64") {
                    self.format(subschema, schema, name, &location)?;
                }
            }
            "required" => {
                let names = names(value, &location)?;
                self.count_members(
                    location.what,
                    names.iter().filter(|&name| schema["properties"].get(name).is_none()).count(),
                )?;
                subschema.required = names;
            }
            _ => subschema.read(schema, keyword, value, parent)?,
        }
        Ok(())
    }

    fn list(&mut self, json: &'a Json, least: usize, location: Location<'a>) -> Result<Vec<SubschemaId>> {
        let items = json.as_array().filter(|items| (least..=MAX_OPTIONS).contains(&items.len()));
        let items = items.ok_or_else(|| location.must_be(&format!("a list of {least} to {MAX_OPTIONS} schemas")))?;
        Ok((0..).zip(items).map(|(index, item)| self.schema(item, location.at(index))).collect())
    }

    /// Either the condition and `then` fit, or the condition does not and `else` does.
    fn conditional(
        &mut self,
        condition: SubschemaId,
        then: Option<SubschemaId>,
        otherwise: Option<SubschemaId>,
    ) -> Subschema {
        // Without a `then`, it does no harm if a value that fits `else` fits the condition too.
        let fails = if then.is_some() { self.add(Subschema::not(condition)) } else { ANYTHING };
        let branches = [[condition, then.unwrap_or(ANYTHING)], [fails, otherwise.unwrap_or(ANYTHING)]];
        Subschema::any_of(branches.map(|parts| self.add(Subschema::all_of(parts.into()))).into())
    }

    /// Each property is either absent, or there with what depends on it.
    fn dependencies(&mut self, json: &'a Json, location: &Location<'a>) -> Result<Subschema> {
        let mut all_of = Vec::new();
        for (name, dependent) in json.as_object().ok_or_else(|| location.must_be("an object"))? {
            let mut present = Subschema { required: vec![name.clone()], ..Subschema::of_types(&["object"]) };
            match dependent {
                Json::Array(_) => present.required.extend(names(dependent, &location.at(name))?),
                _ => present.all_of.push(self.schema(dependent, location.at(name))),
            }
            self.count_members(location.what, present.required.len())?;
            let absent =
                Subschema { has_constraints: true, properties: vec![(name.clone(), NOTHING)], ..Subschema::default() };
            let either = Subschema::any_of(vec![self.add(absent), self.add(present)]);
            all_of.push(self.add(either));
        }
        Ok(Subschema::all_of(all_of))
    }

    fn properties(&mut self, json: &'a Json, location: &Location<'a>) -> Result<Vec<(String, SubschemaId)>> {
        let given = json.as_object().ok_or_else(|| location.must_be("an object"))?;
        self.count_members(location.what, given.len())?;
        Ok(given.iter().map(|(name, property)| (name.clone(), self.schema(property, location.at(name)))).collect())
    }

    fn pattern(&mut self, source: &str, location: &Location<'_>) -> Result<Rc<Pattern>> {
        Pattern::search(source, &location.to_string(), &mut self.classes).map(Rc::new)
    }

    fn format(
        &mut self,
        subschema: &mut Subschema,
        schema: &Json,
        name: &'a str,
        location: &Location<'_>,
    ) -> Result<()> {
        if let Some((min, max)) = formats::integers(name) {
            subschema.numbers.narrow(min, max);
            subschema.numbers.is_integer = true;
            return Ok(());
        }
        // zod names its own formats, such as "ulid", and defines each by the patterns beside it.
        let is_defined =
            schema["allOf"].as_array().into_iter().flatten().chain([schema]).any(|part| part["pattern"].is_string());
        // Only such a pattern says whether base64 has its padding.
        if is_defined && name.starts_with("base64") {
            return Ok(());
        }
        if !self.formats.contains_key(name) {
            let Some(sources) = formats::regexes(name) else {
                // Such a format only labels a number, or values that are listed anyway.
                let is_label = ["number", "integer"].iter().any(|&kind| schema["type"] == kind)
                    || schema["enum"].is_array()
                    || name.is_empty();
                ensure!(
                    is_defined || is_label,
                    Unsupported,
                    "{location} is \"{name}\", which has no known syntax and no pattern beside it"
                );
                return Ok(());
            };
            let patterns = sources.iter().map(|source| Pattern::parse(source, &location.to_string()).map(Rc::new));
            self.formats.insert(name, patterns.collect::<Result<_>>()?);
        }
        // zod also calls a time without a zone "time", and only its pattern says so.
        if let Some(source) = schema["pattern"].as_str().filter(|_| name.ends_with("time"))
            && let Ok(own) = self.pattern(source, location)
            && !(Strings { patterns: [&self.formats[name][..], &[own]].concat(), ..Strings::default() })
                .have_any_but(&[])?
                .0
        {
            return Ok(());
        }
        subschema.format.extend(self.formats[name].iter().cloned());
        Ok(())
    }

    /// A subschema for any one of these values. An array or an object becomes a schema that only it fits.
    fn constants(&mut self, values: &[Json], what: &str, depth: usize) -> Result<Subschema> {
        check_depth(what, depth)?;
        let (mut scalars, mut any_of) = (Vec::new(), Vec::new());
        for value in values {
            let mut member = |value| {
                self.count_members(what, 1)?;
                self.constants(std::slice::from_ref(value), what, depth + 1).map(|constant| self.add(constant))
            };
            let subschema = match value {
                Json::Array(items) => Subschema {
                    prefix_items: items.iter().map(member).collect::<Result<_>>()?,
                    item_count: Count::exactly(items.len()),
                    ..Subschema::of_types(&["array"])
                },
                Json::Object(fields) => Subschema {
                    properties: fields.iter().map(|(k, v)| Ok((k.clone(), member(v)?))).collect::<Result<_>>()?,
                    required: fields.keys().cloned().collect(),
                    property_count: Count::exactly(fields.len()),
                    ..Subschema::of_types(&["object"])
                },
                _ => {
                    scalars.push(value.clone());
                    continue;
                }
            };
            any_of.push(self.add(subschema));
            ensure!(any_of.len() <= MAX_MEMBERS, InvalidArgument, "{what} has more than {MAX_MEMBERS} properties");
        }
        let scalars = Subschema { has_constraints: true, scalars: Some(scalars), ..Subschema::default() };
        if any_of.is_empty() {
            return Ok(scalars);
        }
        any_of.push(self.add(scalars));
        Ok(Subschema::any_of(any_of))
    }

    fn count_members(&mut self, what: &str, count: usize) -> Result<()> {
        self.members += count;
        ensure!(self.members <= MAX_MEMBERS, InvalidArgument, "{what} has more than {MAX_MEMBERS} properties");
        Ok(())
    }
}

fn names(json: &Json, location: &Location<'_>) -> Result<Vec<String>> {
    let names = json.as_array().and_then(|names| names.iter().map(|name| name.as_str().map(Into::into)).collect());
    names.ok_or_else(|| location.must_be("a list of strings"))
}

fn check_depth(what: &str, depth: usize) -> Result<()> {
    ensure!(depth <= MAX_DEPTH, InvalidArgument, "{what} is nested more than {MAX_DEPTH} deep");
    Ok(())
}

/// Whether a subschema applies itself to the same value. This is Kahn's algorithm: it takes away the subschemas that no
/// other applies, and only a cycle is left.
fn is_circular(subschemas: &[Subschema]) -> bool {
    let applied =
        |id: SubschemaId| subschemas[id].all_of.iter().chain(&subschemas[id].any_of).chain(&subschemas[id].not);
    let mut users = vec![0; subschemas.len()];
    (0..subschemas.len()).flat_map(applied).for_each(|&id| users[id] += 1);
    let mut unused = Vec::from_iter((0..subschemas.len()).filter(|&id| users[id] == 0));
    while let Some(id) = unused.pop() {
        for &other in applied(id) {
            users[other] -= 1;
            unused.extend((users[other] == 0).then_some(other));
        }
    }
    users.iter().any(|&count| count > 0)
}

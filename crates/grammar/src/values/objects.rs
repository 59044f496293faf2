//! The rules for objects, and for the arguments of a tool call.
//!
//! An optional property may come anywhere, since a model that had passed its place would otherwise lose it. One that is
//! not listed may come once all required ones have: from there on the object can be closed, and a model that was not
//! shown the schema is never left to invent keys until it hits on the right ones.

use super::any_order::Members;
use super::notation::{KeyOrder, Notation, XmlTags, XmlValues};
use super::scalars::Quoting;
use super::writer::ValueWriter;
use crate::regex::{Escaping, Regex, RegexArena, UNBOUNDED};
use crate::rules::{Symbol, UncountedKeys};
use crate::schema::Count;
use crate::schema::shapes::{Objects, Property, Shape, Strings, UnionId};
use weft_core::error::Result;

/// A key without quotes must be free of whatever could end it.
const NOT_IN_BARE_KEYS: &str = "\"<>=:,()[]{}";

fn fits_bare_key(c: char) -> bool {
    c >= ' ' && !NOT_IN_BARE_KEYS.contains(c)
}

impl ValueWriter<'_> {
    /// The arguments of a tool call, in a notation other than JSON.
    pub async fn arguments(&mut self) -> Result<Symbol> {
        let (schema, mut options) = (self.schema, Vec::new());
        for shape in schema.shapes_of(0) {
            if let Shape::Objects(objects) = shape {
                options.push(self.object(objects, true).await?);
            }
        }
        Ok(self.rules.any_of(&options))
    }

    pub async fn object(&mut self, objects: &Objects, is_arguments: bool) -> Result<Symbol> {
        let notation = if is_arguments || self.notation == Notation::Gemma { self.notation } else { Notation::Json };
        let [open, comma, close] = match notation {
            Notation::Xml(tags) => [self.rules.empty, self.rules.empty, self.rules.literal(tags.end)],
            _ => [
                self.punctuation(false, if is_arguments { "" } else { "{" }, true),
                self.punctuation(true, ",", true),
                self.punctuation(true, if notation == Notation::Python { ")" } else { "}" }, false),
            ],
        };
        let members = self.members(objects, notation).await?;
        let required = members.required.len() as u32;
        let others = objects.count.after(required);
        if members.unlisted.is_some() && others.max > 1 {
            let are_endless = objects.unlisted.iter().all(|(keys, _)| keys.are_all());
            self.rules.note_uncounted(if are_endless { UncountedKeys::Endless } else { UncountedKeys::Limited });
        }
        if !members.optional.is_empty() && others.max > 0 || self.order == KeyOrder::Any && required > 1 {
            let rest = members.in_any_order(self.rules, self.order, others, [comma, close]);
            return Ok(self.rules.sequence(&[open, rest]));
        }
        let max = if members.unlisted.is_some() { objects.count.max } else { required };
        let count = Count { min: objects.count.min.max(required), max };
        let list = self.list(&members.required, members.unlisted.unwrap_or(self.rules.empty), comma, count);
        Ok(self.rules.sequence(&[open, list, close]))
    }

    async fn members(&mut self, objects: &Objects, notation: Notation) -> Result<Members> {
        let mut listed = Vec::from_iter(objects.listed.iter().filter(|property| self.has_values(property.value)));
        // Gemma's template sorts the properties, so that is how its models write them.
        if notation == Notation::Gemma {
            listed.sort_by_cached_key(|property| property.name.to_lowercase());
        }
        let mut members = Members { required: Vec::new(), optional: Vec::new(), unlisted: None };
        for property in listed {
            let key = self.listed_key(&property.name, notation)?;
            if key == Regex::NO_MATCH {
                return Err(self.unsupported(&format!("a property named {}", serde_json::Value::from(&*property.name))));
            }
            let member = self.member(key, property.value, notation).await?;
            if property.is_required { &mut members.required } else { &mut members.optional }.push(member);
        }
        let mut unlisted = Vec::new();
        for (keys, value) in &objects.unlisted {
            if self.has_values(*value) {
                let key = self.unlisted_key(keys, &objects.listed, notation)?;
                unlisted.push(self.member(key, *value, notation).await?);
            }
        }
        members.unlisted = (!unlisted.is_empty()).then(|| self.rules.any_of(&unlisted));
        Ok(members)
    }

    async fn member(&mut self, key: Regex, value: UnionId, notation: Notation) -> Result<Symbol> {
        self.rules.next_step().await?;
        let [colon, value] = match notation {
            Notation::Json => [self.punctuation(true, ":", true), self.value(value)],
            Notation::Gemma => [self.punctuation(false, ":", true), self.value(value)],
            Notation::Python => [self.punctuation(false, "=", true), self.value(value)],
            Notation::Xml(tags) => [self.rules.empty, self.xml_value(value, tags).await?],
        };
        let key = self.rules.terminal(key);
        Ok(self.rules.sequence(&[key, colon, value]))
    }

    /// An argument's value in XML, with its closing tag.
    async fn xml_value(&mut self, union: UnionId, tags: &XmlTags) -> Result<Symbol> {
        let (schema, symbol) = (self.schema, self.rules.symbol());
        let (values, all_strings) = (XmlValues { schema, union }, Shape::Strings(Strings::default()));
        let is_any_text = values.include_all_strings();
        // The lexer cannot follow a string and an array at once, so the first character decides.
        let mut openers =
            Vec::from_iter(["[", "{"].into_iter().filter(|bracket| !is_any_text && values.may_open_with(bracket)));
        openers.extend(tags.cdata.map(|[open, _]| open));
        let arena = &mut self.rules.regexes;
        let parts = [arena.any_text_of(&openers), arena.any_text(Escaping::Raw)];
        let (opened, end, gap) = (arena.sequence(&parts), arena.text(tags.value_end), arena.text(tags.gap));
        let quotings = Vec::from_iter([["", tags.value_end]].into_iter().chain(tags.cdata).map(Quoting::raw));
        for &id in &schema.unions[union] {
            let parts = match if is_any_text { &all_strings } else { &schema.shapes[id] } {
                Shape::Arrays(_) | Shape::Objects(_) => [self.symbol(id), self.rules.terminal_of(&[end, gap])],
                shape => {
                    let (unquoted, bare) =
                        (self.unquoted(shape, false).await?, self.strings(shape, &quotings[..1]).await);
                    // Only CDATA can hold a constant with the closing tag.
                    let (bare, wrapped) = match tags.cdata {
                        Some(_) => (
                            bare.or_else(|error| error.unless_out_of_memory().map(|_| Regex::NO_MATCH))?,
                            self.strings(shape, &quotings[1..]).await?,
                        ),
                        None => (bare?, Regex::NO_MATCH),
                    };
                    let arena = &mut self.rules.regexes;
                    let options = [arena.sequence(&[unquoted, end]), arena.except(bare, opened), wrapped];
                    let value = arena.any_of(&options);
                    [self.rules.terminal_of(&[value, gap]), self.rules.empty]
                }
            };
            self.rules.define(symbol, &parts);
            if is_any_text {
                break;
            }
        }
        Ok(symbol)
    }

    /// The expression for a listed property's key, or `Regex::NO_MATCH` if the notation has no way to write it.
    fn listed_key(&mut self, name: &str, notation: Notation) -> Result<Regex> {
        let is_bare = !name.is_empty() && !name.starts_with(' ') && name.chars().all(fits_bare_key);
        let bare = if is_bare { self.rules.regexes.text(name) } else { Regex::NO_MATCH };
        self.key(notation, bare, &|arena, quoting| {
            Ok(if quoting.can_write(name) { arena.escaped_text(name, quoting.escaping) } else { Regex::NO_MATCH })
        })
    }

    fn unlisted_key(&mut self, keys: &Strings, listed: &[Property], notation: Notation) -> Result<Regex> {
        let among = |arena: &mut RegexArena, form: Regex| match keys.are_all() {
            true => Ok(form),
            false => keys.to_regex(arena, Escaping::Raw).map(|text| arena.all_of(&[text, form])),
        };
        let (arena, mut bare) = (&mut self.rules.regexes, Regex::NO_MATCH);
        if matches!(notation, Notation::Python | Notation::Gemma) {
            let ascii = (b'!'..=0x7F).filter(|&byte| fits_bare_key(byte.into())).map(|byte| (byte.into(), byte.into()));
            let first = Vec::from_iter(ascii.chain([(0x80, char::MAX.into())]));
            let later = arena.class(&[&[(0x20, 0x20)], &first[..]].concat(), Escaping::Raw);
            let parts = [arena.class(&first, Escaping::Raw), arena.repeat(later, 0, UNBOUNDED)];
            let any = arena.sequence(&parts);
            bare = among(arena, any)?;
        }
        let key = self.key(notation, bare, &|arena, quoting| match quoting.delimiter() {
            Some(end) => {
                let any = arena.text_without(&[end]);
                among(arena, any)
            }
            None => keys.to_regex(arena, quoting.escaping),
        })?;
        // With the quotes inside the difference, llguidance sees that most tokens are allowed without trying them.
        let names =
            listed.iter().map(|property| self.listed_key(&property.name, notation)).collect::<Result<Vec<_>>>()?;
        let names = self.rules.regexes.any_of(&names);
        Ok(self.rules.regexes.except(key, names))
    }

    /// A key in a notation, made from the names that can stand bare and those that can stand within a quoting.
    fn key(
        &mut self,
        notation: Notation,
        bare: Regex,
        within: &dyn Fn(&mut RegexArena, Quoting) -> Result<Regex>,
    ) -> Result<Regex> {
        let (mut options, quotings) = match notation {
            Notation::Json => (Vec::new(), self.quotings()),
            Notation::Python => (vec![bare], &[][..]),
            Notation::Gemma => (vec![bare], self.quotings()),
            Notation::Xml(tags) => (Vec::new(), &[Quoting::raw(tags.key)][..]),
        };
        for &quoting in quotings {
            let quoting = Quoting { escaping: quoting.escaping.for_subtracting(), ..quoting };
            let text = within(&mut self.rules.regexes, quoting)?;
            options.push(self.quoted(text, quoting, false));
        }
        Ok(self.rules.regexes.any_of(&options))
    }
}

//! The grammar of what lies between the brackets of arguments, objects and arrays.

use super::dialect::{Notation, XML_KEY};
use super::values::{Writer, intersecting};
use crate::error::Result;
use crate::text::grammar::literal;
use serde_json::Value as Json;

/// Names have no quotes in these notations, so they must be free of whatever could end them.
fn is_writable(name: &str) -> bool {
    let is_plain = |c: char| !c.is_control() && !"\"<>=:,()[]{}".contains(c);
    !name.is_empty() && name.trim() == name && name.chars().all(is_plain)
}

impl Writer<'_> {
    pub fn members(&mut self, schema: &Json) -> Result<String> {
        let counting =
            ["patternProperties", "minProperties", "maxProperties"].into_iter().find(|&key| schema.get(key).is_some());
        if let Some(keyword) = counting.or_else(|| intersecting(schema)) {
            return Err(self.unsupported(&format!("\"{keyword}\" on an object")));
        }
        let additional = schema.get("additionalProperties").unwrap_or(&Json::Bool(true));
        let required = Vec::from_iter(schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str));
        let mut properties = Vec::from_iter(
            schema["properties"].as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value)),
        );
        for &name in &required {
            if properties.iter().all(|&(listed, _)| listed != name) {
                properties.push((name, additional));
            }
        }
        // Gemma's template sorts them, so that is what its models write.
        if self.notation == Notation::Gemma {
            properties.sort_by_cached_key(|(name, _)| name.to_lowercase());
        }

        let mut members = Vec::new();
        for &(name, value) in properties.iter().filter(|&&(_, value)| *value != false) {
            if !is_writable(name) {
                return Err(self.unsupported(&format!("a property named {}", Json::from(name))));
            }
            members.push((self.member(&literal(name), value)?, required.contains(&name)));
        }
        let separator = match self.notation {
            Notation::Xml => "",
            Notation::Python => "/, ?/",
            _ => "\",\"",
        };
        if *additional != false {
            let unlisted = String::from_iter(properties.iter().map(|&(name, _)| format!(" & ~{}", literal(name))));
            let member = self.member(&format!("(/[\\p{{L}}_][\\p{{L}}0-9_-]{{0,63}}/{unlisted})"), additional)?;
            members.push((self.lark.rule(&format!("{member} ({separator} {member})*"))?, false));
        }
        self.in_order(&members, separator)
    }

    fn member(&mut self, name: &str, schema: &Json) -> Result<String> {
        let [before, after] = match self.notation {
            Notation::Xml => XML_KEY,
            Notation::Python => ["", "="],
            _ => ["", ":"],
        };
        if self.notation == Notation::Xml {
            self.others = self.tool.parameters.types(schema);
        }
        let (key, value) =
            (self.lark.terminal(&format!("{} {name} {}", literal(before), literal(after)))?, self.value(schema)?);
        self.lark.rule(&format!("{key} {value}"))
    }

    /// Each member comes with whether it is required. There is an option for each that can be the first.
    fn in_order(&mut self, members: &[(String, bool)], separator: &str) -> Result<String> {
        let later = members.iter().map(|(member, is_required)| {
            self.lark.rule(&format!("({separator} {member}){}", if *is_required { "" } else { "?" }))
        });
        let later = later.collect::<Result<Vec<_>>>()?;
        let first_required = members.iter().position(|&(_, is_required)| is_required);
        let firsts = members.iter().enumerate().take(first_required.map_or(usize::MAX, |index| index + 1));
        let mut options =
            Vec::from_iter(firsts.map(|(index, (member, _))| format!("{member} {}", later[index + 1..].join(" "))));
        options.extend(first_required.is_none().then(|| literal("")));
        self.lark.rule(&options.join(" | "))
    }

    pub fn items(&mut self, schema: &Json) -> Result<String> {
        let count = |keyword: &str| schema[keyword].as_u64().map(|count| count as usize);
        let (least, most) = (count("minItems").unwrap_or(0), count("maxItems").unwrap_or(usize::MAX));
        let prefix = schema["prefixItems"].as_array().map_or(&[][..], Vec::as_slice);
        let fixed = prefix.iter().take(most).take_while(|&item| *item != false).map(|item| self.value(item));
        let mut fixed = fixed.collect::<Result<Vec<_>>>()?;
        let mut options =
            Vec::from_iter((least..=fixed.len()).map(|len| format!("\"\" {}", fixed[..len].join(" \",\" "))));

        let item = schema.get("items").unwrap_or(&Json::Bool(true));
        if *item != false && fixed.len() == prefix.len() && most > fixed.len() && least <= most {
            let item = self.value(item)?;
            fixed.push(item.clone());
            let more = count("maxItems").map_or(String::new(), |most| (most - fixed.len()).to_string());
            let rest = format!("(\",\" {item}){{{},{more}}}", least.saturating_sub(fixed.len()));
            // Lark has no range that ends at 0.
            options.push(format!("{} {}", fixed.join(" \",\" "), if most > fixed.len() { &rest } else { "" }));
        }
        self.any_of(options)
    }
}

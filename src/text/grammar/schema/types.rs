//! Which types of value a schema may allow.

use super::Schema;
use serde_json::Value as Json;
use std::ops::{BitAnd, BitOr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const NUMBER: Self = Self(4);
    pub const STRING: Self = Self(8);
    pub const ARRAY: Self = Self(16);
    pub const OBJECT: Self = Self(32);
    pub const ANY: Self = Self(63);

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "number" | "integer" => Self::NUMBER,
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            "object" => Self::OBJECT,
            _ => return None,
        })
    }

    pub fn of(value: &Json) -> Self {
        match value {
            Json::Null => Self::NULL,
            Json::Bool(_) => Self::BOOLEAN,
            Json::Number(_) => Self::NUMBER,
            Json::String(_) => Self::STRING,
            Json::Array(_) => Self::ARRAY,
            Json::Object(_) => Self::OBJECT,
        }
    }

    pub fn has_any(self, others: Self) -> bool {
        self & others != Self::NONE
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Schema {
    /// May name more types than it takes, but never fewer.
    pub fn types(&self, part: &Json) -> Types {
        self.types_with(part, &mut vec![None; self.definitions.len()])
    }

    fn types_with(&self, part: &Json, known: &mut [Option<Types>]) -> Types {
        let list = |key: &str| part[key].as_array().map(|items| items.iter());
        let mut limits = vec![if *part == false { Types::NONE } else { Types::ANY }];
        limits.extend(
            list("type").and_then(|names| names.filter_map(|name| Types::named(name.as_str()?)).reduce(BitOr::bitor)),
        );
        limits.extend(list("enum").and_then(|values| values.map(Types::of).reduce(BitOr::bitor)));
        for options in ["anyOf", "oneOf"].into_iter().filter_map(list) {
            limits.extend(options.map(|option| self.types_with(option, known)).reduce(BitOr::bitor));
        }
        limits.extend(list("allOf").into_iter().flatten().map(|member| self.types_with(member, known)));
        if let Some((index, target)) = self.referent(part) {
            if known[index].is_none() {
                known[index] = Some(Types::ANY);
                known[index] = Some(self.types_with(target, known));
            }
            limits.extend(known[index]);
        }
        limits.into_iter().fold(Types::ANY, BitAnd::bitand)
    }
}

//! The ways in which models write values, as far as a grammar and the parser of a reply must agree on them.

use crate::schema::Schema;
use crate::schema::shapes::{Objects, Shape, UnionId};
use serde_json::Value as Json;

/// In all notations but JSON, the root is a tool call's arguments, and its opening bracket is written with the call's
/// name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    /// `{"city": "Oslo", "days": 2}`
    Json,
    /// Each argument between tags, in which a string has no quotes.
    Xml(&'static XmlTags),
    /// `(city="Oslo", days=2)`. Values are JSON, in which Python's `None`, `True`, `False` and single quotes may stand.
    Python,
    /// `{city:<|"|>Oslo<|"|>,days:2}`
    Gemma,
}

impl Notation {
    /// Whether strings may have single quotes.
    pub fn has_python_values(self) -> bool {
        matches!(self, Self::Python | Self::Xml(XmlTags { has_python_values: true, .. }))
    }
}

/// In which order the required properties of an object may come. Optional ones may always come anywhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyOrder {
    Listed,
    Any,
}

/// An argument is `key[0]`, its name, `key[1]`, its value, `value_end` and `gap`. After the last comes `end`.
#[derive(PartialEq, Eq)]
pub struct XmlTags {
    pub key: [&'static str; 2],
    pub value_end: &'static str,
    pub gap: &'static str,
    pub end: &'static str,
    /// What may stand around a string, the closing tag included.
    pub cdata: Option<[&'static str; 2]>,
    /// Whether arrays and objects are written as Python prints them, and not only as JSON.
    pub has_python_values: bool,
}

pub const QWEN_TAGS: XmlTags = XmlTags {
    key: ["<parameter=", ">\n"],
    value_end: "\n</parameter>",
    gap: "\n",
    end: "</function>",
    cdata: None,
    has_python_values: false,
};

pub const MINICPM_TAGS: XmlTags = XmlTags {
    key: ["<param name=\"", "\">"],
    value_end: "</param>",
    gap: "",
    end: "</function>",
    cdata: Some(["<![CDATA[", "]]></param>"]),
    has_python_values: true,
};

pub const GEMMA_QUOTE: &str = "<|\"|>";

/// Whether a single quote before this character is an apostrophe within a string, as in `'it's'`. Nothing that follows
/// a string starts so.
pub fn follows_apostrophe(c: char) -> bool {
    c.is_ascii_alphanumeric() || !c.is_ascii()
}

/// JSON's three literals, each with Python's name for it.
pub(super) const WORDS: [(&str, &str); 3] = [("null", "None"), ("true", "True"), ("false", "False")];

/// Turns one of Python's literals into JSON's, and leaves any other word as it is.
pub fn json_word(word: &str) -> &str {
    WORDS.into_iter().find(|&(_, python)| python == word).map_or(word, |(json, _)| json)
}

/// The values of a parameter in XML, where nothing marks a string. A text is a string unless it is also the text of
/// another value that the schema allows.
#[derive(Clone, Copy)]
pub struct XmlValues<'a> {
    pub(super) schema: &'a Schema,
    pub(super) union: UnionId,
}

impl Schema {
    /// The ways in which a tool's schema can type its arguments in XML, for [`XmlValues::of`]. There are several only
    /// where it has a choice of objects that differ in their properties' values.
    pub fn xml_variants(&self) -> Vec<usize> {
        let differ = |a: &Objects, b: &Objects| {
            let mut names = a.listed.iter().chain(&b.listed).map(|property| &property.name);
            let others = |objects: &Objects| Vec::from_iter(objects.unlisted.iter().map(|&(_, value)| value));
            others(a) != others(b) || names.any(|name| a.value_of(name) != b.value_of(name))
        };
        let mut variants = self.unions[0].clone();
        variants.dedup_by(|&mut a, &mut b| matches!((&self.shapes[a], &self.shapes[b]), (Shape::Objects(a), Shape::Objects(b)) if !differ(a, b)));
        variants
    }

    pub fn accepts(&self, value: &Json) -> bool {
        self.fits(0, value, &mut Default::default())
    }
}

impl<'a> XmlValues<'a> {
    pub fn of(schema: &'a Schema, variant: usize, key: &str) -> Option<Self> {
        let Shape::Objects(objects) = &schema.shapes[variant] else { return None };
        objects.value_of(key).map(|union| Self { schema, union })
    }

    pub fn are_strings(self) -> bool {
        self.schema.shapes_of(self.union).all(|shape| match shape {
            Shape::Scalars(values) => values.iter().all(Json::is_string),
            _ => shape.has_strings(),
        })
    }

    /// Whether any string is allowed. Then the grammar lets any text pass, and only its end shows what type it has.
    pub fn include_all_strings(self) -> bool {
        self.schema.shapes_of(self.union).any(|shape| matches!(shape, Shape::Strings(strings) if strings.are_all()))
    }

    /// Whether the parameter may be an array or an object that begins with this bracket.
    pub fn may_open_with(self, bracket: &str) -> bool {
        let opens = |shape: &Shape| matches!((shape, bracket), (Shape::Arrays(_), "[") | (Shape::Objects(_), "{"));
        self.schema.shapes_of(self.union).any(opens)
    }

    /// The JSON of the value other than a string that this text spells, if that is allowed.
    pub fn read(self, text: &str) -> Option<String> {
        let value = serde_json::from_str::<Json>(json_word(text)).ok().filter(|_| text.trim() == text)?;
        let fits = !value.is_string() && self.schema.fits(self.union, &value, &mut Default::default());
        // A number keeps its digits. An object loses the keys that it has twice, which no grammar has ruled out here.
        fits.then(|| if value.is_number() { text.into() } else { value.to_string() })
    }
}

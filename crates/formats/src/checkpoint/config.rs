//! Typed access to a checkpoint's JSON settings.

use super::json::parse_settings;
use crate::may_change_answers;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use weft_core::error::{Result, bail, ensure, error};

/// Real settings take a few kilobytes.
const MAX_BYTES: usize = 4 << 20;

/// Settings that each family reads under one of these names. Like `transformers`, Weft ignores the names of other
/// families.
const SYNONYMS: &str = "hidden_act hidden_activation layer_norm_eps layer_norm_epsilon norm_eps rms_norm_eps";

/// A JSON object of settings. It notes which keys are read, so that any other that matters can be refused. A setting
/// that is null counts as absent.
#[derive(Clone, Default)]
pub struct Config {
    file: String,
    settings: Map<String, Json>,
    /// The keys that have been asked for, here or in a section or copy of this file.
    read: Rc<RefCell<BTreeSet<String>>>,
}

impl Config {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() <= MAX_BYTES, InvalidModel, "{file} is over the limit of {} MiB", MAX_BYTES >> 20);
        let Json::Object(settings) = parse_settings(file, bytes)? else {
            bail!(InvalidModel, "cannot read {file}: it is not an object")
        };
        Ok(Self { file: file.into(), settings, read: Rc::default() })
    }

    /// Takes from `defaults` what is absent here.
    pub fn or(mut self, defaults: &Self) -> Self {
        for (key, value) in &defaults.settings {
            if self.settings.get(key).is_none_or(Json::is_null) {
                self.settings.insert(key.clone(), value.clone());
            }
        }
        self
    }

    pub fn to_json(&self) -> String {
        Json::Object(self.settings.clone()).to_string()
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    /// A copy with only these settings.
    pub fn only(&self, keys: &[&str]) -> Self {
        let settings = keys.iter().filter_map(|&key| Some((key.into(), self.find(key)?.clone()))).collect();
        Self { settings, file: self.file.clone(), read: self.read.clone() }
    }

    fn find(&self, key: &str) -> Option<&Json> {
        self.read.borrow_mut().insert(key.into());
        self.settings.get(key).filter(|value| !value.is_null())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let invalid = |cause| error!(InvalidModel, "cannot read {key} in {}: {cause}", self.file);
        self.find(key).map(|value| T::deserialize(value).map_err(invalid)).transpose()
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| error!(InvalidModel, "{} does not state {key}", self.file))
    }

    /// A copy in which settings have their usual names. Each pair is a family's own name, and the usual one.
    pub fn renamed(&self, names: &[(&str, &str)]) -> Self {
        let mut copy = self.clone();
        for (own, usual) in names {
            copy.settings.extend(self.find(own).map(|value| (String::from(*usual), value.clone())));
        }
        copy
    }

    /// A setting that null turns off, and that is `default` if it is left out.
    pub fn nullable<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<Option<T>> {
        if self.settings.contains_key(key) { self.get(key) } else { Ok(Some(default)) }
    }

    /// Whether a flag is stated and true.
    pub fn is_on(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)? == Some(true))
    }

    /// The names of its settings.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    /// A nested object, unless it is empty.
    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        let settings = self.get(key)?.filter(|settings: &Map<_, _>| !settings.is_empty());
        Ok(settings.map(|settings| Self { settings, file: self.file.clone(), read: self.read.clone() }))
    }

    /// Refuses a setting that Weft does not follow, unless it has the value at which it changes nothing.
    pub fn refuse_unless(&self, key: &str, neutral: impl Into<Json>) -> Result<()> {
        let neutral = neutral.into();
        match self.find(key) {
            Some(value) if *value != neutral && (!value.is_number() || value.as_f64() != neutral.as_f64()) => {
                self.refuse(key, value)
            }
            _ => Ok(()),
        }
    }

    /// Refuses each of these settings unless it is off. `keys` has spaces between them.
    pub fn refuse_any(&self, keys: &str) -> Result<()> {
        let is_on = |key| Some((key, self.find(key).filter(|value| !is_off(value))?));
        keys.split(' ').find_map(is_on).map_or(Ok(()), |(key, value)| self.refuse(key, value))
    }

    /// Like [`Self::refuse_any`], for those of the settings that nothing has read.
    pub fn refuse_any_unread(&self, keys: &str) -> Result<()> {
        self.refuse_unread_if(|key, _| keys.split(' ').any(|listed| listed == key))
    }

    /// Marks settings that are known to change nothing. `keys` has spaces between them.
    pub fn ignore(&self, keys: &str) {
        self.read.borrow_mut().extend(keys.split(' ').map(String::from));
    }

    /// For an object that holds nothing but settings: refuses whatever has not been read, unless it is off.
    pub fn refuse_unread(&self) -> Result<()> {
        self.refuse_unread_if(|_, _| true)
    }

    /// For a file in which tools also leave their notes: refuses whatever has not been read and may change the answers.
    pub fn refuse_unread_settings(&self) -> Result<()> {
        self.ignore(SYNONYMS);
        self.refuse_unread_if(|key, value| !key.starts_with('_') && may_change_answers(key) && !is_neutral(key, value))
            .map_err(|error| error!(Unsupported, "{}; if it is only a note, take it out of the file", error.message))
    }

    fn refuse_unread_if(&self, counts: impl Fn(&str, &Json) -> bool) -> Result<()> {
        let read = self.read.borrow();
        let unread =
            self.settings.iter().find(|&(key, value)| !read.contains(key) && !is_off(value) && counts(key, value));
        unread.map_or(Ok(()), |(key, value)| self.refuse(key, value))
    }

    fn refuse(&self, key: &str, value: &Json) -> Result<()> {
        bail!(Unsupported, "{} sets {key:.200} to {:.200}, which is not supported", self.file, value.to_string())
    }
}

/// Whether a setting of another family has the value that describes a plain decoder.
fn is_neutral(key: &str, value: &Json) -> bool {
    match key {
        "num_local_experts" | "num_experts" | "num_experts_per_tok" | "scale_emb" => value.as_f64() == Some(1.0),
        "position_embedding_type" => value == "rope",
        _ => false,
    }
}

fn is_off(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Bool(is_on) => !is_on,
        Json::Number(number) => number.as_f64() == Some(0.0),
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.is_empty(),
    }
}

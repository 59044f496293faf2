//! Character classes and normal forms.

use std::borrow::Cow;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// Sorting a run of combining marks takes a JavaScript engine quadratic time, so longer runs are sorted in parts.
const MAX_MARKS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Letter,
    Mark,
    Number,
    Punctuation,
    Space,
    Other,
}

pub fn class(c: char) -> Class {
    match c {
        'a'..='z' | 'A'..='Z' => Class::Letter,
        '0'..='9' => Class::Number,
        _ if c.is_whitespace() => Class::Space,
        _ => match c.general_category_group() {
            GeneralCategoryGroup::Letter => Class::Letter,
            GeneralCategoryGroup::Mark => Class::Mark,
            GeneralCategoryGroup::Number => Class::Number,
            GeneralCategoryGroup::Punctuation => Class::Punctuation,
            _ => Class::Other,
        },
    }
}

#[derive(Clone, Copy)]
pub enum Form {
    Composed,
    Decomposed,
}

pub fn normalize(text: &str, form: Form) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut marks = 0;
    let ends_long_run = |c: char| {
        marks = if may_combine(c) { marks + 1 } else { 0 };
        marks > 0 && marks % MAX_MARKS == 0
    };
    text.split_inclusive(ends_long_run).map(|part| normalize_whole(part, form)).collect()
}

/// The engine may know marks that our table does not.
fn may_combine(c: char) -> bool {
    use GeneralCategory::{NonspacingMark, SpacingMark, Unassigned};
    !c.is_ascii() && matches!(c.general_category(), NonspacingMark | SpacingMark | Unassigned)
}

/// The JavaScript engine has the tables already.
#[cfg(target_arch = "wasm32")]
fn normalize_whole(text: &str, form: Form) -> String {
    let name = match form {
        Form::Composed => "NFC",
        Form::Decomposed => "NFD",
    };
    js_sys::JsString::from(text).normalize(name).into()
}

#[cfg(not(target_arch = "wasm32"))]
fn normalize_whole(text: &str, form: Form) -> String {
    use unicode_normalization::UnicodeNormalization;
    match form {
        Form::Composed => text.nfc().collect(),
        Form::Decomposed => text.nfd().collect(),
    }
}

//! What happens to the text between special tokens before it is split.

use crate::alignment::Aligned;
use crate::charsmap::Charsmap;
use crate::pre_tokenizer::{self, METASPACE};
use crate::unicode;
use crate::unicode::NormalForm;
use crate::vocabulary::Vocabulary;
use std::borrow::Cow;
use std::ops::Range;
use unicode_categories::UnicodeCategories;
use unicode_segmentation::UnicodeSegmentation;
use weft_core::error::{Result, bail, ensure};
use weft_formats::Metadata;
use weft_formats::keys::tokenizer as keys;

/// The pre-tokenizers whose publishers apply NFC first. GGUF has no key for that, and llama.cpp leaves it out.
const NFC_PRE_TOKENIZERS: &str = "qwen2 qwen35 deepseek-r1-qwen f2llmv2 mpt olmo modern-bert command-r";

/// Published tokenizers have up to four.
const MAX_STEPS: usize = 8;

pub enum Normalizer {
    None,
    Nfc,
    /// Writes spaces as ▁.
    Metaspace(SpacePrefix),
    Bert(BertNormalizer),
    /// Each of these in turn. Only Unigram has the kinds that follow.
    Sequence(Vec<Normalizer>),
    Charsmap(Charsmap),
    StripLeft,
    StripRight,
    /// Writes this in the place of two or more spaces.
    JoinSpaces(&'static str),
}

/// Which runs of text between special tokens get a space before them.
#[derive(Clone, Copy)]
pub enum SpacePrefix {
    None,
    All,
    /// Each run that does not start with a space already.
    Unspaced,
    /// Only the run that starts the input, unless it starts with a space.
    FirstIfUnspaced,
}

impl Normalizer {
    pub fn for_byte_level(rule: &str, metadata: &Metadata) -> Result<Self> {
        let composes = metadata.get(keys::NFC)?.unwrap_or(NFC_PRE_TOKENIZERS.split(' ').any(|name| name == rule));
        Ok(if composes { Self::Nfc } else { Self::None })
    }

    pub fn for_sentencepiece(metadata: &Metadata) -> Result<Self> {
        let adds_space = metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true);
        Ok(Self::Metaspace(match metadata.get(keys::METASPACE)? {
            _ if !adds_space => SpacePrefix::None,
            None => SpacePrefix::All,
            Some("first") => SpacePrefix::FirstIfUnspaced,
            Some(_) => SpacePrefix::Unspaced,
        }))
    }

    pub fn for_wordpiece(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        // Most GGUF files do not say, but only a cased model has a word for each capital.
        let is_cased = ('A'..='Z').all(|capital| vocabulary.find(format!("{METASPACE}{capital}")).is_some());
        let lowers_case = metadata.get("tokenizer.ggml.normalizer.lowercase")?.unwrap_or(!is_cased);
        let strips_accents = metadata.get("tokenizer.ggml.normalizer.strip_accents")?.unwrap_or(lowers_case);
        let isolates_chinese = metadata.get(keys::ISOLATES_CHINESE)?.unwrap_or(true);
        Ok(Self::Bert(BertNormalizer { lowers_case, strips_accents, isolates_chinese }))
    }

    pub fn for_unigram(metadata: &Metadata) -> Result<Self> {
        let table: &[i32] = metadata.get("tokenizer.ggml.precompiled_charsmap")?.unwrap_or_default();
        let table = Vec::from_iter(table.iter().map(|&byte| byte as u8));
        let of_gguf = if table.is_empty() { "" } else { "charsmap" };
        let mut steps = Vec::new();
        for name in metadata.get(keys::NORMALIZERS)?.unwrap_or(of_gguf).split_whitespace() {
            // The table can make a text many times as long, so it must not come again and again.
            let has_table = steps.iter().any(|step| matches!(step, Self::Charsmap(_)));
            ensure!(steps.len() < MAX_STEPS, Unsupported, "the tokenizer has over {MAX_STEPS} normalizers");
            steps.push(match name {
                "charsmap" if !has_table => Self::Charsmap(Charsmap::new(&table)?),
                "strip_left" => Self::StripLeft,
                "strip_right" => Self::StripRight,
                "one_space" => Self::JoinSpaces(" "),
                "one_metaspace" => Self::JoinSpaces("▁"),
                _ => bail!(Unsupported, "the normalizer {name:.100} is not supported in this place"),
            });
        }
        Ok(Self::Sequence(steps))
    }

    pub fn adds_space(&self) -> bool {
        matches!(self, Self::Metaspace(prefix) if !matches!(prefix, SpacePrefix::None))
    }

    /// `is_first` says whether the text starts the whole input.
    pub fn apply<'a>(&self, text: &'a str, is_first: bool) -> Cow<'a, str> {
        match self {
            Self::None => text.into(),
            Self::Nfc => unicode::normalize(text, NormalForm::Nfc).into(),
            Self::Metaspace(prefix) => {
                let visible = text.chars().map(|c| if c == ' ' { METASPACE } else { c });
                prefix.goes_before(text, is_first).then_some(METASPACE).into_iter().chain(visible).collect()
            }
            Self::Bert(bert) => bert.apply(text).into(),
            Self::Sequence(steps) => {
                steps.iter().fold(text.into(), |text, step| step.apply(&text, is_first).into_owned().into())
            }
            _ => {
                let mut normalized = String::with_capacity(text.len());
                self.rewrite(text, is_first, &mut |_, replacement| normalized += replacement);
                normalized.into()
            }
        }
    }

    /// Like [`Self::apply`], but slower, since it keeps track of where each character came from.
    pub fn apply_aligned(&self, earlier: Aligned, is_first: bool) -> Aligned {
        if let Self::Sequence(steps) = self {
            return steps.iter().fold(earlier, |earlier, step| step.apply_aligned(earlier, is_first));
        }
        let mut aligned = Aligned::default();
        self.rewrite(&earlier.text, is_first, &mut |bytes, replacement| aligned.push(&earlier, bytes, replacement));
        aligned
    }

    /// Gives `emit` each part of the text that is kept, and what it becomes.
    fn rewrite(&self, text: &str, is_first: bool, emit: &mut dyn FnMut(Range<usize>, &str)) {
        let mut emit_each = |scan: pre_tokenizer::Scanner, replace: &dyn Fn(&str) -> Cow<str>| {
            let mut end = 0;
            for part in pre_tokenizer::words(text, scan) {
                end += part.len();
                emit(end - part.len()..end, &replace(part));
            }
        };
        match self {
            Self::None | Self::Sequence(_) => emit(0..text.len(), text),
            // These change no grapheme by what stands beside it.
            Self::Nfc | Self::Bert(_) => emit_each(first_grapheme, &|grapheme| self.apply(grapheme, false)),
            Self::Metaspace(prefix) => {
                emit(0..0, if prefix.goes_before(text, is_first) { "▁" } else { "" });
                for (at, letter) in text.match_indices(|_| true) {
                    emit(at..at + letter.len(), if letter == " " { "▁" } else { letter });
                }
            }
            Self::Charsmap(charsmap) => charsmap.rewrite(text, emit),
            Self::StripLeft => emit(text.len() - text.trim_start().len()..text.len(), text.trim_start()),
            Self::StripRight => emit(0..text.trim_end().len(), text.trim_end()),
            Self::JoinSpaces(one) => {
                emit_each(pre_tokenizer::SPACES, &|run| if run.starts_with("  ") { one } else { run }.into());
            }
        }
    }
}

fn first_grapheme(text: &str) -> usize {
    text.graphemes(true).next().map_or(text.len(), str::len)
}

impl SpacePrefix {
    fn goes_before(self, text: &str, is_first: bool) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Unspaced => !text.starts_with([' ', METASPACE]),
            Self::FirstIfUnspaced => is_first && !text.starts_with([' ', METASPACE]),
        }
    }
}

/// The `BertNormalizer` of the `tokenizers` library, with the same tables of characters.
pub struct BertNormalizer {
    lowers_case: bool,
    strips_accents: bool,
    isolates_chinese: bool,
}

impl BertNormalizer {
    /// Drops control characters and turns all whitespace into spaces, before it applies the settings.
    fn apply(&self, text: &str) -> String {
        let mut clean = String::with_capacity(text.len());
        for c in text.chars() {
            match c {
                '!'..='~' => clean.push(c),
                ' ' | '\t' | '\n' | '\r' => clean.push(' '),
                _ if c == char::REPLACEMENT_CHARACTER || c.is_other() => {}
                _ if c.is_whitespace() => clean.push(' '),
                _ if self.isolates_chinese && is_chinese(c) => clean.extend([' ', c, ' ']),
                _ => clean.push(c),
            }
        }
        if self.strips_accents {
            clean = without_accents(&clean);
        }
        // Like the library, this lowers each character alone, so a final Σ becomes σ and not ς.
        if self.lowers_case { clean.chars().flat_map(char::to_lowercase).collect() } else { clean }
    }
}

fn without_accents(text: &str) -> String {
    let is_accent = |c: char| !c.is_ascii() && c.is_mark_nonspacing();
    unicode::normalize(text, NormalForm::Nfd).replace(is_accent, "")
}

/// Whether BERT counts the character as Chinese. The library leaves out the first 256 of CJK Extension E.
fn is_chinese(c: char) -> bool {
    matches!(
        u32::from(c),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2B81F | 0x2B920..=0x2CEAF | 0x2F800..=0x2FA1F
    )
}

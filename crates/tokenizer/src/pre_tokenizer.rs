//! Splits a text into the words that are encoded one by one. Publishers state this as a regular expression with
//! look-ahead. Each scanner here stands for one such expression, and needs no backtracking.

use crate::unicode::{Category, CharClass, category};
use unicode_categories::UnicodeCategories;
use weft_formats::checkpoint::DEEPSEEK_CLASSES;

/// What SentencePiece writes for a space.
pub const METASPACE: char = '▁';

/// Merging takes some 50 bytes for each byte of a word, so a longer word than this is merged in parts.
const MAX_WORD_BYTES: usize = 4 << 20;

/// Returns the length in bytes of a text's first word. The text is never empty, and neither is the word.
pub type Scanner = fn(&str) -> usize;

pub const GPT2: &[Scanner] = &[gpt2_word];
pub const STARCODER: &[Scanner] = &[|text| single_or_gap(text, is_number), gpt2_word];
pub const LLAMA3: &[Scanner] = &[|text| llama3_word(text, 3, is_letter)];
pub const QWEN2: &[Scanner] = &[|text| llama3_word(text, 1, is_letter)];
pub const QWEN35: &[Scanner] =
    &[|text| llama3_word(text, 1, |c| matches!(category(c), Category::Letter | Category::Mark))];
pub const GPT4O: &[Scanner] = &[|text| cased_word(text, 3, true)];
pub const TEKKEN: &[Scanner] = &[|text| cased_word(text, 1, false)];
pub const MINICPM5: &[Scanner] = &[three_numbers_or_gap, |text| llama3_word(text, 3, is_letter)];
pub const SEED_CODER: &[Scanner] = &[|text| {
    // Here symbols do not take the newlines after them.
    let word = &text[..llama3_word(text, 1, is_letter)];
    if word.trim().is_empty() { word.len() } else { word.trim_end_matches(is_newline).len() }
}];
pub const TINY_AYA: &[Scanner] = &[thousands_or_gap, |text| cased_word(text, 3, true)];
pub const DEEPSEEK_CODER: &[Scanner] = &[
    |text| single_or_gap(text, is_newline),
    |text| match_or_gap(text, |rest| prefixed_run(rest, char::is_whitespace, is_letter)),
    |text| match_or_gap(text, |rest| prefixed_run(rest, char::is_whitespace, |c| category(c) == Category::Punctuation)),
    |text| run_or_gap(text, is_asian_to_deepseek),
    |text| single_or_gap(text, is_number),
];
pub const DEEPSEEK_LLM: &[Scanner] = &[
    |text| single_or_gap(text, is_newline),
    |text| match_or_gap(text, |rest| prefixed_run(rest, char::is_whitespace, |c| DEEPSEEK_LETTERS.contains(c))),
    |text| match_or_gap(text, |rest| prefixed_run(rest, char::is_whitespace, |c| DEEPSEEK_SYMBOLS.contains(c))),
    |text| Some(text.trim_end().len()).filter(|&len| len > 0).unwrap_or(text.len()),
    |text| run_or_gap(text, is_asian_to_deepseek),
    |text| single_or_gap(text, is_number),
];
pub const DEEPSEEK_V3: &[Scanner] = &[
    three_numbers_or_gap,
    |text| run_or_gap(text, |c| matches!(c, '一'..='龥' | '\u{3040}'..='\u{30ff}')),
    |text| match_or_gap(text, deepseek_v3_word),
];
pub const BLOOM: &[Scanner] = &[bloom_word];
pub const VIKING: &[Scanner] = &[bloom_word, |text| single_or_gap(text, is_number)];
pub const FALCON: &[Scanner] =
    &[|text| run_or_gap(text, |c| c == '`' || is_punctuation_or_operator(c)), gpt2_word, three_digits];
/// The pre-tokenizer that llama.cpp calls "default".
pub const GENERIC: &[Scanner] =
    &[|text| run_or_gap(text, is_punctuation_or_operator), gpt2_word, |text| run_or_gap(text, is_number), three_digits];

/// A run of newlines, or the line between two such runs.
pub const LINE: Scanner = |text| run_or_gap(text, |c| c == '\n');
/// A run of spaces, or the text between two such runs.
pub const SPACES: Scanner = |text| run_or_gap(text, |c| c == ' ');
/// A run of whitespace, or the text between two such runs.
pub const WHITESPACE: Scanner = |text| run_or_gap(text, char::is_whitespace);
/// To Unigram, a word goes up to the next space or ▁.
pub const METASPACE_WORD: Scanner = |text| {
    let (first, part) = (text.ceil_char_boundary(1), &text[..part_length(text)]);
    first + run(&part[first..], |c| c != ' ' && c != METASPACE)
};
/// To BERT, each space and each punctuation mark is a word of its own.
pub const BERT: Scanner =
    |text| single_or_gap(text, |c| c == ' ' || c.is_ascii_punctuation() || (!c.is_ascii() && c.is_punctuation()));

static DEEPSEEK_LETTERS: CharClass = CharClass::new(DEEPSEEK_CLASSES[0]);
static DEEPSEEK_SYMBOLS: CharClass = CharClass::new(DEEPSEEK_CLASSES[1]);

/// How much of a word to merge at once.
pub fn part_length(word: &str) -> usize {
    word.floor_char_boundary(MAX_WORD_BYTES)
}

pub fn words(mut text: &str, scan: impl Fn(&str) -> usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let word;
        (word, text) = (!text.is_empty()).then(|| text.split_at(scan(text)))?;
        Some(word)
    })
}

/// Each scanner subdivides the words of the one before, and sees nothing beyond them.
pub fn for_each_word(text: &str, scanners: &[Scanner], visit: &mut impl FnMut(&str)) {
    match scanners.split_first() {
        Some((scan, finer)) => words(text, scan).for_each(|word| for_each_word(word, finer, visit)),
        None => words(text, part_length).for_each(visit),
    }
}

/// A contraction, a run of letters, of numbers or of symbols with one space before it, or a run of whitespace.
fn gpt2_word(text: &str) -> usize {
    if let Some(len) = contraction(text, false) {
        return len;
    }
    let space = usize::from(text.starts_with(' '));
    let rest = &text[space..];
    match rest.chars().next().map(category) {
        Some(Category::Letter) => space + run(rest, is_letter),
        Some(Category::Number) => space + run(rest, is_number),
        Some(Category::Space) | None => spaces(text),
        Some(_) => space + run(rest, |c| !matches!(category(c), Category::Letter | Category::Number | Category::Space)),
    }
}

/// A contraction, up to `max_numbers` numbers, letters with one other character before them, symbols with the newlines
/// after them, or a run of whitespace. `in_word` says what counts as a letter.
fn llama3_word(text: &str, max_numbers: usize, in_word: fn(char) -> bool) -> usize {
    if let Some(len) = contraction(text, true) {
        return len;
    }
    if text.starts_with(is_number) {
        return numbers(text, max_numbers);
    }
    let first = text.ceil_char_boundary(1);
    if !text.starts_with(is_newline) {
        let letters = run(&text[first..], in_word);
        if letters > 0 || text.starts_with(in_word) {
            return first + letters;
        }
    }
    symbols_or_spaces(text, in_word, is_newline)
}

/// Like [`llama3_word`], but a capital after a small letter starts a new word, and a contraction stays with its word.
fn cased_word(text: &str, max_numbers: usize, has_contractions: bool) -> usize {
    static CAPITAL: CharClass = CharClass::new(r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]");
    static SMALL: CharClass = CharClass::new(r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
    if text.starts_with(is_number) {
        return numbers(text, max_numbers);
    }
    // Letters without case, and marks, count as both.
    let is_capital = |c: char| if c.is_ascii() { c.is_ascii_uppercase() } else { CAPITAL.contains(c) };
    let is_small = |c: char| if c.is_ascii() { c.is_ascii_lowercase() } else { SMALL.contains(c) };
    let capitals_end = |start: usize| start + run(&text[start..], is_capital);
    let small_end = |start: usize| {
        let end = capitals_end(start);
        let end = end + run(&text[end..], is_small);
        text[start..end].rfind(is_small).map(|last| text.ceil_char_boundary(start + last + 1))
    };
    let start = if text.starts_with(|c| is_letter(c) || is_newline(c)) { 0 } else { text.ceil_char_boundary(1) };
    let letters = small_end(start).or_else(|| small_end(0)).or(Some(capitals_end(start)).filter(|&end| end > start));
    match letters {
        Some(end) => end + contraction(&text[end..], true).filter(|_| has_contractions).unwrap_or(0),
        None => symbols_or_spaces(text, is_letter, |c| is_newline(c) || c == '/'),
    }
}

/// Symbols with one space before them and all that `follows` after them, or else a run of whitespace.
fn symbols_or_spaces(text: &str, in_word: fn(char) -> bool, follows: fn(char) -> bool) -> usize {
    let space = usize::from(text.starts_with(' '));
    let symbols = run(&text[space..], |c| !in_word(c) && !matches!(category(c), Category::Number | Category::Space));
    if symbols > 0 {
        return space + symbols + run(&text[space + symbols..], follows);
    }
    lines_or_spaces(text)
}

/// Whitespace up to its last newline, if it has one.
fn lines_or_spaces(text: &str) -> usize {
    text[..run(text, char::is_whitespace)].rfind(is_newline).map_or_else(|| spaces(text), |newline| newline + 1)
}

/// An ASCII symbol with the ASCII letters after it, letters with one other character before them, symbols with the
/// newlines after them, or a run of whitespace.
fn deepseek_v3_word(text: &str) -> Option<usize> {
    static SYMBOLS: CharClass = CharClass::new(r"[\p{P}\p{S}]");
    let is_symbol = |c: char| if c.is_ascii() { c.is_ascii_punctuation() } else { SYMBOLS.contains(c) };
    let leads = |c| !is_newline(c) && !is_letter(c) && !is_symbol(c);
    let suffix =
        text.strip_prefix(|c: char| c.is_ascii_punctuation()).map(|rest| run(rest, |c| c.is_ascii_alphabetic()));
    (suffix.filter(|&len| len > 0).map(|len| 1 + len))
        .or_else(|| prefixed_run(text, leads, |c| matches!(category(c), Category::Letter | Category::Mark)))
        .or_else(|| prefixed_run(text, |c| c == ' ', is_symbol).map(|end| end + run(&text[end..], is_newline)))
        .or_else(|| text.starts_with(char::is_whitespace).then(|| lines_or_spaces(text)))
}

fn bloom_word(text: &str) -> usize {
    let in_word = |c: char| !c.is_whitespace() && !"(|).,!?…。，、।۔،".contains(c);
    match_or_gap(text, |rest| prefixed_run(rest, |c| c == ' ', in_word))
}

/// Cuts off a number that ends a word, and then as many of its first digits as leave a multiple of three.
fn thousands_or_gap(text: &str) -> usize {
    static DIGITS: CharClass = CharClass::new(r"\d");
    static IN_WORD: CharClass = CharClass::new(r"[\p{Alphabetic}\p{M}\p{Pc}²³¹¼½¾]");
    let mut start = 0;
    for part in words(text, |rest| run_or_gap(rest, |c| DIGITS.contains(c))) {
        let ends_word = !text[start + part.len()..].starts_with(|c| IN_WORD.contains(c));
        if ends_word && part.starts_with(|c| DIGITS.contains(c)) {
            let first = numbers(part, part.chars().count() % 3);
            return [start, first].into_iter().find(|&len| len > 0).unwrap_or(part.len());
        }
        start += part.len();
    }
    start
}

fn numbers(text: &str, most: usize) -> usize {
    text.chars().take(most).take_while(|&c| is_number(c)).map(char::len_utf8).sum()
}

fn three_numbers_or_gap(text: &str) -> usize {
    if text.starts_with(is_number) { numbers(text, 3) } else { run(text, |c| !is_number(c)) }
}

/// Three digits, or the text before the next three.
fn three_digits(text: &str) -> usize {
    match text.as_bytes().windows(3).position(|window| window.iter().all(u8::is_ascii_digit)) {
        Some(0) => 3,
        gap => gap.unwrap_or(text.len()),
    }
}

/// The length of an ending such as `'ll` at the start of the text.
fn contraction(text: &str, ignores_case: bool) -> Option<usize> {
    let rest = text.strip_prefix('\'')?;
    let follows = |suffix: &&str| {
        rest.get(..suffix.len())
            .is_some_and(|start| start == *suffix || ignores_case && start.eq_ignore_ascii_case(suffix))
    };
    // To Unicode's case folding, the long s is an s.
    let mut suffixes = ["s", "t", "re", "ve", "m", "ll", "d"].into_iter().chain(ignores_case.then_some("ſ"));
    suffixes.find(follows).map(|suffix| 1 + suffix.len())
}

/// A run of whitespace leaves its last character to the word that follows.
fn spaces(text: &str) -> usize {
    let len = run(text, char::is_whitespace);
    let last = text.floor_char_boundary(len - 1);
    if last > 0 && len < text.len() { last } else { len }
}

/// The length of the characters at the start of the text that belong to a class.
fn run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// A run of characters of a class, with one character before it if that `leads`.
fn prefixed_run(text: &str, leads: impl Fn(char) -> bool, belongs: impl Fn(char) -> bool + Copy) -> Option<usize> {
    let rest = text.strip_prefix(leads).filter(|rest| rest.starts_with(belongs)).unwrap_or(text);
    rest.starts_with(belongs).then(|| text.len() - rest.len() + run(rest, belongs))
}

/// What `matched` finds at the start of the text, or all the text before the next place where it finds something.
fn match_or_gap(text: &str, matched: impl Fn(&str) -> Option<usize>) -> usize {
    let found = text.char_indices().find_map(|(at, _)| matched(&text[at..]).map(|len| if at == 0 { len } else { at }));
    found.unwrap_or(text.len())
}

/// One character of a class, or all the text before the next one.
fn single_or_gap(text: &str, belongs: fn(char) -> bool) -> usize {
    if text.starts_with(belongs) { text.ceil_char_boundary(1) } else { run(text, |c| !belongs(c)) }
}

/// A run of characters of a class, or all the text before the next run.
fn run_or_gap(text: &str, belongs: fn(char) -> bool) -> usize {
    let inside = text.starts_with(belongs);
    run(text, |c| belongs(c) == inside)
}

fn is_letter(c: char) -> bool {
    category(c) == Category::Letter
}

fn is_number(c: char) -> bool {
    category(c) == Category::Number
}

fn is_punctuation_or_operator(c: char) -> bool {
    category(c) == Category::Punctuation || matches!(c, '$' | '+' | '<' | '=' | '>' | '^' | '~' | '|')
}

/// DeepSeek's first tokenizers mean Chinese and Korean, and take in all scripts from U+0800 on.
fn is_asian_to_deepseek(c: char) -> bool {
    matches!(c, '\u{800}'..='龥' | '가'..='\u{d7ff}')
}

fn is_newline(c: char) -> bool {
    matches!(c, '\r' | '\n')
}

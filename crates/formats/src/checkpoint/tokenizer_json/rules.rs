//! The regular expressions by which publishers split a text into words, and the names that GGUF has for them.

use weft_core::error::{Result, bail};

pub const GPT2_PATTERN: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const QWEN2_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const GPT4O_PATTERN: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_PATTERN: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const MINICPM5_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const NUMBER_PATTERN: &str = r"\p{N}";
const THREE_NUMBERS_PATTERN: &str = r"\p{N}{1,3}";
const SEED_CODER_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+";
const BAILING_PATTERN: &str =
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+";
const DEEPSEEK_V3_PATTERN: &str = r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"##;
const DEEPSEEK_ASIAN_PATTERN: &str = "[一-龥\u{800}-一가-\u{d7ff}]+";
const BLOOM_PATTERN: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";

/// The letters and the symbols of DeepSeek LLM's rule.
pub const DEEPSEEK_CLASSES: [&str; 2] = [
    "[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷͻ-ͽͿΆΈ-ΊΌΎ-ΡΣ-ϵϷ-ҁҊ-ԯԱ-ՖႠ-ჅᎠ-Ᏽᏸ-ᏽᲐ-ᲺᲽ-Ჿᴀ-ᴫᵫ-ᵷᵹ-ᶚḀ-ἕἘ-Ἕἠ-ὅὈ-Ὅὐ-ὗὙὛὝὟ-\u{1f7d}ᾀ-ᾴᾶ-ᾼ\u{1fbe}ῂ-ῄῆ-ῌῐ-\u{1fd3}ῖ-\u{1fdb}ῠ-Ῥῲ-ῴῶ-ῼℂℇℊ-ℓℕℙ-ℝℤ\u{2126}ℨ\u{212a}-ℭℯ-ℴℹℼ-ℿⅅ-ⅉⅎↃↄⰀ-ⱻⱾ-ⳤⳫ-ⳮⳲⳳꙀ-ꙭꚀ-ꚛꜢ-ꝯꝱ-ꞇꞋ-ꞎꭰ-ꮿﬀ-ﬆﬓ-ﬗＡ-Ｚａ-ｚ\u{10400}-\u{1044f}\u{104b0}-\u{104d3}\u{104d8}-\u{104fb}\u{10c80}-\u{10cb2}\u{10cc0}-\u{10cf2}\u{118a0}-\u{118df}\u{1e900}-\u{1e943}]",
    "[!-/:-~！-／：-～‘-‟\u{3000}-。]",
];

/// The name of the rule that splits by these patterns in turn.
pub fn rule_name(patterns: &[&str]) -> Result<&'static str> {
    // A newline may stand in a pattern as itself.
    let escaped = Vec::from_iter(patterns.iter().map(|pattern| pattern.replace('\r', r"\r").replace('\n', r"\n")));
    let is_deepseeks = |found: [&str; 2]| found == DEEPSEEK_CLASSES.map(|class| format!(r"\s?{class}+"));
    Ok(match Vec::from_iter(escaped.iter().map(String::as_str))[..] {
        [GPT2_PATTERN] => "gpt-2",
        [NUMBER_PATTERN, GPT2_PATTERN] => "smollm",
        [LLAMA3_PATTERN] => "llama-bpe",
        [QWEN2_PATTERN | BAILING_PATTERN] => "qwen2",
        [QWEN35_PATTERN] => "qwen35",
        [SEED_CODER_PATTERN] => "seed-coder",
        [GPT4O_PATTERN] => "gpt-4o",
        [r"\d{1,3}(?=(?:\d{3})*\b)", GPT4O_PATTERN] => "tiny_aya",
        [TEKKEN_PATTERN] => "tekken",
        [THREE_NUMBERS_PATTERN, MINICPM5_PATTERN] => "minicpm5",
        [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_ASIAN_PATTERN, NUMBER_PATTERN] => "deepseek-coder",
        [r"[\r\n]", letters, symbols, r"\s+$", DEEPSEEK_ASIAN_PATTERN, NUMBER_PATTERN]
            if is_deepseeks([letters, symbols]) =>
        {
            "deepseek-llm"
        }
        [THREE_NUMBERS_PATTERN, "[一-龥\u{3040}-ゟ゠-ヿ]+", DEEPSEEK_V3_PATTERN] => "deepseek-v3",
        [BLOOM_PATTERN] => "bloom",
        [BLOOM_PATTERN, NUMBER_PATTERN] => "viking",
        _ => {
            bail!(Unsupported, "the pre-tokenizer that splits by \"{}\" is not supported", patterns.join(" and then "))
        }
    })
}

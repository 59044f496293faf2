//! Rewrites a regular expression so that Rust's parser reads in it what its author meant.

use super::assertions::LOOKAROUNDS;

const NOTHING: &str = r"[^\x00-\x{10FFFF}]";
const DIGITS: &str = "0-9";
const WORD: &str = "0-9a-zA-Z_";
/// Unlike Unicode's white space, ECMAScript's has U+FEFF and lacks U+0085.
const SPACE: &str = r"\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
const DOT: &str = r"[^\n\r\x{2028}\x{2029}]";

/// For an expression in Rust's syntax. Only `\d` and `\w` change: they match ASCII alone.
pub fn from_rust(source: &str) -> String {
    let (mut translated, mut chars) = (String::new(), source.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(letter @ ('d' | 'D' | 'w' | 'W')) => translated += &named_class(letter),
            escaped => translated.extend([Some(c), escaped].into_iter().flatten()),
        }
    }
    translated
}

/// What ECMAScript accepts under its flag `u` gets the meaning that it has there. Syntax that only Rust has, such as
/// `(?i)` and `[[:alpha:]]`, keeps its own. The rest means what it does in ECMAScript without that flag, where `a{b}`
/// and `\_` are plain text.
pub fn from_ecmascript(source: &str) -> String {
    translate(source, false).or_else(|| translate(source, true)).unwrap_or_default()
}

fn named_class(letter: char) -> String {
    let members = match letter.to_ascii_lowercase() {
        'd' => DIGITS,
        'w' => WORD,
        _ => SPACE,
    };
    // A space is escaped in case the flag `x` is set.
    format!("[{}{}]", if letter.is_ascii_uppercase() { "^" } else { "" }, members.replace(' ', r"\x20"))
}

/// Classes nest in Rust and not in ECMAScript. Without `classes_nest`, this gives up at a `]` that closes nothing,
/// since that shows that the author meant them to nest.
fn translate(source: &str, classes_nest: bool) -> Option<String> {
    let (mut translated, mut rest) = (String::new(), source);
    // For each open group, whether the flag `s` lets a dot match line breaks.
    let (mut dot_is_any, mut open_classes) = (vec![false], 0);
    // Whether a hyphen here would be a plain character, since no range can begin before it.
    let mut is_hyphen_plain = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let (in_class, was_hyphen_plain) = (open_classes > 0, std::mem::take(&mut is_hyphen_plain));
        match c {
            '\\' => {
                is_hyphen_plain = starts_named_class(rest);
                let ends_range =
                    in_class && was_hyphen_plain && translated.ends_with('-') && !translated.ends_with(r"\-");
                translated += &match is_lone_surrogate(rest) {
                    true => without_surrogate(&mut rest, in_class, ends_range),
                    false => escape(&mut rest, in_class),
                };
            }
            '[' if !classes_nest && !in_class && (rest.starts_with(']') || rest.starts_with("^]")) => {
                translated += if rest.starts_with(']') { NOTHING } else { "(?s:.)" };
                rest = rest.split_once(']')?.1;
            }
            '[' if classes_nest || !in_class => {
                let start = ["^]", "^", "]", ""].into_iter().find(|&start| rest.starts_with(start))?;
                (rest, is_hyphen_plain) = (&rest[start.len()..], true);
                translated.extend(["[", start]);
                open_classes += 1;
            }
            ']' if in_class => {
                open_classes -= 1;
                translated.push(c);
            }
            ']' if !classes_nest => return None,
            // Rust reads `&&`, `~~` and `--` as operations on sets.
            '[' | '&' | '~' if in_class && !classes_nest => translated.extend(['\\', c]),
            '-' if in_class && !classes_nest => {
                let is_plain = was_hyphen_plain || rest.strip_prefix('\\').is_some_and(starts_named_class);
                translated += if is_plain { r"\-" } else { "-" };
                is_hyphen_plain = !is_plain;
            }
            _ if in_class => translated.push(c),
            '.' if dot_is_any.last() == Some(&false) => translated += DOT,
            '(' => {
                let outer = dot_is_any.last() == Some(&true);
                let (inner, is_group) = flag_s(rest).unwrap_or((outer, true));
                // Flags without a body hold for the rest of the group around them.
                dot_is_any.pop();
                dot_is_any.extend([if is_group { outer } else { inner }, inner]);
                translated += &group(&mut rest);
            }
            '{' if !starts_count(rest) => translated += r"\{",
            ')' => {
                dot_is_any.pop();
                translated.push(c);
            }
            _ => translated.push(c),
        }
    }
    Some(translated)
}

/// Consumes what follows a `(` and says which kind of group it opens, and returns that opening in Rust's syntax. Only
/// lookaround stays a capturing group.
fn group(rest: &mut &str) -> String {
    if let Some((after, name)) = LOOKAROUNDS.iter().find_map(|&(sign, name)| Some((rest.strip_prefix(sign)?, name))) {
        *rest = after;
        // Each name may occur only once.
        return format!("(?<{name}{}>", after.len());
    }
    match rest.strip_prefix("?<").or(rest.strip_prefix("?P<")).and_then(|name| name.split_once('>')) {
        Some((_, after)) => *rest = after,
        None if rest.trim_start().starts_with('?') => return "(".into(),
        None => {}
    }
    "(?:".into()
}

/// Whether the text after a `{` makes it a repetition: `{2}`, `{2,}` or `{2,5}`.
fn starts_count(text: &str) -> bool {
    let after_digits = |text| str::trim_start_matches(text, |c: char| c.is_ascii_digit());
    let rest = after_digits(text);
    rest.len() < text.len() && rest.strip_prefix(',').map_or(rest, after_digits).starts_with('}')
}

/// The code unit of an escape such as `\u00e9`, from the text after its backslash.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.get(..5)?.strip_prefix('u').filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

/// The character of two escapes that are a surrogate pair.
fn surrogate_pair(text: &str) -> Option<char> {
    let units = [code_unit(text)?, code_unit(text[5..].strip_prefix('\\')?)?];
    char::decode_utf16(units).next()?.ok().filter(|&c| c > '\u{FFFF}')
}

/// Whether an escape is half of a surrogate pair, without the other half.
fn is_lone_surrogate(text: &str) -> bool {
    code_unit(text).is_some_and(|unit| (0xD800..0xE000).contains(&unit)) && surrogate_pair(text).is_none()
}

/// Consumes such a half. No text has one, so it matches nothing, and a range stops short of it.
fn without_surrogate(rest: &mut &str, in_class: bool, ends_range: bool) -> String {
    *rest = &rest[5..];
    match rest.strip_prefix('-').filter(|end| in_class && !end.starts_with(']')) {
        _ if ends_range => r"\x{D7FF}",
        Some(end) if end.strip_prefix('\\').is_some_and(is_lone_surrogate) => {
            *rest = &end[6..];
            NOTHING
        }
        Some(_) => r"\x{E000}",
        None => NOTHING,
    }
    .into()
}

fn starts_named_class(text: &str) -> bool {
    text.starts_with(['d', 'D', 'w', 'W', 's', 'S'])
}

/// If the text after a `(` sets or clears the flag `s`: its value, and whether a group's body follows.
fn flag_s(text: &str) -> Option<(bool, bool)> {
    let text = text.strip_prefix('?')?;
    let (flags, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic() && c != '-')?);
    flags.split_once('s').map(|(before, _)| (!before.contains('-'), rest.starts_with(':')))
}

/// Consumes what follows a backslash, and returns that escape in Rust's syntax.
fn escape(rest: &mut &str, in_class: bool) -> String {
    let code = |code: u32| format!(r"\x{{{code:x}}}");
    let Some(letter) = rest.chars().next() else { return "\\".into() };
    let after = &rest[letter.len_utf8()..];
    let has_hex = |count| after.bytes().take(count).filter(u8::is_ascii_hexdigit).count() == count;
    let braces = after.strip_prefix('{').and_then(|inside| inside.find('}'));
    let (translated, len) = match (letter, surrogate_pair(rest), braces) {
        (_, Some(c), _) => (code(c.into()), 11),
        _ if starts_named_class(rest) => (named_class(letter), 1),
        ('b', ..) if in_class => (code(8), 1),
        // Outside a class, any other digit starts a backreference.
        ('0'..='7', ..) if in_class || letter == '0' => {
            let len = rest
                .bytes()
                .take(if letter < '4' { 3 } else { 2 })
                .take_while(|byte| matches!(byte, b'0'..=b'7'))
                .count();
            (code(u32::from_str_radix(&rest[..len], 8).unwrap_or_default()), len)
        }
        ('c', ..) if after.starts_with(|c: char| c.is_ascii_alphabetic()) => {
            (code(u32::from(after.as_bytes()[0]) % 32), 2)
        }
        ('c', ..) => (r"\\c".into(), 1),
        ('k', ..) if after.starts_with('<') => (r"\1".into(), 1),
        // zod's emoji. Unicode 17 took out the pictographs that are no emoji, so this fits a validator of either version.
        ('p', _, Some(inside)) if after.starts_with("{Extended_Pictographic}") => {
            (r"[\p{Extended_Pictographic}&&\p{Emoji}]".into(), inside + 3)
        }
        ('p' | 'P' | 'u' | 'x', _, Some(inside)) => (format!("\\{}", &rest[..inside + 3]), inside + 3),
        // Python's name for the end of the text.
        ('Z', ..) if !in_class => (r"\z".into(), 1),
        ('u', ..) if !has_hex(4) => (code(letter.into()), 1),
        ('x', ..) if !has_hex(2) => (code(letter.into()), 1),
        ('A' | 'z' | 'B' | '8' | '9', ..) if in_class => (code(letter.into()), 1),
        _ if "123456789ABPUabfnprtuvxz".contains(letter) => (format!("\\{letter}"), 1),
        _ => (code(letter.into()), letter.len_utf8()),
    };
    *rest = &rest[len..];
    translated
}

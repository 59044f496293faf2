//! How a character of a value is written: as itself in UTF-8, or with JSON's escapes.

use Digit::{Byte, Hex};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Escaping {
    /// Each character stands for itself.
    Raw,
    /// As `JSON.stringify` or Python's `json.dumps` may write it. A character has the same forms in every class, so one
    /// expression can be subtracted from another, as listed keys are from all keys.
    JsonKey,
    /// Like a key, but a class that has any escapes also has those that other serialisers use, such as `\/` and
    /// `\u003c`.
    JsonValue,
    /// Between Python's single quotes, with JSON's escapes and `\'`. As in a key, a character always has the same forms.
    SingleQuoted,
}

impl Escaping {
    /// The nearest escaping in which one expression can be subtracted from another.
    pub fn for_subtracting(self) -> Self {
        if self == Self::JsonValue { Self::JsonKey } else { self }
    }
}

/// Ranges of code points, with both ends included.
pub type Ranges = Vec<(u32, u32)>;

pub const ALL: &[(u32, u32)] = &[(0, 0xD7FF), (0xE000, 0x10FFFF)];
/// The characters that may stand for themselves in a JSON string.
pub const UNESCAPED: &[(u32, u32)] = &[(0x20, 0x21), (0x23, 0x5B), (0x5D, 0x10FFFF)];
/// The characters that `JSON.stringify` or `json.dumps` escapes.
pub const ESCAPED: &[(u32, u32)] = &[(0, 0x1F), (0x22, 0x22), (0x5C, 0x5C), (0x7F, 0x10FFFF)];
/// Some templates escape nothing between single quotes, so their models write line breaks and apostrophes as they are.
pub const UNESCAPED_IN_PYTHON: &[(u32, u32)] = &[(0x09, 0x0A), (0x20, 0x5B), (0x5D, 0x10FFFF)];
pub const ESCAPED_IN_PYTHON: &[(u32, u32)] = &[(0, 0x1F), (0x22, 0x22), (0x27, 0x27), (0x5C, 0x5C), (0x7F, 0x10FFFF)];
pub const SHORT_ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't')];

/// Some bits of a code point, from the highest down, as one byte of text.
#[derive(Clone, Copy)]
pub enum Digit {
    /// `Byte(bits, base)` is the value of so many bits, added to `base`.
    Byte(u32, u8),
    /// `Hex(bits, base)` is the same sum, written as a hexadecimal digit.
    Hex(u32, u8),
}

/// `(first, last, offset, digits)`: a code point from `first` to `last`, less `offset`, is written as `digits`.
pub type Encoding = (u32, u32, u32, &'static [Digit]);

pub const UTF8: [Encoding; 4] = [
    (0, 0x7F, 0, &[Byte(7, 0)]),
    (0x80, 0x7FF, 0, &[Byte(5, 0xC0), Byte(6, 0x80)]),
    (0x800, 0xFFFF, 0, &[Byte(4, 0xE0), Byte(6, 0x80), Byte(6, 0x80)]),
    (0x10000, 0x10FFFF, 0, &[Byte(3, 0xF0), Byte(6, 0x80), Byte(6, 0x80), Byte(6, 0x80)]),
];
/// What follows `\u`. Half a surrogate pair is no character, and is never written.
#[rustfmt::skip]
pub const UTF16: [Encoding; 2] = [
    (0, 0xFFFF, 0, &[Hex(4, 0); 4]),
    (0x10000, 0x10FFFF, 0x10000, &[
        Hex(0, 0xD), Hex(2, 8), Hex(4, 0), Hex(4, 0), Byte(0, b'\\'), Byte(0, b'u'),
        Hex(0, 0xD), Hex(2, 0xC), Hex(4, 0), Hex(4, 0),
    ]),
];

pub fn intersection(left: &[(u32, u32)], right: &[(u32, u32)]) -> Ranges {
    let mut common = Vec::new();
    for &(start, end) in left {
        common.extend(right.iter().map(|other| (start.max(other.0), end.min(other.1))).filter(|(a, b)| a <= b));
    }
    common
}

/// The part of the ranges from `first` to `last`, less `offset`.
pub fn window(ranges: &[(u32, u32)], first: u32, last: u32, offset: u32) -> Ranges {
    intersection(&[(first, last)], ranges).into_iter().map(|(start, end)| (start - offset, end - offset)).collect()
}

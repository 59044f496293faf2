//! Takes comments and indentation out of shaders while Rust compiles, since visitors would download them.

/// `compact!(text)` is the constant `text` without them. Every line keeps its number.
macro_rules! compact {
    ($text:expr) => {{
        const LENGTH: usize = $crate::shaders::compact::copy_code($text, &mut [0; $text.len()]);
        const BYTES: [u8; LENGTH] = {
            let mut bytes = [0; LENGTH];
            $crate::shaders::compact::copy_code($text, &mut bytes);
            bytes
        };
        const TEXT: &str = match str::from_utf8(&BYTES) {
            Ok(text) => text,
            Err(_) => panic!("only whole characters are left out"),
        };
        TEXT
    }};
}

pub(super) use compact;

/// Returns the number of bytes copied. Only comments that fill a line go, since `//` also divides in a template.
pub const fn copy_code(text: &str, code: &mut [u8]) -> usize {
    let (mut rest, mut length) = (text.as_bytes(), 0);
    let (mut starts_line, mut in_comment) = (true, false);
    while let [byte, after @ ..] = rest {
        in_comment = *byte != b'\n' && (in_comment || starts_line && matches!(rest, [b'/', b'/', ..]));
        if !(in_comment || starts_line && *byte == b' ') {
            code[length] = *byte;
            length += 1;
            starts_line = *byte == b'\n';
        }
        rest = after;
    }
    length
}

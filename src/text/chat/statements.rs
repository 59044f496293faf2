//! Finds the `{% %}` tags in a template's source.

/// Puts what `rewrite` returns in the place of a tag's inside. The signs that control whitespace stay.
pub fn rewrite(template: &str, rewrite: impl Fn(&str) -> Option<String>) -> String {
    let (mut result, mut rest, mut is_raw) = (String::new(), template, false);
    let opens = |pair: &[u8], is_raw: bool| pair == b"{%" || !is_raw && (pair == b"{{" || pair == b"{#");
    while let Some(start) = rest.as_bytes().windows(2).position(|pair| opens(pair, is_raw)) {
        let (before, after) = rest.split_at(start + 2);
        result += before;
        rest = after;
        if is_raw {
            is_raw = !rest.trim_start_matches(['-', '+']).trim_start().starts_with("endraw");
            continue;
        }
        let len = if before.ends_with('#') { rest.find("#}") } else { code_len(rest) };
        let (tag, after) = rest.split_at(len.unwrap_or(rest.len()));
        rest = after;
        let unsigned = tag.strip_prefix(['-', '+']).unwrap_or(tag);
        let inside = unsigned.strip_suffix(['-', '+']).unwrap_or(unsigned);
        is_raw = before.ends_with('%') && inside.trim() == "raw";
        match before.ends_with('%').then(|| rewrite(inside)).flatten() {
            Some(new) => result.extend([&tag[..tag.len() - unsigned.len()], &new, &unsigned[inside.len()..]]),
            None => result += tag,
        }
    }
    result + rest
}

/// Up to the first `%}` or `}}` that is outside all strings and brackets.
fn code_len(code: &str) -> Option<usize> {
    let (mut quote, mut is_escaped, mut brackets) = (None, false, 0);
    code.as_bytes().windows(2).position(|pair| {
        match (quote, pair[0]) {
            _ if is_escaped => is_escaped = false,
            (Some(_), b'\\') => is_escaped = true,
            (Some(open), byte) => quote = quote.filter(|_| byte != open),
            (None, b'%' | b'}') if brackets == 0 && pair[1] == b'}' => return true,
            (None, byte @ (b'"' | b'\'')) => quote = Some(byte),
            (None, b'(' | b'[' | b'{') => brackets += 1,
            (None, b')' | b']' | b'}') => brackets -= 1,
            _ => {}
        }
        false
    })
}

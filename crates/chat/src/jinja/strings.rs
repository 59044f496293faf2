//! The methods of Python's strings that minijinja lacks, or in which it differs.

use super::arguments::{bind, integer, is_true, text};
use super::limits::failure;
use super::python::WHITESPACE;
use minijinja::value::Tuple;
use minijinja::{Error, State, Value};

const LINE_BREAKS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

/// Returns `None` for a method that is not among these.
pub fn call(state: &State, own: &str, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    Ok(Some(match method {
        "split" | "rsplit" => {
            let [separator, most] = bind(arguments, ["sep", "maxsplit"])?;
            let most = usize::try_from(integer(most, -1)?).unwrap_or(usize::MAX);
            let separator = separator.is_some().then(|| text(&separator, "")).transpose()?;
            Value::from_iter(split(own, separator, most, method == "rsplit")?)
        }
        "splitlines" => Value::from_iter(lines(own, is_true(&bind(arguments, ["keepends"])?[0]))),
        "partition" | "rpartition" | "removeprefix" | "removesuffix" => {
            let [other] = bind(arguments, ["sep"])?;
            let other = text(&other, "")?;
            let thirds = match method {
                "removeprefix" => return Ok(Some(own.strip_prefix(other).unwrap_or(own).into())),
                "removesuffix" => return Ok(Some(own.strip_suffix(other).unwrap_or(own).into())),
                "partition" => own.split_once(other).map_or([own, "", ""], |(before, after)| [before, other, after]),
                _ => own.rsplit_once(other).map_or(["", "", own], |(before, after)| [before, other, after]),
            };
            Tuple::from(Vec::from(thirds.map(Value::from))).into()
        }
        "find" | "rfind" | "index" | "rindex" => {
            let [part, start, end] = bind(arguments, ["sub", "start", "end"])?;
            let (start, part) = (offset(own, integer(start, 0)?), text(&part, "")?);
            let within = own.get(start..offset(own, integer(end, i64::MAX)?));
            match within.and_then(|within| if method.starts_with('r') { within.rfind(part) } else { within.find(part) })
            {
                Some(at) => own[..start + at].chars().count().into(),
                None if method.ends_with("find") => (-1).into(),
                None => return Err(failure("substring not found")),
            }
        }
        "center" | "ljust" | "rjust" | "zfill" => {
            let [width, fill] = bind(arguments, ["width", "fillchar"])?;
            pad(state, own, method, integer(width, 0)?, text(&fill, if method == "zfill" { "0" } else { " " })?)?.into()
        }
        "title" => {
            let mut titled = String::new();
            for word in own.split_inclusive(|c: char| !c.is_lowercase() && !c.is_uppercase()) {
                let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
                titled.extend([first.to_uppercase(), rest.to_lowercase()]);
            }
            titled.into()
        }
        _ => return Ok(None),
    }))
}

/// The byte offset for an index of a slice.
fn offset(text: &str, index: i64) -> usize {
    let index = if index < 0 { index.saturating_add(text.chars().count() as i64).max(0) } else { index };
    text.char_indices().nth(index.try_into().unwrap_or(usize::MAX)).map_or(text.len(), |(at, _)| at)
}

/// Without a separator, it splits at runs of whitespace.
fn split<'t>(mut rest: &'t str, separator: Option<&str>, most: usize, from_end: bool) -> Result<Vec<&'t str>, Error> {
    if separator == Some("") {
        return Err(failure("empty separator"));
    }
    let (is_space, mut pieces) = (|c| WHITESPACE.contains(c), Vec::new());
    loop {
        if separator.is_none() {
            rest = if from_end { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        }
        let cut = match (separator, from_end) {
            _ if pieces.len() == most => None,
            (Some(separator), false) => rest.split_once(separator),
            (Some(separator), true) => rest.rsplit_once(separator),
            (None, false) => rest.split_once(is_space),
            (None, true) => rest.rsplit_once(is_space),
        };
        let Some((before, after)) = cut else { break };
        pieces.push(if from_end { after } else { before });
        rest = if from_end { before } else { after };
    }
    pieces.extend((separator.is_some() || !rest.is_empty()).then_some(rest));
    if from_end {
        pieces.reverse();
    }
    Ok(pieces)
}

pub fn lines(mut rest: &str, keeps_ends: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (line, end) = rest.split_at(rest.find(LINE_BREAKS).unwrap_or(rest.len()));
        let end_len = if end.starts_with("\r\n") { 2 } else { end.chars().next().map_or(0, char::len_utf8) };
        let whole;
        (whole, rest) = rest.split_at(line.len() + end_len);
        (!whole.is_empty()).then_some(if keeps_ends { whole } else { line })
    })
}

/// Fills a text up to a width, as one of the methods `center`, `ljust`, `rjust` and `zfill` does.
pub fn pad(state: &State, text: &str, method: &str, width: i64, fill: &str) -> Result<String, Error> {
    let missing = width.saturating_sub(text.chars().count() as i64).max(0) as u64;
    state.consume_fuel(missing.saturating_mul(fill.len().max(1) as u64) / 64)?;
    let before = match method {
        "center" => missing / 2 + (missing & width as u64 & 1),
        "ljust" => 0,
        _ => missing,
    };
    let (sign, rest) = text.split_at(usize::from(method == "zfill" && text.starts_with(['+', '-'])));
    Ok([sign, &fill.repeat(before as usize), rest, &fill.repeat((missing - before) as usize)].concat())
}

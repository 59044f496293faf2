//! Checks a template's source against the limits, and rewrites it for minijinja.

use super::tags::Tag;
use super::{nesting, tags};
use weft_core::error::{Result, bail, ensure};

/// The longest published templates have a tenth of this.
const MAX_BYTES: usize = 256 << 10;

/// The compiler recurses once for each operator and each `elif`, and the stack ends at some thousands.
const MAX_OPERATORS: usize = 1000;
const MAX_ELIFS: usize = 500;

pub fn check_size(template: &str) -> Result<()> {
    let (bytes, limit) = (template.len(), MAX_BYTES >> 10);
    ensure!(bytes <= MAX_BYTES, InvalidArgument, "the chat template takes {bytes} bytes; the limit is {limit} KiB");
    Ok(())
}

pub fn prepare(template: &str) -> Result<String> {
    let (mut elifs, mut in_bindings) = (0, 0);
    // Python's Jinja reads every kind of line break as \n, even in a string.
    let template = template.replace("\r\n", "\n").replace('\r', "\n");
    let template = tags::rewrite(&template, |tag| Ok(Some(without_long_escapes(tag.inside))))?;
    tags::rewrite(&template, |tag| {
        let operators = count_operators(tag);
        ensure!(
            operators <= MAX_OPERATORS,
            InvalidArgument,
            "a tag of the chat template has over {MAX_OPERATORS} operators"
        );
        match tag.keyword() {
            // This marks what a model is trained on. For rendering, any neutral block can take its place.
            "generation" => return Ok(Some(tag.inside.replace("generation", "if true"))),
            "endgeneration" => return Ok(Some(tag.inside.replace("endgeneration", "endif"))),
            "elif" => elifs += 1,
            // Its items could grow without ever passing the check of their depth.
            "for" if tag.words().last() == Some("recursive") => {
                bail!(InvalidArgument, "the chat template has a recursive loop; only macros may be recursive")
            }
            // Nested in one another, these tags can wrap a value ever deeper without a `set`.
            "for" | "with" => in_bindings += operators,
            _ => {}
        }
        ensure!(elifs <= MAX_ELIFS, InvalidArgument, "the chat template has over {MAX_ELIFS} elif tags");
        ensure!(
            in_bindings <= MAX_OPERATORS,
            InvalidArgument,
            "the for and with tags of the chat template have over {MAX_OPERATORS} operators in all"
        );
        Ok(nesting::guard(tag))
    })
}

/// minijinja does not know escapes such as `\U0001F600`, so those become their characters.
fn without_long_escapes(mut rest: &str) -> String {
    let mut code = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        let number = after.get(..9).and_then(|escape| u32::from_str_radix(escape.strip_prefix('U')?, 16).ok());
        let long = number.and_then(char::from_u32).filter(|c| !c.is_ascii());
        let len = if long.is_some() { 9 } else { after.chars().next().map_or(0, char::len_utf8) };
        code += before;
        code += &long.map_or_else(|| format!("\\{}", &after[..len]), String::from);
        rest = &after[len..];
    }
    code + rest
}

fn count_operators(tag: &Tag<'_>) -> usize {
    // A number needs no space before a keyword.
    let words = tag.code.split(|c: char| !c.is_ascii_alphabetic());
    let keywords = words.filter(|word| ["and", "or", "not", "if", "is", "in"].contains(word));
    keywords.count() + tag.code.bytes().filter(|byte| b"+-*/%~|.[({<>=".contains(byte)).count()
}

//! Regular expressions as Lark writes them. As in JavaScript, `\d` and `\w` are ASCII.

use super::{MAX_PARTS_IN_A_ROW, check_size};
use crate::error::{Result, bail, ensure};
use llguidance::derivre::RegexBuilder;
use llguidance::regex_to_lark;

/// Returns it as it can safely be given to llguidance.
pub(super) fn checked(source: &str, what: &str) -> Result<String> {
    check_size(what, source.len())?;
    let parts = source.matches(['(', '?', '*', '{']).count();
    ensure!(
        parts <= MAX_PARTS_IN_A_ROW,
        InvalidArgument,
        "{what} has over {MAX_PARTS_IN_A_ROW} groups and repetitions"
    );
    // llguidance would lose a backslash at the end, and misread one before a line break.
    let mut escaped = false;
    let mut plain = String::new();
    for c in source.chars() {
        if escaped && c.is_ascii_control() {
            plain.pop();
        }
        plain.push(c);
        escaped = c == '\\' && !escaped;
    }
    ensure!(!escaped, InvalidArgument, "{what} ends in a backslash");
    // A group of this name would be a lookahead.
    let plain = plain.replace("(?<stop>", "(?:").replace("(?P<stop>", "(?:");
    if let Err(cause) = RegexBuilder::new().mk_regex(&regex_to_lark(&plain, "dw")) {
        let cause = cause.to_string();
        let cause = cause.rsplit("\nerror: ").next().unwrap_or_default();
        if cause.starts_with("lookarounds") {
            bail!(Unsupported, "{what} has a word boundary, or a ^ or $ that is not at an end");
        } else if cause.contains("not supported") {
            bail!(Unsupported, "{what}: {cause}");
        }
        bail!(InvalidArgument, "{what} does not parse: {cause}");
    }
    Ok(plain)
}

/// The texts that match from end to end.
pub(super) fn whole(source: &str) -> Result<String> {
    let source = regex_to_lark(&checked(source, "the regular expression")?, "dw");
    Ok(if source.is_empty() { "\"\"".into() } else { format!("/{source}/") })
}

/// The texts in which a schema's `pattern`, which has been checked, finds a match.
pub fn searching(pattern: &str) -> String {
    let padded = |branch: &str| {
        let ends_in_anchor = branch.strip_suffix('$').is_some_and(|rest| {
            let backslashes = rest.len() - rest.trim_end_matches('\\').len();
            backslashes.is_multiple_of(2)
        });
        // Anchors inside a group are left to hold for the whole branch, which allows less than they might.
        let has_inner = |anchor: &str| branch.contains(anchor);
        let starts = branch.starts_with('^') || ["(^", "|^", ":^"].into_iter().any(has_inner);
        let ends = ends_in_anchor || ["$)", "$|"].into_iter().any(has_inner);
        let padding = |anchored| if anchored { "" } else { "(?s:.*)" };
        format!("{}({branch}){}", padding(starts), padding(ends))
    };
    format!("/{}/", regex_to_lark(&Vec::from_iter(branches(pattern).map(padded)).join("|"), "dw"))
}

/// Splits at each `|` that is outside all brackets.
fn branches(pattern: &str) -> impl Iterator<Item = &str> {
    let (mut groups, mut in_class, mut escaped) = (0, false, false);
    pattern.split(move |c| {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '[' | ']' => in_class = c == '[',
            _ if in_class => {}
            '(' => groups += 1,
            ')' => groups -= 1,
            '|' => return groups == 0,
            _ => {}
        }
        false
    })
}

//! Matches names against a pattern from a model's files.

use llguidance::derivre::Regex;

/// Longer patterns could nest too deeply for the stack.
const MAX_PATTERN_BYTES: usize = 512;

/// Returns a test for whether the pattern matches a whole name, which never backtracks. `None` for a pattern that is malformed
/// or too long, or that has a count or looks around.
pub fn name_matcher(pattern: &str) -> Option<impl FnMut(&str) -> bool + use<>> {
    let mut regex =
        (pattern.len() <= MAX_PATTERN_BYTES && !pattern.contains('{')).then(|| Regex::new(pattern).ok())??;
    Some(move |name: &str| regex.is_match(name))
}

//! Whether two models mean the same by their token ids.

use weft_tokenizer::Tokenizer;

/// Says how one vocabulary differs from another. Models of one family pad theirs to different sizes, and put control tokens
/// of their own in the spare places, so neither counts.
pub fn vocabulary_difference(one: &Tokenizer, other: &Tokenizer) -> Option<String> {
    let (size, other_size) = (one.vocab_size(), other.vocab_size());
    if size.abs_diff(other_size) > other_size / 100 {
        return Some(format!("it has {size} tokens, not {other_size}"));
    }
    (0..size.min(other_size) as u32).find_map(|token| {
        let pieces = [one, other].map(|tokenizer| tokenizer.piece(token, false));
        let differs = pieces[0] != pieces[1] && !pieces[0].is_empty() && !pieces[1].is_empty();
        let [text, other_text] = differs.then(|| pieces.map(String::from_utf8_lossy))?;
        Some(format!("its token {token} is {text:?}, not {other_text:?}"))
    })
}

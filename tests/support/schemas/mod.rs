//! Lets a script in Node try Weft's grammars, so that ajv or a test suite can judge them. `grammars.mjs` is its end.

use super::replies::{FORMATS, format, parts};
use super::vocabularies::{encode, vocabulary};
use serde_json::{Value as Json, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use weft_chat::{ReplyFormat, ReplyPart};
use weft_grammar::Matcher;
use weft_tokenizer::Tokenizer;

/// Answers the script's questions until it ends, and fails if it does.
pub fn judge(script: &str, arguments: &[&str]) {
    let mut judge = Command::new("node");
    let mut judge = judge.arg(script).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut answers, tokenizer) = (judge.stdin.take().unwrap(), vocabulary(&[]));
    for line in BufReader::new(judge.stdout.take().unwrap()).lines() {
        let question: Json = serde_json::from_str(&line.unwrap()).unwrap();
        let (schema, template) = (&question["schema"], FORMATS.iter().find(|(name, _)| question["format"] == *name));
        let request = if template.is_none() {
            json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": schema } } })
        } else {
            let tool = json!({ "type": "function", "function": { "name": "f", "parameters": schema } });
            json!({ "tools": [tool], "tool_choice": "required", "parallel_tool_calls": false })
        };
        let answer = match format(&tokenizer, template.map_or("", |(_, template)| template), request) {
            Ok(format) => try_out(&tokenizer, &format, &question),
            Err(error) => json!({ "refusal": error.message }),
        };
        writeln!(answers, "{answer}").unwrap();
    }
    assert!(judge.wait().unwrap().success(), "{script} has complaints");
}

fn try_out(tokenizer: &Tokenizer, format: &ReplyFormat, question: &Json) -> Json {
    let random = &mut fastrand::Rng::with_seed(question["seed"].as_u64().unwrap());
    let json_of = |tokens: &[u32]| {
        let parts = parts(format, tokens.iter().map(|&token| format.piece(tokenizer, token)));
        String::from_iter(parts.into_iter().filter_map(|part| match part {
            ReplyPart::Content(json) | ReplyPart::Arguments(json) => Some(json),
            _ => None,
        }))
    };
    let (mut matcher, end) = (Matcher::new(format.grammar().unwrap()), tokenizer.eos().unwrap());
    let (mut read, mut starts) = (Vec::new(), vec![Vec::new()]);
    for text in question["texts"].as_array().unwrap() {
        let tokens = encode(tokenizer, text.as_str().unwrap());
        let is_allowed = matcher.allowed_after(&tokens).unwrap().is_ok_and(|allowed| allowed.is_allowed(end));
        read.push(is_allowed.then(|| json_of(&tokens)));
        starts.extend(is_allowed.then(|| tokens[..random.usize(..tokens.len())].to_vec()));
    }
    // A walk that sets out from within a valid text comes close to the bounds, which chance alone seldom does.
    let walks = (0..question["walks"].as_u64().unwrap()).map(|_| {
        let mut tokens = starts[if random.bool() { 0 } else { random.usize(..starts.len()) }].clone();
        let has_ended = wander(tokenizer, &mut matcher, &mut tokens, random);
        json!({ "json": has_ended.then(|| json_of(&tokens)), "text": tokenizer.decode(&tokens, true).unwrap() })
    });
    json!({ "read": read, "walks": Vec::from_iter(walks) })
}

/// Picks tokens from the masks, leaning more and more towards closing what is open. Tells whether it came to the end.
fn wander(tokenizer: &Tokenizer, matcher: &mut Matcher, tokens: &mut Vec<u32>, random: &mut fastrand::Rng) -> bool {
    const FAVOURITES: [&[u8]; 4] = [b"\"']}),:=@", b"0123456789", b"\\ud-.e,a", b"ab"];
    let closers = ["<|\"|>", "\n</parameter>", "</param>", "]]></param>", "</function>", ">\n", "\">", ",1,"]
        .map(|closer| encode(tokenizer, closer));
    for step in 0..3000 {
        let allowed = matcher.allowed_after(tokens).unwrap().unwrap();
        let is_closing = random.usize(..60) < 8 + step.min(36);
        let end = tokenizer.eos().unwrap();
        if allowed.is_zero() || allowed.is_allowed(end) && (is_closing || allowed.num_set() == 1) {
            return !allowed.is_zero();
        }
        let closer = random.choice(&closers).filter(|closer| is_closing && allowed.is_allowed(closer[0]));
        if let Some(longer) = closer.map(|closer| [&tokens[..], closer].concat()).filter(|_| random.bool())
            && matcher.allowed_after(&longer).unwrap().is_ok()
        {
            *tokens = longer;
            continue;
        }
        // The first 256 tokens are the bytes.
        let favourites = FAVOURITES.get(if is_closing { 0 } else { random.usize(1..6) }).copied().unwrap_or_default();
        let mut choices = Vec::from_iter(favourites.iter().map(|&byte| byte.into()).filter(|&t| allowed.is_allowed(t)));
        if choices.is_empty() {
            choices.extend(allowed.iter().filter(|&token| token != end));
        }
        tokens.extend(random.choice(choices));
    }
    false
}

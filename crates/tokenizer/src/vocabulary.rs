//! The tokens of a model: their spellings, their kinds, and which of them end a generation.

use crate::string_table::IndexedStringTable;
use weft_core::error::{Result, ensure};
use weft_formats::keys::{token_type, tokenizer as keys};
use weft_formats::{Metadata, check_vocab_size};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Normal,
    /// Found in a text, and printed, only on request. The unknown token is one of these.
    Control,
    /// Always found in a text, before that is split into words.
    UserDefined,
    /// A user-defined token that gives a conversation its structure, such as `<think>` or `<tool_response>`. It prints
    /// like any other, but is not matched in what a user or a tool wrote.
    Marker,
    /// Spelt like `<0x0A>`, and stands for that byte.
    Byte,
    Unused,
}

/// In published vocabularies a token has a few hundred bytes at most, and all together have a few million.
const MAX_TOKEN_BYTES: usize = 4096;
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// The tokens that llama.cpp knows to end a generation, whatever the file says.
const END_SPELLINGS: &str = "<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|endoftext|> <|end_of_text|> <end_of_turn> \
    <end_of_utterance> <eos> <turn|> <|tool_response> <|return|> <|call|> <|calls|> <|flush|> <EOT> _<EOT> \
    [EOT] [EOS] [e~[ <｜end▁of▁sentence｜>";

/// Gemma has user-defined tokens for these tags, which are ordinary text to it.
const HTML_TAGS: &str = "a b bbox blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s \
    span strong sub sup table tbody td tfoot th thead tr u ul";

/// Fill-in-the-middle roles, the spellings that reveal each where the file names no token, and whether it ends a
/// generation.
const INFILL_ROLES: [(&str, &str, bool); 6] = [
    (
        "fim_pre",
        "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|>",
        false,
    ),
    (
        "fim_suf",
        "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>",
        false,
    ),
    (
        "fim_mid",
        "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>",
        false,
    ),
    ("fim_pad", "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]", true),
    ("fim_rep", "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>", true),
    ("fim_sep", "<|file_sep|>", true),
];

pub struct Vocabulary {
    spellings: IndexedStringTable,
    kinds: Vec<TokenKind>,
    /// Whether it comes from a checkpoint's `tokenizer.json`, which states what a GGUF file leaves to be inferred.
    pub is_from_json: bool,
}

impl Vocabulary {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let tokens: &[String] = metadata.require("tokenizer.ggml.tokens")?;
        ensure!(!tokens.is_empty(), InvalidModel, "the model's vocabulary is empty");
        check_vocab_size(tokens.len())?;
        let (longest, total) =
            tokens.iter().fold((0, 0), |(most, sum), token| (token.len().max(most), sum + token.len()));
        ensure!(
            longest <= MAX_TOKEN_BYTES,
            InvalidModel,
            "a token has {longest} bytes; the limit is {MAX_TOKEN_BYTES}"
        );
        ensure!(
            total <= MAX_TOTAL_BYTES,
            InvalidModel,
            "the tokens have {total} bytes; the limit is {MAX_TOTAL_BYTES}"
        );
        let types: Option<&[i32]> = metadata.get("tokenizer.ggml.token_type")?;
        let (count, typed) = (tokens.len(), types.map_or(tokens.len(), <[i32]>::len));
        ensure!(typed >= count, InvalidModel, "the model has {count} tokens but {typed} token types");
        let kind = |id: usize| match types.map_or(token_type::NORMAL, |types| types[id]) {
            _ if tokens[id].is_empty() => TokenKind::Unused,
            token_type::NORMAL => TokenKind::Normal,
            token_type::UNKNOWN | token_type::CONTROL => TokenKind::Control,
            token_type::USER_DEFINED if looks_like_marker(&tokens[id]) => TokenKind::Marker,
            token_type::USER_DEFINED => TokenKind::UserDefined,
            token_type::BYTE => TokenKind::Byte,
            _ => TokenKind::Unused,
        };
        let is_from_json = metadata.get(keys::FROM_JSON)?.unwrap_or(false);
        Ok(Self { spellings: IndexedStringTable::new(tokens), kinds: (0..count).map(kind).collect(), is_from_json })
    }

    pub fn size(&self) -> u32 {
        self.kinds.len() as u32
    }

    pub fn kind(&self, token: u32) -> TokenKind {
        self.kinds[token as usize]
    }

    pub fn is_control(&self, token: u32) -> bool {
        matches!(self.kind(token), TokenKind::Control | TokenKind::Unused)
    }

    /// Whether the token is for a template to write, and not for the text that it quotes.
    pub fn is_reserved(&self, token: u32) -> bool {
        matches!(self.kind(token), TokenKind::Control | TokenKind::Marker)
    }

    /// The token as the file stores it, in UTF-8.
    pub fn spelling(&self, token: u32) -> &[u8] {
        self.spellings.get(token)
    }

    pub fn find(&self, spelling: impl AsRef<[u8]>) -> Option<u32> {
        self.spellings.find(spelling.as_ref())
    }

    /// The token that the file names for a role such as "bos". Published files do hold ids out of range, which
    /// llama.cpp ignores.
    pub fn named(&self, metadata: &Metadata, role: &str) -> Result<Option<u32>> {
        Ok(metadata.get(&format!("tokenizer.ggml.{role}_token_id"))?.filter(|&token| token < self.size()))
    }

    /// SentencePiece's score of each token. Some files have them as integers.
    pub fn scores(&self, metadata: &Metadata) -> Result<Vec<f32>> {
        const SCORES: &str = "tokenizer.ggml.scores";
        let count = self.size() as usize;
        let scores = match metadata.get::<&[i32]>(SCORES) {
            Ok(None) => vec![0.0; count],
            Ok(Some(scores)) => scores.iter().map(|&score| score as f32).collect(),
            Err(_) => metadata.require::<&[f32]>(SCORES)?.to_vec(),
        };
        ensure!(scores.len() >= count, InvalidModel, "the model has {count} tokens but {} token scores", scores.len());
        Ok(scores)
    }

    /// The token `<0xNN>` of each byte.
    pub fn byte_tokens(&self) -> Vec<Option<u32>> {
        (0..=u8::MAX).map(|byte| self.find(format!("<0x{byte:02X}>"))).collect()
    }

    /// The fill-in-the-middle tokens that are known only by their spellings, once those have been marked.
    pub fn infill_tokens(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let find = |spelling| self.find(spelling).filter(|&token| self.kind(token) == TokenKind::Control);
        let found = INFILL_ROLES.map(|(role, spellings, _)| Some(role).zip(spellings.split(' ').find_map(find)));
        // Without the first of them, a "[PAD]" is only padding.
        found.into_iter().flatten().filter(move |_| found[0].is_some())
    }

    /// Returns the end-of-generation set, ascending, and corrects the kinds of tokens known by their spelling.
    pub fn mark_end_tokens(&mut self, metadata: &Metadata, eos: Option<u32>) -> Result<Vec<u32>> {
        let mut ends = Vec::from_iter(eos);
        ends.extend(self.named(metadata, "eot")?);
        ends.extend(self.named(metadata, "eom")?);
        for (role, spellings, is_end) in INFILL_ROLES {
            let named = self.named(metadata, role)?;
            let token = named.or_else(|| spellings.split(' ').find_map(|text| self.mark(text, TokenKind::Control)));
            ends.extend(token.filter(|_| is_end));
        }
        ends.extend(END_SPELLINGS.split(' ').filter_map(|text| self.mark(text, TokenKind::Control)));
        // To Qwen and Gemma this is an HTML tag, so its spelling is not enough.
        if self.find("</s>").is_some_and(|token| self.kind(token) == TokenKind::Control || Some(token) == eos) {
            ends.extend(self.mark("</s>", TokenKind::Control));
        }

        // In formats with channels, such as gpt-oss's, <|end|> closes a message and not the turn. A parser of such
        // replies needs to see these tokens, so they must print.
        for text in ["<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"] {
            self.mark(text, TokenKind::Marker);
        }
        let has_any = |texts: [&str; 2]| texts.iter().any(|text| self.find(text).is_some());
        if has_any(["<|call|>", "<|calls|>"]) && has_any(["<|return|>", "<|flush|>"]) {
            let message_end = self.mark("<|end|>", TokenKind::Marker);
            ends.retain(|&token| Some(token) != message_end);
        }

        let configured: &[i32] = metadata.get(keys::END_TOKENS)?.unwrap_or_default();
        ends.extend(configured.iter().filter_map(|&id| u32::try_from(id).ok()).filter(|&id| id < self.size()));
        ends.sort_unstable();
        ends.dedup();
        Ok(ends)
    }

    /// Gives the token with this spelling another kind, and returns it. Old GGUF files have such tokens under the wrong
    /// type. A checkpoint knows its control tokens, so there only those count.
    fn mark(&mut self, spelling: &str, kind: TokenKind) -> Option<u32> {
        let token = self.find(spelling).filter(|&token| !self.is_from_json || self.kind(token) == TokenKind::Control);
        token.inspect(|&token| self.kinds[token as usize] = kind)
    }
}

/// No file says which tokens are markers, so every tag counts that is not known as text.
fn looks_like_marker(spelling: &str) -> bool {
    let name = spelling.strip_prefix(['<', '[']).and_then(|rest| rest.strip_suffix(['>', ']']));
    name.is_some_and(|name| !HTML_TAGS.split(' ').any(|tag| tag == name.trim_start_matches('/')))
}

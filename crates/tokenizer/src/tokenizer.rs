//! The tokenizer that a model's metadata describes.

use crate::algorithm::{Algorithm, Merger, Output};
use crate::alignment::Aligned;
use crate::named_tokens::named_tokens;
use crate::normalizer::Normalizer;
use crate::post_processor::PostProcessor;
use crate::special_tokens::{ParseSpecial, SpecialTokens, TokenMatch};
use crate::string_table::StringTable;
use crate::vocabulary::Vocabulary;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use weft_core::error::{Result, ensure, error};
use weft_core::heap::zeroed;
use weft_formats::Metadata;

/// V8's longest string is about twice this.
const MAX_DECODED_BYTES: u64 = 256 << 20;

/// The limits of a template with placeholders, such as a reranker's prompt.
const MAX_TEMPLATE_BYTES: usize = 64 << 10;
const MAX_PLACEHOLDERS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct EncodeOptions {
    /// Add BOS and EOS, or CLS and SEP, where the vocabulary asks for them.
    pub add_special: bool,
    /// Turn the spellings of control tokens into those tokens.
    pub parse_special: bool,
}

impl EncodeOptions {
    fn parsing(self) -> ParseSpecial<'static> {
        if self.parse_special { ParseSpecial::All } else { ParseSpecial::UserDefinedOnly }
    }
}

pub struct Tokenizer {
    vocabulary: Vocabulary,
    /// A text passes through this field and the next three in turn.
    specials: SpecialTokens,
    normalizer: Normalizer,
    normalized_specials: SpecialTokens,
    algorithm: Algorithm,
    post_processor: PostProcessor,
    pieces: Rc<StringTable>,
    end_tokens: Vec<u32>,
    named_tokens: BTreeMap<String, u32>,
}

impl Tokenizer {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let mut vocabulary = Vocabulary::new(metadata)?;
        let (algorithm, normalizer) = Algorithm::new(metadata, &vocabulary)?;
        let post_processor = PostProcessor::new(metadata, &vocabulary, &algorithm)?;
        let end_tokens = vocabulary.mark_end_tokens(metadata, post_processor.eos)?;
        let [specials, normalized_specials] = SpecialTokens::new(metadata, &vocabulary, &normalizer)?;
        let pieces = algorithm.pieces(&vocabulary).into();
        Ok(Self {
            named_tokens: named_tokens(metadata, &vocabulary, &post_processor),
            vocabulary,
            specials,
            normalizer,
            normalized_specials,
            algorithm,
            post_processor,
            pieces,
            end_tokens,
        })
    }

    pub fn vocab_size(&self) -> usize {
        self.vocabulary.size() as usize
    }

    pub fn bos(&self) -> Option<u32> {
        self.post_processor.bos
    }

    pub fn eos(&self) -> Option<u32> {
        self.post_processor.eos
    }

    /// The tokens that the model's files name, such as "bos", "pad" and "fim_prefix".
    pub fn named_tokens(&self) -> impl Iterator<Item = (&str, u32)> {
        self.named_tokens.iter().map(|(name, &token)| (name.as_str(), token))
    }

    /// Whether BOS, or CLS, goes before a text.
    pub fn adds_bos(&self) -> bool {
        self.post_processor.opening.is_some()
    }

    /// Whether a space is put before a text, which the publisher's decoder takes off again.
    pub fn adds_space(&self) -> bool {
        self.normalizer.adds_space() || self.algorithm.adds_space()
    }

    /// Whether BOS goes before a rendered chat. `transformers` leaves that to the template. llama.cpp adds it, and the
    /// templates in GGUF files may rely on that.
    pub fn adds_bos_to_chats(&self) -> bool {
        self.adds_bos() && !self.vocabulary.is_from_json
    }

    /// The tokens that end a generation, ascending.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    pub fn encode(&self, text: &str, options: EncodeOptions) -> Vec<u32> {
        let mut tokens = Vec::from_iter(self.post_processor.opening.filter(|_| options.add_special));
        self.encode_into(text, options.parsing(), &mut tokens);
        tokens.extend(self.post_processor.closing.filter(|_| options.add_special));
        tokens
    }

    /// The tokens of [`Self::encode`], and for each the whole characters of the text that it was made from.
    pub fn encode_with_offsets(&self, text: &str, options: EncodeOptions) -> (Vec<u32>, Vec<Range<usize>>) {
        let mut tokens = Vec::from_iter(self.post_processor.opening.filter(|_| options.add_special));
        let mut offsets = vec![0..0; tokens.len()];
        let (mut merger, mut out) = (Merger::default(), Output::with_spans(&mut tokens));
        for (run, token) in parts(self.specials.find(text, options.parsing()), text.len()) {
            if let Some(token) = token {
                out.tokens.push(token);
                offsets.push(run);
                continue;
            }
            let normalized = self.normalizer.apply_aligned(Aligned::new(&text[run.clone()]), run.start == 0);
            let found = self.normalized_specials.find(&normalized.text, options.parsing());
            for (part, token) in parts(found, normalized.text.len()) {
                self.encode_part(&normalized.text[part.clone()], token, &mut merger, &mut out);
                let spans = out.spans.iter_mut().flat_map(|spans| spans.drain(..));
                offsets.extend(spans.map(|span| moved(normalized.source(moved(span, part.start)), run.start)));
            }
        }
        tokens.extend(self.post_processor.closing.filter(|_| options.add_special));
        offsets.resize(tokens.len(), text.len()..text.len());
        (tokens, offsets)
    }

    /// A cross-encoder's input, such as CLS, the first text, SEP, the second, SEP. Neither text can spell a control
    /// token. Also returns how many of the last tokens have BERT's token type 1.
    pub fn encode_pair(&self, first: &str, second: &str) -> (Vec<u32>, usize) {
        let mut tokens = Vec::from_iter(self.post_processor.opening);
        self.encode_into(first, ParseSpecial::UserDefinedOnly, &mut tokens);
        tokens.extend(&self.post_processor.between_pair);
        let second_start = tokens.len();
        self.encode_into(second, ParseSpecial::UserDefinedOnly, &mut tokens);
        tokens.extend(self.post_processor.closing);
        let typed = if self.post_processor.has_types { tokens.len() - second_start } else { 0 };
        (tokens, typed)
    }

    /// Encodes a template with a text in the place of each placeholder. `fields` pairs each placeholder with its text.
    /// Control tokens and markers come from the template alone.
    pub fn encode_with_placeholders(&self, mut template: &str, fields: &[(&str, &str)]) -> Vec<u32> {
        let (mut filled, mut quoted) = (String::new(), Vec::new());
        let first_in = |rest: &str| fields.iter().filter_map(|&field| Some((rest.find(field.0)?, field))).min();
        while let Some((start, (placeholder, text))) = first_in(template) {
            filled += &template[..start];
            quoted.extend(filled.len()..filled.len() + text.len());
            filled += text;
            template = &template[start + placeholder.len()..];
        }
        let mut tokens = Vec::new();
        self.encode_into(&(filled + template), ParseSpecial::OutsideQuotes(&quoted), &mut tokens);
        tokens
    }

    /// Appends the tokens of a text, without BOS or EOS.
    pub fn encode_into(&self, text: &str, parsing: ParseSpecial, tokens: &mut Vec<u32>) {
        let (mut merger, mut out) = (Merger::default(), Output::new(tokens, text.len()));
        for (run, token) in parts(self.specials.find(text, parsing), text.len()) {
            if let Some(token) = token {
                out.tokens.push(token);
                continue;
            }
            let normalized = self.normalizer.apply(&text[run.clone()], run.start == 0);
            for (part, token) in parts(self.normalized_specials.find(&normalized, parsing), normalized.len()) {
                self.encode_part(&normalized[part], token, &mut merger, &mut out);
            }
        }
    }

    /// Encodes normalised text, unless it is known as a special token.
    fn encode_part(&self, text: &str, special: Option<u32>, merger: &mut Merger, out: &mut Output) {
        out.start_text();
        let Some(token) = special else { return self.algorithm.encode(&self.vocabulary, text, merger, out) };
        out.start_word(text.len(), text.len());
        out.push(token, 0..text.len());
    }

    /// The control tokens and markers that a prompt spells outside the `quoted` offsets, from left to right.
    pub fn find_reserved(&self, text: &str, quoted: &[usize]) -> Vec<TokenMatch> {
        let mut found = self.specials.find(text, ParseSpecial::OutsideQuotes(quoted));
        found.retain(|&(_, token)| self.vocabulary.is_reserved(token));
        found
    }

    /// The token that a text encodes to, if that is exactly one. Control tokens are parsed.
    pub fn single_token(&self, text: &str) -> Option<u32> {
        let tokens = self.encode(text, EncodeOptions { add_special: false, parse_special: true });
        <[u32; 1]>::try_from(tokens).ok().map(|[token]| token)
    }

    /// The bytes that a token prints as, which need not be whole characters. A control token prints only if `special`
    /// is set. The token must be in the vocabulary.
    pub fn piece(&self, token: u32, special: bool) -> &[u8] {
        if special || !self.is_control(token) { self.pieces.get(token) } else { &[] }
    }

    /// The bytes of all tokens, control tokens included.
    pub fn pieces(&self) -> Rc<StringTable> {
        self.pieces.clone()
    }

    /// Whether the token prints nothing in plain text.
    pub fn is_control(&self, token: u32) -> bool {
        self.vocabulary.is_control(token)
    }

    /// Joins the tokens' pieces, and neither adds nor removes a space. Bytes that are no UTF-8 become U+FFFD.
    pub fn decode(&self, tokens: &[u32], special: bool) -> Result<String> {
        let size = self.vocabulary.size();
        let mut len = 0;
        for &token in tokens {
            ensure!(token < size, InvalidArgument, "token {token} is outside the vocabulary of {size} tokens");
            len += self.piece(token, special).len() as u64;
        }
        let limit = MAX_DECODED_BYTES >> 20;
        ensure!(len <= MAX_DECODED_BYTES, InvalidArgument, "the tokens print as {len} bytes; the limit is {limit} MiB");
        let mut bytes = zeroed(len, "the text")?.into_vec();
        bytes.clear();
        tokens.iter().for_each(|&token| bytes.extend(self.piece(token, special)));
        // `String::from_utf8_lossy` would trap if the heap had no space for its result.
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            let replacement = if chunk.invalid().is_empty() { "" } else { "\u{FFFD}" };
            text.try_reserve(chunk.valid().len() + replacement.len())
                .map_err(|_| error!(OutOfMemory, "cannot allocate {} MB for the text", len.div_ceil(1_000_000)))?;
            text.extend([chunk.valid(), replacement]);
        }
        Ok(text)
    }
}

/// Refuses a template that could make a huge prompt: each use of a placeholder is another copy of its text.
pub fn check_placeholders(template: &str, placeholders: &[&str]) -> Result<()> {
    let count: usize = placeholders.iter().map(|placeholder| template.matches(placeholder).count()).sum();
    ensure!(
        template.len() <= MAX_TEMPLATE_BYTES && count <= MAX_PLACEHOLDERS,
        InvalidModel,
        "the model's rerank template has {} bytes and {count} placeholders; the limits are {MAX_TEMPLATE_BYTES} and {MAX_PLACEHOLDERS}",
        template.len()
    );
    Ok(())
}

/// Cuts a text of `len` bytes into the tokens that were found in it, and the runs of text between them.
fn parts(found: Vec<TokenMatch>, len: usize) -> impl Iterator<Item = (Range<usize>, Option<u32>)> {
    let mut done = 0;
    let found = found.into_iter().map(|(span, token)| (span, Some(token))).chain([(len..len, None)]);
    found
        .flat_map(move |(span, token)| [(std::mem::replace(&mut done, span.end)..span.start, None), (span, token)])
        .filter(|(span, _)| !span.is_empty())
}

fn moved(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

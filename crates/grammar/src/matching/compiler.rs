//! Compiles grammars for the vocabulary of one tokenizer.

use super::distinct_keys::{DistinctKeys, JsonExtractor, RiskyTokens, Verbatim};
use super::matcher::{Compiled, Grammar};
use super::token_parser::TokenParser;
use super::token_trie::TokenTrie;
use crate::language::Language;
use crate::rules::{RuleSet, Symbol, UncountedKeys};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use weft_core::error::{Result, ensure, error};
use weft_core::pause::pause;
use weft_tokenizer::Tokenizer;

/// Holds what all grammars of a vocabulary share. Each part is built on first use, so a compiler is free until then.
pub struct GrammarCompiler {
    tokenizer: Rc<Tokenizer>,
    trie: OnceCell<Rc<TokenTrie>>,
    /// Whether some call is building the trie. The others wait for that one.
    is_building: Cell<bool>,
    /// The tokens that could repeat a key: where an object's keys are endless, and where they are limited.
    risky_tokens: [OnceCell<Rc<RiskyTokens>>; 2],
}

/// How tokens make up the text that a grammar describes.
#[derive(Clone, Copy)]
pub struct CompileOptions<'a> {
    /// The control tokens that count as their spelling. No others are ever allowed.
    pub markers: &'a [u32],
    /// Finds the JSON within the text, so that its keys can be kept distinct.
    pub extractor: &'a dyn JsonExtractor,
    /// Whether a space at the very start is the one that SentencePiece adds, and so no part of the text.
    pub drops_space: bool,
    /// The start of the text, if that is written already. The tokens go on from there.
    pub begun: &'a str,
}

impl CompileOptions<'_> {
    /// For a text that is all of its tokens' bytes, and nothing else.
    pub const PLAIN: Self = Self { markers: &[], extractor: &Verbatim, drops_space: false, begun: "" };
}

impl GrammarCompiler {
    pub fn new(tokenizer: Rc<Tokenizer>) -> Self {
        Self { tokenizer, trie: OnceCell::new(), is_building: false.into(), risky_tokens: Default::default() }
    }

    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The grammar of a text that belongs to the language as a whole.
    pub async fn compile(&self, language: Language<'_>) -> Result<Grammar> {
        let mut rules = RuleSet::default();
        let start = language.add_to(&mut rules).await?;
        self.compile_rules(rules, start, CompileOptions::PLAIN).await
    }

    /// The grammar of the texts that `start` derives.
    pub async fn compile_rules(
        &self,
        mut rules: RuleSet,
        mut start: Symbol,
        options: CompileOptions<'_>,
    ) -> Result<Grammar> {
        let (trie, end_tokens) = (self.trie().await?, Vec::from(self.tokenizer.end_tokens()));
        rules.next_step().await?;
        let mut text_tokens = trie.plain_tokens.clone();
        options.markers.iter().for_each(|&token| text_tokens.allow_token(token));
        let mut distinct_keys = (rules.uncounted_keys != UncountedKeys::None).then(|| {
            let are_limited = rules.uncounted_keys == UncountedKeys::Limited;
            let find = || RiskyTokens::new(trie, are_limited).into();
            DistinctKeys::new(self.risky_tokens[usize::from(are_limited)].get_or_init(find).clone(), options.extractor)
        });
        if options.drops_space {
            let parts = [rules.literal(" "), start];
            start = rules.sequence(&parts);
        }

        let mut parser = TokenParser::new(trie.clone(), rules, start).await?;
        let fits = parser.consume_text(options.begun).await?
            && distinct_keys.as_mut().is_none_or(|keys| keys.consume_text(options.begun));
        if !fits {
            let message = "the message that is continued does not begin as the response_format demands";
            return Err(error!(InvalidArgument, "{message}").at("continue_final_message"));
        }
        let mut first_tokens = parser.wait_for_allowed(&text_tokens, &end_tokens).await?;
        if let Some(keys) = distinct_keys.as_ref().filter(|_| !options.begun.is_empty()) {
            for token in keys.doubtful(&first_tokens) {
                pause().await;
                first_tokens.set(token as usize, keys.allows(&mut parser.earley, token));
            }
        }
        let mut after_space = None;
        if options.drops_space {
            let parser = after_space.insert(parser.try_clone()?);
            ensure!(!first_tokens.is_zero(), InvalidArgument, "no text fits the grammar");
            parser.consume(b" ")?;
            let next = parser.wait_for_allowed(&text_tokens, &end_tokens).await?;
            ensure!(!next.is_zero(), InvalidArgument, "no text fits the grammar");
            let is_unspaced = |&token: &u32| !trie.token(token).starts_with(b" ");
            next.iter().filter(is_unspaced).for_each(|token| first_tokens.allow_token(token));
        }
        ensure!(!first_tokens.is_zero(), InvalidArgument, "no text fits the grammar");
        Ok(Grammar(Compiled { parser, after_space, first_tokens, text_tokens, end_tokens, distinct_keys }.into()))
    }

    async fn trie(&self) -> Result<&Rc<TokenTrie>> {
        while self.is_building.get() {
            pause().await;
        }
        if let Some(trie) = self.trie.get() {
            return Ok(trie);
        }
        self.is_building.set(true);
        // If this call is aborted or fails, the next one starts again.
        let _done = ClearOnDrop(&self.is_building);
        let trie = TokenTrie::new(&self.tokenizer).await?;
        Ok(self.trie.get_or_init(|| trie.into()))
    }
}

struct ClearOnDrop<'a>(&'a Cell<bool>);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

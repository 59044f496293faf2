//! Compiles grammars for the vocabulary of one tokenizer.

use super::distinct_keys::{DistinctKeys, JsonExtractor, RiskyTokens, Verbatim};
use super::matcher::{Compiled, Grammar};
use super::token_parser::TokenParser;
use super::token_trie::TokenTrie;
use crate::language::Language;
use crate::rules::{RuleSet, Symbol, UncountedKeys};
use std::cell::OnceCell;
use std::rc::Rc;
use weft_core::error::{Result, ensure};
use weft_tokenizer::Tokenizer;

/// Holds what all grammars of a vocabulary share. Each part is built on first use, so a compiler is free until then.
pub struct GrammarCompiler {
    tokenizer: Rc<Tokenizer>,
    trie: OnceCell<TokenTrie>,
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
}

impl GrammarCompiler {
    pub fn new(tokenizer: Rc<Tokenizer>) -> Self {
        Self { tokenizer, trie: OnceCell::new(), risky_tokens: Default::default() }
    }

    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The grammar of a text that belongs to the language as a whole.
    pub fn compile(&self, language: Language<'_>) -> Result<Grammar> {
        let mut rules = RuleSet::default();
        let start = language.add_to(&mut rules)?;
        self.compile_rules(rules, start, CompileOptions { markers: &[], extractor: &Verbatim, drops_space: false })
    }

    /// The grammar of the texts that `start` derives.
    pub fn compile_rules(&self, mut rules: RuleSet, mut start: Symbol, options: CompileOptions<'_>) -> Result<Grammar> {
        let trie = self.trie()?;
        let (vocabulary, end_tokens) = (trie.factory.tok_env(), Vec::from(self.tokenizer.end_tokens()));
        let (tokens, mut text_tokens) = (vocabulary.tok_trie(), trie.plain_tokens.clone());
        options.markers.iter().for_each(|&token| text_tokens.allow_token(token));
        let distinct_keys = (rules.uncounted_keys != UncountedKeys::None).then(|| {
            let are_limited = rules.uncounted_keys == UncountedKeys::Limited;
            let find = || RiskyTokens::new(vocabulary, are_limited).into();
            DistinctKeys::new(self.risky_tokens[usize::from(are_limited)].get_or_init(find).clone(), options.extractor)
        });
        let space = tokens.token_id(b" ").filter(|_| options.drops_space);
        if space.is_some() {
            let parts = [rules.literal(" "), start];
            start = rules.sequence(&parts);
        }

        let mut parser = TokenParser::new(&trie.factory, rules, start)?;
        let mut first_tokens = parser.allowed(&text_tokens, &end_tokens)?;
        let mut after_space = None;
        if let Some(space) = space {
            let parser = after_space.insert(parser.clone());
            parser.consume(space)?;
            let next = parser.allowed(&text_tokens, &end_tokens)?;
            ensure!(!next.is_zero(), InvalidArgument, "no text fits the grammar");
            let is_unspaced = |&token: &u32| !tokens.token(token).starts_with(b" ");
            next.iter().filter(is_unspaced).for_each(|token| first_tokens.allow_token(token));
        }
        ensure!(!first_tokens.is_zero(), InvalidArgument, "no text fits the grammar");
        Ok(Grammar(Compiled { parser, after_space, first_tokens, text_tokens, end_tokens, distinct_keys }.into()))
    }

    fn trie(&self) -> Result<&TokenTrie> {
        if let Some(trie) = self.trie.get() {
            return Ok(trie);
        }
        TokenTrie::new(&self.tokenizer).map(|trie| self.trie.get_or_init(|| trie))
    }
}

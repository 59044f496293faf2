//! The format of one request's replies: their structure, their compiled grammar, and the tokens of their markers.

use super::parser::ReplyParser;
use super::spec::{Reasoning, ReplySpec};
use super::structure::{ReplyStructure, ToolCalls};
use super::tools::{Tool, Unenforced};
use super::{grammar, options};
use crate::markers::ReasoningMarkers;
use crate::tool_formats::ToolFormat;
use std::rc::Rc;
use weft_core::error::{Code, Error, Result};
use weft_grammar::{CompileOptions, Grammar, GrammarCompiler, Language, RuleSet};
use weft_tokenizer::Tokenizer;

/// How to constrain and read the replies to one request. Clones are cheap.
#[derive(Clone)]
pub struct ReplyFormat {
    structure: Rc<ReplyStructure>,
    grammar: Option<Grammar>,
    /// The tokens that spell the markers of reasoning and of tool calls.
    markers: Vec<u32>,
}

impl ReplyFormat {
    pub async fn new(compiler: &GrammarCompiler, spec: ReplySpec) -> Result<Self> {
        let ReplySpec { response_format, reasoning, is_exact, drops_space, has_raw_reasoning, .. } = spec;
        let language = options::response_language(response_format.as_ref())?;
        if spec.is_plain {
            return Self::plain(compiler, language).await;
        }
        let (is_content_json, calls) = (matches!(language, Some(Language::JsonSchema(_))), None);
        let mut structure =
            ReplyStructure { reasoning, calls, is_exact, is_content_json, drops_space, has_raw_reasoning };
        if let Some((callable, format)) = spec.tools {
            let format = ToolFormat::numbered(format);
            structure.calls = Some(ToolCalls::new(compiler.tokenizer(), format, callable, language.is_some()).await?);
        }
        loop {
            let outcome = Self::compile(compiler, structure.clone().into(), language, &spec.begun).await;
            let error = outcome.as_ref().err().filter(|error| may_be_due_to_tools(error));
            let Some((error, calls)) = error.zip(structure.calls.as_mut()) else { return outcome };
            if !loosen(compiler, calls, error).await? {
                return outcome;
            }
        }
    }

    async fn compile(
        compiler: &GrammarCompiler,
        structure: Rc<ReplyStructure>,
        language: Option<Language<'_>>,
        begun: &str,
    ) -> Result<Self> {
        let (tokenizer, &ReplyStructure { reasoning, is_exact, drops_space, .. }) = (compiler.tokenizer(), &*structure);
        let spellings = reasoning.iter().flat_map(|reasoning| &reasoning.markers().tokens);
        let spellings = spellings.chain(structure.calls.iter().flat_map(|calls| calls.format.tokens));
        let tokens = spellings.filter_map(|spelling| tokenizer.single_token(spelling));
        let markers = Vec::from_iter(tokens.filter(|token| !tokenizer.end_tokens().contains(token)));
        let extractor = &ReplyParser::new(structure.clone());
        // Where the answer is not exact, the grammar takes spaces at its start anyway.
        let compile_options =
            CompileOptions { markers: &markers, extractor, drops_space: drops_space && is_exact, begun };
        let mut compiled = None;
        if let Some((rules, start)) = grammar::rules(&structure, language).await? {
            compiled = Some(compiler.compile_rules(rules, start, compile_options).await?);
        }
        Ok(Self { structure, grammar: compiled, markers })
    }

    async fn plain(compiler: &GrammarCompiler, language: Option<Language<'_>>) -> Result<Self> {
        let mut grammar = None;
        if let Some(language) = language {
            grammar = Some(compiler.compile(language).await.map_err(|error| error.at("response_format"))?);
        }
        Ok(Self { structure: Rc::default(), grammar, markers: Vec::new() })
    }

    /// What calls are not held to, of their tools' schemas.
    pub fn unenforced(&self) -> Vec<Unenforced> {
        self.structure.calls.iter().flat_map(|calls| &calls.tools).flat_map(Tool::unenforced).collect()
    }

    /// The grammar that the reply is held to, or `None` where it is free.
    pub fn grammar(&self) -> Option<&Grammar> {
        self.grammar.as_ref()
    }

    /// The markers of the reasoning that the reply may begin with.
    pub fn reasoning_markers(&self) -> Option<&'static ReasoningMarkers> {
        self.structure.reasoning.map(Reasoning::markers)
    }

    /// The bytes to give the parser for a token. Of the control tokens, only this format's markers have any.
    pub fn piece<'t>(&self, tokenizer: &'t Tokenizer, token: u32) -> &'t [u8] {
        tokenizer.piece(token, self.markers.contains(&token))
    }

    pub fn parser(&self) -> ReplyParser {
        ReplyParser::new(self.structure.clone())
    }
}

fn may_be_due_to_tools(error: &Error) -> bool {
    error.code != Code::OutOfMemory && error.param.as_deref() != Some("response_format")
}

/// After the grammar has failed, gives up the schemas that fail by themselves. If there are none, the tools are too much
/// together, and the larger half goes. Returns whether anything was left to give up.
async fn loosen(compiler: &GrammarCompiler, calls: &mut ToolCalls, error: &Error) -> Result<bool> {
    let mut tools = Vec::from_iter(calls.tools.iter_mut().filter(|tool| tool.can_be_loosened()));
    for tool in &mut tools {
        let mut rules = RuleSet::default();
        let failure = match tool.add_to(&mut rules, calls.format.notation).await {
            Ok(start) => compiler.compile_rules(rules, start, CompileOptions::PLAIN).await.err(),
            Err(error) => Some(error),
        };
        if let Some(error) = failure {
            tool.loosen(error).await?;
        }
    }
    if tools.iter().all(|tool| tool.can_be_loosened()) {
        for _ in 0..tools.len().div_ceil(2) {
            let largest = tools.iter_mut().max_by_key(|tool| tool.size).expect("there are tools");
            largest.loosen(error.clone()).await?;
        }
    }
    Ok(!tools.is_empty())
}

//! The format of one request's replies: their structure, their compiled grammar, and the tokens of their markers.

use super::options::ReplyOptions;
use super::parser::ReplyParser;
use super::structure::{Reasoning, ReplyStructure, ToolCalls, continued_content};
use super::tools::{Tool, Unenforced};
use super::{grammar, options};
use crate::markers::ReasoningMarkers;
use crate::request::ChatRequest;
use crate::tool_formats::ToolFormat;
use serde_json::Value as Json;
use std::rc::Rc;
use weft_core::error::{Code, Error, Result, error};
use weft_grammar::{CompileOptions, Grammar, GrammarCompiler, Language, RuleSet, Verbatim};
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
    pub(crate) fn new(
        compiler: &GrammarCompiler,
        (template, tool_format): (&str, &'static ToolFormat),
        request: &ChatRequest,
        prompt: &str,
        options: &ReplyOptions,
    ) -> Result<Self> {
        let tokenizer = compiler.tokenizer();
        let language = options::response_language(options.response_format.as_ref())?;
        let calls = ToolCalls::new(tokenizer, tool_format, request, options, language.is_some())?;
        let is_exact = language.is_some() || calls.as_ref().is_some_and(ToolCalls::are_forced);
        // A model without a token for the marker was not trained to reason so, and would only stray into it.
        let is_possible = |reasoning: &Reasoning| {
            reasoning.is_open || !is_exact || tokenizer.single_token(reasoning.markers.tokens[0]).is_some()
        };
        let reasoning = Reasoning::new(tokenizer, template, request, prompt).filter(is_possible);
        let is_in_answer = continued_content(request).is_some() && reasoning.is_none();
        if is_exact && is_in_answer {
            let message =
                "a message that is continued cannot be held to a response_format or a forced call; open a new turn";
            return Err(error!(Unsupported, "{message}").at("continue_final_message"));
        }
        let is_content_json = matches!(language, Some(Language::JsonSchema(_)));
        let drops_space = tokenizer.adds_space() && continued_content(request).is_none();
        let has_raw_reasoning = options.raw_reasoning;
        let mut structure =
            ReplyStructure { reasoning, calls, is_exact, is_content_json, drops_space, has_raw_reasoning };
        loop {
            let outcome = Self::compile(compiler, structure.clone().into(), language);
            let error = outcome.as_ref().err().filter(|error| may_be_due_to_tools(error));
            if !error.zip(structure.calls.as_mut()).is_some_and(|(error, calls)| loosen(compiler, calls, error)) {
                return outcome;
            }
        }
    }

    fn compile(
        compiler: &GrammarCompiler,
        structure: Rc<ReplyStructure>,
        language: Option<Language<'_>>,
    ) -> Result<Self> {
        let (tokenizer, &ReplyStructure { reasoning, is_exact, drops_space, .. }) = (compiler.tokenizer(), &*structure);
        let spellings = reasoning.iter().flat_map(|reasoning| &reasoning.markers.tokens);
        let spellings = spellings.chain(structure.calls.iter().flat_map(|calls| calls.format.tokens));
        let tokens = spellings.filter_map(|spelling| tokenizer.single_token(spelling));
        let markers = Vec::from_iter(tokens.filter(|token| !tokenizer.end_tokens().contains(token)));
        let extractor = &ReplyParser::new(structure.clone());
        // Where the answer is not exact, the grammar takes spaces at its start anyway.
        let compile_options = CompileOptions { markers: &markers, extractor, drops_space: drops_space && is_exact };
        let compile = |(rules, start)| compiler.compile_rules(rules, start, compile_options);
        let grammar = grammar::rules(&structure, language)?.map(compile).transpose()?;
        Ok(Self { structure, grammar, markers })
    }

    /// The format of a reply that is nothing but text, as in `completions`.
    pub fn plain(compiler: &GrammarCompiler, response_format: Option<&Json>) -> Result<Self> {
        let grammar = options::response_language(response_format)?.map(|language| compiler.compile(language));
        let grammar = grammar.transpose().map_err(|error| error.at("response_format"))?;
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
        self.structure.reasoning.map(|reasoning| reasoning.markers)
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
fn loosen(compiler: &GrammarCompiler, calls: &mut ToolCalls, error: &Error) -> bool {
    let mut tools = Vec::from_iter(calls.tools.iter_mut().filter(|tool| tool.can_be_loosened()));
    for tool in &mut tools {
        let (mut rules, options) =
            (RuleSet::default(), CompileOptions { markers: &[], extractor: &Verbatim, drops_space: false });
        let start = tool.add_to(&mut rules, calls.format.notation);
        if let Err(error) = start.and_then(|start| compiler.compile_rules(rules, start, options)) {
            tool.loosen(error);
        }
    }
    if tools.iter().all(|tool| tool.can_be_loosened()) {
        for _ in 0..tools.len().div_ceil(2) {
            tools.iter_mut().max_by_key(|tool| tool.size).into_iter().for_each(|tool| tool.loosen(error.clone()));
        }
    }
    !tools.is_empty()
}

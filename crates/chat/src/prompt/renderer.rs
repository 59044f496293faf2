//! Renders a conversation so that all of it reaches the prompt, or says what cannot.

use super::loss::{FieldKind, LossCheck, RequestField, survives};
use super::rendered::RenderedPrompt;
use super::repairs::{Repair, Repairs};
use super::signals::TemplateSignals;
use super::stand_ins::{Hiding, StandIns};
use super::variables::{template_variables, wants_parts};
use super::{content, definitions, rearranging};
use crate::jinja;
use crate::request::{ChatRequest, Ending, Pictures};
use crate::tool_formats::TemplateTools;
use serde_json::{Value as Json, json};
use std::rc::Rc;
use weft_core::error::{Error, Result, error};
use weft_tokenizer::Tokenizer;

pub struct Renderer<'a> {
    tokenizer: &'a Tokenizer,
    template: &'a str,
    signals: TemplateSignals<'a>,
    tools: TemplateTools,
    request: &'a ChatRequest,
    budget: &'a jinja::Budget,
}

/// Why an attempt gave no prompt.
enum RenderProblem {
    Failed(Error),
    Lost(Rc<RequestField>),
}

impl From<Error> for RenderProblem {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl RenderProblem {
    fn lost_kind(&self) -> Option<FieldKind> {
        if let Self::Lost(field) = self { Some(field.kind) } else { None }
    }

    /// Of two problems, the one that tells the caller more. A later failure may be due only to the repair that was
    /// tried.
    fn or(self, later: Self) -> Self {
        if later.lost_kind().is_some() { later } else { self }
    }
}

impl<'a> Renderer<'a> {
    pub fn new(
        tokenizer: &'a Tokenizer,
        template: &'a str,
        tools: TemplateTools,
        request: &'a ChatRequest,
        budget: &'a jinja::Budget,
    ) -> Self {
        Self { tokenizer, template, signals: TemplateSignals::of(template), tools, request, budget }
    }

    /// If Weft `reads_reply`, the model must call tools in a format that Weft knows, even where the template has another.
    pub fn prompt(&self, reads_reply: bool) -> Result<RenderedPrompt> {
        let mut repairs = Repairs::default();
        if reads_reply && self.request.has_tools() && !self.tools.is_native {
            repairs = repairs.with(Repair::DescribeTools, self.tools);
        }
        if wants_parts(self.request, self.template) {
            repairs = repairs.with(Repair::KeepParts, self.tools);
        }
        let mut prompt = match self.request.pictures() {
            Some(pictures) => self.with_pictures(repairs, pictures)?,
            None => self.with_definitions(repairs)?,
        };
        if self.request.forbids_reasoning() {
            prompt.close_reasoning();
        }
        Ok(prompt)
    }

    /// The template places the pictures if it can. Otherwise they stand in the text, as llama.cpp always has them.
    fn with_pictures(&self, repairs: Repairs, pictures: &Pictures) -> Result<RenderedPrompt> {
        if let Some(prompt) = self.with_definitions(repairs).ok().and_then(|prompt| prompt.with_pictures(pictures)) {
            return Ok(prompt);
        }
        let lost = || error!(Unsupported, "the chat template does not write each picture once").at("messages");
        self.with_definitions(repairs.with(Repair::WritePictures, self.tools))?.with_pictures(pictures).ok_or_else(lost)
    }

    fn with_definitions(&self, repairs: Repairs) -> Result<RenderedPrompt> {
        let prompt = self.with_any_repairs(repairs).map_err(|problem| match problem {
            RenderProblem::Failed(error) => error,
            RenderProblem::Lost(field) => field.refusal(),
        })?;
        if definitions::are_lost(self.request.tools.as_deref().unwrap_or_default(), &prompt.text) {
            return Ok(self.with_any_repairs(repairs.with(Repair::InlineDefinitions, self.tools)).unwrap_or(prompt));
        }
        Ok(prompt)
    }

    /// Adds repairs until the template takes the conversation, and then drops those that made no difference.
    fn with_any_repairs(&self, fixed: Repairs) -> Result<RenderedPrompt, RenderProblem> {
        let all = |added: &[Repair]| added.iter().fold(fixed, |repairs, &repair| repairs.with(repair, self.tools));
        let (mut added, mut earlier) = (Vec::new(), None::<RenderProblem>);
        let mut prompt = loop {
            let problem = match self.in_any_form(all(&added)) {
                Ok(prompt) => break prompt,
                Err(problem) => problem,
            };
            let next = self.next_repair(all(&added), &problem);
            // Inserting turns is a poor guess where a template only wants its arguments as text.
            if next == Some(Repair::Alternate)
                && let Ok(prompt) = self.in_any_form(all(&added).with(Repair::KeepArguments, self.tools))
            {
                added.push(Repair::KeepArguments);
                break prompt;
            }
            let problem = if let Some(earlier) = earlier { earlier.or(problem) } else { problem };
            let Some(next) = next else { return Err(problem) };
            added.push(next);
            earlier = Some(problem);
        };
        let all_but_last = added[..added.len().saturating_sub(1)].to_vec();
        for repair in all_but_last {
            let fewer = Vec::from_iter(added.iter().copied().filter(|&other| other != repair));
            if let Ok(plainer) = self.in_any_form(all(&fewer)) {
                (prompt, added) = (plainer, fewer);
            }
        }
        Ok(prompt)
    }

    /// The first repair that could help with a problem, and that changes anything in this conversation.
    fn next_repair(&self, repairs: Repairs, problem: &RenderProblem) -> Option<Repair> {
        if matches!(problem, RenderProblem::Failed(error) if error.param.as_deref() != Some("messages")) {
            return None;
        }
        let repaired = |repairs| {
            let mut variables = template_variables(self.request, self.template, repairs).ok()?;
            rearranging::apply(&mut variables, repairs, self.template, self.tools.format);
            Some(variables)
        };
        let before = repaired(repairs)?;
        let mut untried =
            Repair::candidates(problem.lost_kind()).iter().copied().filter(|&repair| !repairs.has(repair));
        untried.find(|&repair| repaired(repairs.with(repair, self.tools)).is_some_and(|after| after != before))
    }

    fn in_any_form(&self, repairs: Repairs) -> Result<RenderedPrompt, RenderProblem> {
        let prompt = self.attempt(repairs)?;
        // Given null for a content, most templates fail or print "None", but some rightly leave out a turn.
        let has_null = self.request.messages.iter().any(|message| message["content"].is_null());
        let with_null = has_null.then(|| self.attempt(repairs.with(Repair::KeepNull, self.tools)).ok()).flatten();
        Ok(with_null.filter(|with_null| with_null.text.len() < prompt.text.len()).unwrap_or(prompt))
    }

    /// Renders up to three times: with all brackets hidden, with labels to see what is lost, and with only tags hidden.
    /// Several pictures take a fourth, which shows their order.
    fn attempt(&self, repairs: Repairs) -> Result<RenderedPrompt, RenderProblem> {
        let variables = template_variables(self.request, self.template, repairs)?;
        let serialized = variables.to_string();
        let mut stand_ins = StandIns::new(self.tokenizer, &self.signals, [self.template, &serialized]);
        let [cut, open, close] =
            [stand_ins.unused_character()?, stand_ins.unused_character()?, stand_ins.unused_character()?];
        let (guarded, plainer) =
            (stand_ins.apply(&variables, Hiding::Brackets)?, stand_ins.apply(&variables, Hiding::Tags)?);
        let plainer = Some(plainer).filter(|plainer| *plainer != guarded);
        let picture_count = self.request.pictures().map_or(0, |pictures| pictures.lengths.len());
        let numbered = (picture_count > 1).then(|| with_numbers_for_pictures(guarded.clone(), [open, close]));
        let mut labelled = guarded.clone();
        let check = LossCheck::new(&mut labelled, &self.signals, [open, close]);

        let render = |variables: Json| {
            let unescaped = stand_ins.characters().chain([cut, open, close]).collect();
            let settings =
                jinja::RenderSettings { now: self.request.now, input_bytes: serialized.len(), stand_ins: unescaped };
            self.render(variables, repairs, cut, settings)
        };
        let text = render(guarded).map_err(|error| error.reworded(|message| stand_ins.restore(message).text))?;
        if let Some(field) = check.first_loss(&text, render(labelled).ok().as_deref()) {
            return Err(RenderProblem::Lost(field));
        }

        // The template may have looked for a bracket that was hidden. What it makes of the text with its brackets is
        // preferred, unless that loses text, or changes the control tokens and markers.
        let guarded = stand_ins.restore(&text);
        let plainer = plainer.and_then(|plainer| render(plainer).ok()).map(|text| stand_ins.restore(&text));
        let is_better = |plainer: &RenderedPrompt| {
            plainer.text != guarded.text
                && survives(&guarded.text, &plainer.text)
                && plainer.reserved_tokens(self.tokenizer).eq(guarded.reserved_tokens(self.tokenizer))
        };
        // Repairs and templates may move messages, and all placeholders look alike.
        let picture_order = match numbered {
            Some(numbered) => {
                render(numbered)?.split(open).filter_map(|rest| rest.split_once(close)?.0.parse().ok()).collect()
            }
            None => vec![0; picture_count],
        };
        Ok(RenderedPrompt { picture_order, ..plainer.filter(is_better).unwrap_or(guarded) })
    }

    /// To continue the last message, `cut` is put after it, and the text ends there.
    fn render(
        &self,
        mut variables: Json,
        repairs: Repairs,
        cut: char,
        settings: jinja::RenderSettings,
    ) -> Result<String> {
        if let Some(pictures) = self.request.pictures().filter(|_| repairs.has(Repair::WritePictures)) {
            let messages = variables["messages"].as_array_mut().into_iter().flatten();
            messages.for_each(|message| content::write_pictures(&mut message["content"], &pictures.placeholder));
        }
        let continues = self.request.ending == Ending::Continue;
        if let Some(last) = variables["messages"].as_array_mut().and_then(|all| all.last_mut()).filter(|_| continues) {
            content::texts(&mut last["content"]).last().into_iter().for_each(|text| text.extend([cut, ' ']));
        }
        rearranging::apply(&mut variables, repairs, self.template, self.tools.format);
        self.add_special_tokens(&mut variables);
        let text = jinja::render(self.template, &variables, settings, self.budget)?;
        if continues { up_to(&text, cut).map(String::from) } else { Ok(text) }
    }

    /// `transformers` passes the spelling of each token that the tokenizer names, such as `eos_token`.
    fn add_special_tokens(&self, variables: &mut Json) {
        let named = self.tokenizer.named_tokens().map(|(name, token)| (name, self.tokenizer.piece(token, true)));
        // As in llama.cpp, these two are empty where the model has none.
        for (name, spelling) in named.chain([("bos", &[][..]), ("eos", &[])]) {
            let name = format!("{name}_token");
            if variables.get(&name).is_none() {
                variables[name] = String::from_utf8_lossy(spelling).into();
            }
        }
    }
}

/// Makes each picture into a part of text, with its number between the two marks.
fn with_numbers_for_pictures(mut variables: Json, [open, close]: [char; 2]) -> Json {
    let messages = variables["messages"].as_array_mut().into_iter().flatten();
    for (number, part) in messages.flat_map(|message| content::pictures(&mut message["content"])).enumerate() {
        *part = json!({ "type": "text", "text": format!("{open}{number}{close}") });
    }
    variables
}

/// The text before the mark that was appended, with a space, to the last message.
fn up_to(text: &str, mark: char) -> Result<&str> {
    let dropped = || error!(InvalidArgument, "the last message cannot be continued: the chat template leaves it out");
    let (before, after) = text.rsplit_once(mark).ok_or_else(dropped)?;
    // A template that trimmed that space would have trimmed the message's own.
    Ok(if after.starts_with(' ') { before } else { before.trim_end() })
}

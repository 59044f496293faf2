//! Finds out whether all of a conversation reaches the prompt. Templates drop what they have no place for, in silence.
//!
//! Looking for each text in the prompt would not do, since a dropped "Yes" may well occur elsewhere. So the template is
//! rendered once more, with a numbered label around each text. Each label must come out, and its text with it.

use super::content;
use super::signals::{TemplateSignals, leading_tag, reasoning_len};
use serde_json::Value as Json;
use std::rc::Rc;
use weft_core::error::{Error, error};

/// Fields in which other APIs put a part of the conversation.
const FOREIGN_FIELDS: [&str; 6] = ["function_call", "toolCalls", "tool_responses", "parts", "images", "audio"];

/// What kind of text was lost, as far as that decides the repair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldKind {
    System,
    TextBesideCalls,
    Call,
    Result,
    Name,
    Tool,
    /// Any other content.
    Text,
    Other,
}

/// A field of the request.
pub struct RequestField {
    pub kind: FieldKind,
    path: String,
    /// The role of the message whose content it is, if it is one.
    role: Option<String>,
}

impl RequestField {
    pub fn refusal(&self) -> Error {
        let (path, role) =
            (&self.path, self.role.as_ref().map(|role| format!(", whose role is {role}")).unwrap_or_default());
        let way_out = "put its text into a user's message, or pass another template";
        error!(InvalidArgument, "the chat template leaves out or changes {path}{role}; {way_out}").at(path)
    }
}

pub struct LossCheck<'a> {
    signals: &'a TemplateSignals<'a>,
    /// A label is `open`, a number, `open`, the text and `close`.
    open: char,
    close: char,
    /// The text of each label, by its number. Each template prints numbers, booleans and null in its own way, so their
    /// labels have an empty text.
    texts: Vec<(String, Rc<RequestField>)>,
}

impl<'a> LossCheck<'a> {
    /// Puts the labels into a template's variables, which have their stand-ins already.
    pub fn new(variables: &mut Json, signals: &'a TemplateSignals, [open, close]: [char; 2]) -> Self {
        let mut check = Self { signals, open, close, texts: Vec::new() };
        let has_speakers = has_speakers(&variables["messages"]);
        for (index, message) in items(variables, "messages").enumerate() {
            check.message(message, &format!("messages[{index}]"), has_speakers);
        }
        for (index, tool) in items(variables, "tools").enumerate() {
            check.label(function(tool).get_mut("name"), FieldKind::Tool, format!("tools[{index}]"));
        }
        for (index, document) in items(variables, "documents").enumerate() {
            let text = if document.get("text").is_some() { document.get_mut("text") } else { Some(document) };
            check.label(text, FieldKind::Other, format!("documents[{index}]"));
        }
        check
    }

    /// The first field whose text is not in `prompt`. `labelled` is what the template made of the labelled variables,
    /// unless it failed on them, as one that computes with an argument would.
    pub fn first_loss(&self, prompt: &str, labelled: Option<&str>) -> Option<Rc<RequestField>> {
        let mut has_arrived = vec![false; self.texts.len()];
        let mut cursor = 0;
        // Texts come in the same order in both renderings, so this search is nearly always linear.
        let mut is_in_prompt = |text: &str| {
            let found = prompt[cursor..].find(text).map(|at| cursor + at).or_else(|| prompt.find(text));
            found.inspect(|at| cursor = at + text.len()).is_some()
        };
        for (number, written) in self.labels(labelled.unwrap_or_default()) {
            if let Some((text, _)) = self.texts.get(number) {
                has_arrived[number] |= survives(text, written) && (is_in_prompt(written) || is_in_prompt(text));
            }
        }
        let mut is_lost = |number: usize, text: &str| match labelled {
            Some(_) => !has_arrived[number],
            None => !is_in_prompt(text) && !is_in_prompt(Json::from(text).to_string().trim_matches('"')),
        };
        let lost = self.texts.iter().enumerate().find(|(number, (text, _))| is_lost(*number, text));
        lost.map(|(_, (_, field))| field.clone())
    }

    fn labels<'t>(&self, labelled: &'t str) -> impl Iterator<Item = (usize, &'t str)> {
        labelled.split_inclusive(self.close).filter_map(|chunk| {
            let (before, text) = chunk.strip_suffix(self.close)?.rsplit_once(self.open)?;
            Some((before.rsplit_once(self.open)?.1.parse().ok()?, text))
        })
    }

    fn message(&mut self, message: &mut Json, path: &str, has_speakers: bool) {
        let role = message["role"].clone();
        let kind = match role.as_str() {
            Some("system" | "developer") => FieldKind::System,
            Some("tool") => FieldKind::Result,
            _ if message["tool_calls"].is_array() => FieldKind::TextBesideCalls,
            _ => FieldKind::Text,
        };
        let field = RequestField { kind, path: path.into(), role: Some(role.to_string()) }.into();
        for (index, text) in content::texts(&mut message["content"]).enumerate() {
            // Templates leave out earlier reasoning on purpose.
            let answer = text.split_off(if role == "assistant" && index == 0 { reasoning_len(text) } else { 0 });
            *text += &self.labelled(&answer, &field);
        }
        for (index, call) in items(message, "tool_calls").enumerate() {
            for key in ["name", "arguments"] {
                self.label(function(call).get_mut(key), FieldKind::Call, format!("{path}.tool_calls[{index}]"));
            }
        }
        if has_speakers && role != "tool" {
            self.label(message.get_mut("name"), FieldKind::Name, format!("{path}.name"));
        }
        for key in FOREIGN_FIELDS {
            self.label(message.get_mut(key), FieldKind::Other, format!("{path}.{key}"));
        }
    }

    fn label(&mut self, value: Option<&mut Json>, kind: FieldKind, path: String) {
        if let Some(value) = value.filter(|value| !value.is_null()) {
            self.label_leaves(value, &RequestField { kind, path, role: None }.into());
        }
    }

    fn label_leaves(&mut self, value: &mut Json, field: &Rc<RequestField>) {
        match value {
            Json::String(text) => *text = self.labelled(text, field),
            Json::Array(items) => items.iter_mut().for_each(|item| self.label_leaves(item, field)),
            Json::Object(fields) => fields.values_mut().for_each(|item| self.label_leaves(item, field)),
            _ => *value = self.wrap("", field).into(),
        }
    }

    /// A template may take away the whitespace around a text, and the tags and switches that it is allowed to see. So
    /// each run between those has its own label.
    fn labelled(&mut self, text: &str, field: &Rc<RequestField>) -> String {
        let signals = self.signals;
        let signal = |at: usize| leading_tag(&text[at..]).or_else(|| signals.switch(text, at)).map(|it| (at, it));
        let found = text.match_indices(['<', '[', '/']).filter_map(|(at, _)| signal(at));
        let (mut labelled, mut done) = (String::new(), 0);
        for (at, signal) in found.chain([(text.len(), "")]) {
            let Some(run) = text.get(done..at) else { continue };
            let inner = run.trim_matches(is_blank);
            labelled += &if inner.is_empty() { run.into() } else { run.replacen(inner, &self.wrap(inner, field), 1) };
            labelled += signal;
            done = at + signal.len();
        }
        labelled
    }

    fn wrap(&mut self, text: &str, field: &Rc<RequestField>) -> String {
        let (Self { open, close, .. }, number) = (&*self, self.texts.len());
        let label = format!("{open}{number}{open}{text}{close}");
        self.texts.push((text.into(), field.clone()));
        label
    }
}

/// Whether `written` has all of `text`, in order. Templates may escape a text, and change its whitespace.
pub fn survives(text: &str, written: &str) -> bool {
    let has_escapes = ["\\u", "\\U", "\\x"].iter().any(|escape| written.contains(escape));
    let may_change = |c: char| is_blank(c) || "<>&'\"".contains(c) || (has_escapes && !c.is_ascii());
    let mut written = written.chars().flat_map(char::to_lowercase);
    text.chars().filter(|&c| !may_change(c)).flat_map(char::to_lowercase).all(|c| written.any(|other| other == c))
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control()
}

/// Whether the messages' names tell two speakers of one role apart. Only then must they reach the prompt.
fn has_speakers(messages: &Json) -> bool {
    ["system", "user", "assistant"].into_iter().any(|role| {
        let of_role = messages.as_array().into_iter().flatten().filter(|message| message["role"] == role);
        // Clients name only some turns of one assistant, but a user without a name is someone else.
        let mut names = of_role.map(|message| message["name"].as_str()).filter(|name| name.is_some() || role == "user");
        names.next().is_some_and(|first| names.any(|name| name != first))
    })
}

fn items<'j>(object: &'j mut Json, key: &str) -> impl Iterator<Item = &'j mut Json> + use<'j> {
    object.get_mut(key).and_then(Json::as_array_mut).into_iter().flatten()
}

/// The `function` of a tool or a call. `transformers` also takes them without that wrapper.
fn function(wrapper: &mut Json) -> &mut Json {
    if wrapper.get("function").is_some() { &mut wrapper["function"] } else { wrapper }
}

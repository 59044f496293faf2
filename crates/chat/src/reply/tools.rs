//! The tools that a reply may call. Only their schemas are read, and one that is not `strict` never fails a request: it
//! is held to all that can be enforced, and the rest is reported.

use super::options::{ReplyOptions, only_fields};
use crate::tool_formats::is_in_name;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use std::rc::Rc;
use weft_core::error::{Error, Result, bail, ensure, error};
use weft_grammar::notation::{KeyOrder, Notation};
use weft_grammar::{LeftOut, RuleSet, Schema, Symbol, parse_schema};

const MAX_TOOLS: usize = 128;
const MAX_NAME_BYTES: usize = 128;
/// OpenAI's four, and those that only describe a tool, from `transformers`, Gemma and MCP.
const FUNCTION_FIELDS: &[&str] =
    &["name", "description", "parameters", "strict", "return", "response", "title", "outputSchema", "annotations"];

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub parameters: Rc<Schema>,
    /// Its place in the request's `tools`.
    index: usize,
    is_strict: bool,
    /// The size of its schema as JSON, or 0 once all of that has been left out.
    pub size: usize,
}

/// A tool whose schema is still JSON text.
#[derive(Serialize, Deserialize)]
pub struct UnreadTool {
    name: String,
    parameters: String,
    index: usize,
    is_strict: bool,
}

/// A part of a tool's schema that its calls are not held to.
#[derive(Clone, Debug, Serialize)]
pub struct Unenforced {
    pub tool: String,
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToolChoice {
    None,
    Auto,
    Required,
}

/// What `tool_choice` and `parallel_tool_calls` come to.
#[derive(Serialize, Deserialize)]
pub struct Callable {
    pub tools: Vec<UnreadTool>,
    pub choice: ToolChoice,
    pub is_parallel: bool,
}

impl Callable {
    pub fn new(given: &[Json], options: &ReplyOptions) -> Result<Self> {
        let names = names(given).map_err(|error| error.at("tools"))?;
        let tool_choice = options.tool_choice.as_ref().unwrap_or(&Json::Null);
        let (choice, indices) = chosen(tool_choice, &names).map_err(|error| error.at("tool_choice"))?;
        let tools = indices.into_iter().map(|index| {
            let function = &given[index]["function"];
            let (parameters, is_strict) = (function["parameters"].to_string(), function["strict"] == true);
            UnreadTool { name: names[index].into(), parameters, index, is_strict }
        });
        // A function that is named is called once.
        let is_parallel = options.parallel_tool_calls.unwrap_or(true) && tool_choice["type"] != "function";
        Ok(Self { tools: tools.collect(), choice, is_parallel })
    }
}

fn names(tools: &[Json]) -> Result<Vec<&str>> {
    ensure!(tools.len() <= MAX_TOOLS, InvalidArgument, "there are {} tools; the limit is {MAX_TOOLS}", tools.len());
    let mut names = Vec::new();
    for (index, tool) in tools.iter().enumerate() {
        let path = format!("tools[{index}]");
        if tool["type"] != "function" {
            let way_out = "for free text, give a function one argument that is a string";
            return Err(
                error!(Unsupported, "{path} is not of the type \"function\"; {way_out}").at(&format!("{path}.type"))
            );
        }
        let is_misplaced = |key: &&str| !tool[*key].is_null() && tool["function"][*key] != tool[*key];
        if let Some(key) = ["description", "parameters", "strict"].into_iter().find(is_misplaced) {
            return Err(error!(InvalidArgument, "{path}.{key} belongs in its function").at(&format!("{path}.{key}")));
        }
        let path = path + ".function";
        only_fields(&path, &tool["function"], FUNCTION_FIELDS)?;
        if !matches!(tool["function"]["strict"], Json::Null | Json::Bool(_)) {
            return Err(error!(InvalidArgument, "{path}.strict must be true or false").at(&(path + ".strict")));
        }
        let (name, path) = (tool["function"]["name"].as_str().unwrap_or_default(), path + ".name");
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_in_name) {
            return Err(
                error!(InvalidArgument, "{path} must be 1 to {MAX_NAME_BYTES} letters, digits, _, - or .").at(&path)
            );
        } else if names.contains(&name) {
            return Err(error!(InvalidArgument, "two tools are named \"{name}\"").at(&path));
        }
        names.push(name);
    }
    Ok(names)
}

/// The choice, and the indices of the tools that it leaves.
fn chosen(given: &Json, names: &[&str]) -> Result<(ToolChoice, Vec<usize>)> {
    let index_of = |tool: &Json| {
        let name = &tool["function"]["name"];
        let missing = || error!(InvalidArgument, "tool_choice names {name}, which is not among the tools");
        names.iter().position(|known| name == known).ok_or_else(missing)
    };
    let allowed = &given["allowed_tools"];
    let (mode, mut indices) = match (given["type"].as_str(), allowed["tools"].as_array()) {
        (Some("function"), _) => ("required", vec![index_of(given)?]),
        (Some("allowed_tools"), Some(tools)) => {
            (allowed["mode"].as_str().unwrap_or_default(), tools.iter().map(index_of).collect::<Result<_>>()?)
        }
        _ => {
            (if given.is_null() { "auto" } else { given.as_str().unwrap_or_default() }, Vec::from_iter(0..names.len()))
        }
    };
    indices.sort_unstable();
    indices.dedup();
    match mode {
        "auto" if !indices.is_empty() => Ok((ToolChoice::Auto, indices)),
        "auto" | "none" => Ok((ToolChoice::None, Vec::new())),
        "required" if indices.is_empty() => {
            bail!(InvalidArgument, "tool_choice requires a call, but there are no tools")
        }
        "required" => Ok((ToolChoice::Required, indices)),
        _ => bail!(
            InvalidArgument,
            "tool_choice must be auto, none, required, {{ type: \"function\", function: {{ name }} }} or \
             {{ type: \"allowed_tools\", allowed_tools: {{ mode, tools }} }}"
        ),
    }
}

impl Tool {
    pub async fn new(UnreadTool { name, parameters: given, index, is_strict }: UnreadTool) -> Result<Self> {
        let schema = read_schema(&given, &format!("the schema of the tool \"{name}\"")).await;
        let schema =
            if is_strict { schema.and_then(|schema| schema.whole(", or set strict to false")) } else { schema };
        let (size, parameters) = match schema {
            Ok(schema) => (given.len(), schema),
            Err(error) if is_strict => return Err(blame(error, index)),
            Err(error) => (0, any_arguments(error).await?),
        };
        Ok(Self { name, parameters: parameters.into(), index, is_strict, size })
    }

    /// Adds the rules for its arguments. As at OpenAI, only a strict tool's come in their listed order.
    pub async fn add_to(&self, rules: &mut RuleSet, notation: Notation) -> Result<Symbol> {
        let order = if self.is_strict { KeyOrder::Listed } else { KeyOrder::Any };
        self.parameters.add_to(rules, notation, order).await.map_err(|error| blame(error, self.index))
    }

    pub fn can_be_loosened(&self) -> bool {
        !self.is_strict && self.size > 0
    }

    /// Lets it take any arguments, since its schema has failed with this error.
    pub async fn loosen(&mut self, error: Error) -> Result<()> {
        (self.parameters, self.size) = (any_arguments(error).await?.into(), 0);
        Ok(())
    }

    pub fn unenforced(&self) -> impl Iterator<Item = Unenforced> {
        self.parameters.left_out.iter().map(|LeftOut { path, error }| Unenforced {
            tool: self.name.clone(),
            path: path.clone(),
            reason: error.message.clone(),
        })
    }
}

fn blame(error: Error, index: usize) -> Error {
    error.at(&format!("tools[{index}].function.parameters"))
}

async fn read_schema(given: &str, what: &str) -> Result<Schema> {
    let given = parse_schema(given, what)?;
    let is_object = |kind: &Json| {
        kind.is_null() || kind == "object" || kind.as_array().is_some_and(|all| all.contains(&"object".into()))
    };
    let mut schema = match given {
        // As at OpenAI, a function without `parameters` takes none.
        Json::Null => Map::from_iter([("additionalProperties".into(), false.into())]),
        Json::Object(schema) if schema.get("type").is_none_or(is_object) => schema,
        _ => bail!(InvalidArgument, "{what} must describe an object"),
    };
    schema.insert("type".into(), "object".into());
    schema.shift_remove("nullable");
    Schema::new(&schema.into(), what).await
}

async fn any_arguments(error: Error) -> Result<Schema> {
    let error = error.unless_out_of_memory()?;
    let mut schema = Schema::new(&json!({ "type": "object" }), "any arguments").await?;
    schema.left_out.push(LeftOut { path: "#".into(), error });
    Ok(schema)
}

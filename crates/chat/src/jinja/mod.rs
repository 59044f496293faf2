//! Jinja as Python's `transformers` sets it up, since that is what templates are written against.

mod arguments;
mod budget;
mod filters;
mod limits;
mod methods;
mod nesting;
mod python;
mod source;
mod strings;
mod tags;
mod tojson;

pub use budget::Budget;
pub use source::check_size;

use limits::{failure, pay_for_escaping};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use serde_json::Value as Json;
use std::fmt::Write;
use tojson::tojson;
use weft_core::error::{Result, ensure, error};

/// The fuel that every rendering gets. A unit pays for one instruction or 64 bytes, so this bounds both time and
/// memory.
const BASE_FUEL: u64 = 4_000_000;

/// Some templates look back over the conversation for each message. This is enough for Gemma 4's on 2,000 short ones.
const LOOKBACK_FUEL_PER_BYTE: u64 = 200;
const MAX_LOOKBACK_FUEL: u64 = 12_000_000;

/// A template may write this much, and 16 times what it is given.
const BASE_OUTPUT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct RenderSettings {
    /// Local time in seconds since the epoch.
    pub now: f64,
    /// The size of the variables. A larger request earns more fuel, and may write more.
    pub input_bytes: usize,
    /// Characters that `tojson` must never escape.
    pub stand_ins: Vec<char>,
}

/// An error's `param` is "messages" if the template has failed on its variables, so that others might do.
pub fn render(template: &str, variables: &Json, settings: RenderSettings, budget: &Budget) -> Result<String> {
    let too_much = || {
        let way_out = "if the conversation has over a thousand messages, shorten it";
        error!(InvalidArgument, "the chat template takes too much time or memory; {way_out}")
    };
    // Compiling the template and converting the variables take time too.
    budget.spend(2 * template.len() as u64 + settings.input_bytes as u64 / 2);
    if budget.is_spent() {
        return Err(too_much());
    }
    let (source, input_bytes) = (source::prepare(template)?, settings.input_bytes as u64);
    let most_bytes = settings.input_bytes.saturating_mul(16).saturating_add(BASE_OUTPUT_BYTES);
    let lookback = (input_bytes * LOOKBACK_FUEL_PER_BYTE).min(MAX_LOOKBACK_FUEL);
    let fuel = (BASE_FUEL + input_bytes + lookback).min(budget.available());
    let rendered = environment(settings, fuel).and_then(|environment| {
        let captured = environment.template_from_str(&source)?.render_captured(to_value(variables))?;
        Ok((captured.state().fuel_levels().map_or(0, |(used, _)| used), captured.into_output()))
    });
    budget.spend(match &rendered {
        Ok((used, _)) => *used,
        Err(error) if error.kind() == ErrorKind::OutOfFuel => u64::MAX,
        // A failure does not say how much it had used.
        Err(_) => fuel / 2,
    });
    let (_, text) = rendered.map_err(|error| {
        let reason = error.detail().map_or_else(|| error.kind().to_string(), String::from);
        let line = error.line().unwrap_or(1);
        match error.kind() {
            ErrorKind::SyntaxError => {
                error!(InvalidArgument, "the chat template does not parse at line {line}: {reason}")
            }
            ErrorKind::OutOfFuel => too_much(),
            _ => error!(InvalidArgument, "the chat template failed at line {line}: {reason}").at("messages"),
        }
    })?;
    if !budget.spend_on_text(text.len()) {
        return Err(too_much());
    }
    ensure!(text.len() <= most_bytes, InvalidArgument, "the chat template writes too much: {} bytes", text.len());
    Ok(text)
}

fn environment<'source>(settings: RenderSettings, fuel: u64) -> Result<Environment<'source>, Error> {
    let RenderSettings { now, stand_ins, .. } = settings;
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(fuel));
    environment.set_unknown_method_callback(methods::call);
    environment.set_formatter(|output, state, value| Ok(output.write_str(&python::text(state, value)?)?));
    environment.add_filter("builtin_int", minijinja::filters::int);
    environment.add_filter("builtin_float", minijinja::filters::float);
    for name in filters::NAMES.split(' ') {
        environment.add_filter(name, move |state: &mut State, value: &Value, arguments: Rest<ValueOrKwargs>| {
            filters::call(name, state, value, &arguments.into_values())
        });
    }
    // It would lay values out in another way than Python's.
    environment.remove_filter("pprint");
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_filter(nesting::FILTER, nesting::check);
    environment.add_function("raise_exception", |message: String| Err::<Value, _>(failure(message)));
    environment.add_function("strftime_now", move |state: &State, format: &str| strftime(state, now, format));
    environment.add_filter("tojson", move |state: &State, value: &Value, arguments: Rest<ValueOrKwargs>| {
        tojson(state, value, &arguments.into_values(), &stand_ins)
    });
    // Unlike minijinja, Python counts strings and maps as sequences, and cannot iterate over None.
    environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
    environment.add_test("iterable", |value: &Value| value.kind() != ValueKind::None && value.try_iter().is_ok());
    Ok(environment)
}

fn strftime(state: &State, seconds: f64, format: &str) -> Result<String, Error> {
    pay_for_escaping(state, format)?;
    let time =
        chrono::DateTime::from_timestamp(seconds as i64, 0).ok_or_else(|| failure("the time is out of range"))?;
    let mut text = String::new();
    write!(text, "{}", time.format(format)).map_err(|_| failure(format!("\"{format}\" is not a time format")))?;
    Ok(text)
}

fn to_value(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Vec::from_iter(items.iter().map(to_value)).into(),
        Json::Object(fields) => Value::from_pairs(fields.iter().map(|(key, value)| (key.clone(), to_value(value)))),
    }
}

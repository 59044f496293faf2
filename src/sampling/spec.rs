//! Samplers as users state them. Their fields, defaults and ranges stand here and nowhere else.

use super::chain::{Chain, MIN_TEMPERATURE, Penalties, Selector, Share, Stage};
use super::constraint::Constraint;
use super::dry::{Breakers, Dry};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::rc::Rc;
use weft_core::error::{Error, Result, bail, ensure, error};
use weft_core::heap;
use weft_grammar::{GrammarCompiler, Language, parse_schema};

/// Some samplers hold a number for each token, so a chain's memory grows with its length.
const MAX_SAMPLERS: usize = 64;
const MAX_BREAKERS: usize = 256;
/// No sum of a logit and numbers up to this can overflow.
const HUGE: f64 = 1e30;

/// The API's `Sampler`, as `encodeChain` in `pkg/src/sampling/chain.ts` writes it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Spec {
    /// The schema is JSON text.
    Grammar {
        json_schema: Option<String>,
        regex: Option<String>,
        gbnf: Option<String>,
        start: Option<u32>,
    },
    /// JSON has no -Infinity, so a token that is banned has no number.
    LogitBias {
        bias: Vec<(String, Option<f64>)>,
    },
    Penalties {
        last_n: Option<f64>,
        repeat: Option<f64>,
        frequency: Option<f64>,
        presence: Option<f64>,
    },
    Dry {
        multiplier: f64,
        base: Option<f64>,
        allowed_length: Option<u32>,
        last_n: Option<f64>,
        breakers: Option<Vec<String>>,
    },
    TopNSigma {
        n: f64,
    },
    TopK {
        k: f64,
    },
    Typical(ShareSpec),
    TopP(ShareSpec),
    MinP(ShareSpec),
    Xtc {
        probability: f64,
        threshold: Option<f64>,
        seed: u64,
        min_keep: Option<u32>,
    },
    Temperature {
        value: f64,
        range: Option<f64>,
        exponent: Option<f64>,
    },
    Greedy {},
    Dist {
        seed: u64,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ShareSpec {
    p: f64,
    min_keep: Option<u32>,
}

/// One sampler of a chain, before its fields are read.
#[derive(Deserialize)]
struct Unread {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    fields: Json,
    /// Where a request's flat fields made the chain: what the request calls each of `fields`.
    #[serde(default)]
    labels: Map<String, Json>,
}

/// Reads a chain from JSON. Samplers whose settings turn them off are left out.
pub async fn read_chain(json: &str, compiler: &GrammarCompiler) -> Result<Chain> {
    require_heap_for(json)?;
    let samplers: Vec<Unread> =
        serde_json::from_str(json).map_err(|cause| error!(InvalidArgument, "the sampler chain: {cause}"))?;
    let count = samplers.len();
    ensure!(count > 0, InvalidArgument, "the sampler chain is empty; null stands for no chain");
    ensure!(count <= MAX_SAMPLERS, InvalidArgument, "the chain has {count} samplers; the limit is {MAX_SAMPLERS}");
    let mut chain = Chain::default();
    for (index, Unread { kind, fields, labels }) in samplers.into_iter().enumerate() {
        ensure!(chain.selector.is_none(), InvalidArgument, "\"greedy\" and \"dist\" must come last in a chain");
        require_heap_for(json)?;
        let checker = Checker { index, kind: &kind, labels };
        // With the type as the only key of an object, serde can tell which field an error is about.
        let tagged = Json::from_iter([(kind.clone(), if fields.is_null() { Map::new().into() } else { fields })]);
        let spec = serde_path_to_error::deserialize(tagged).map_err(|cause| {
            let field = cause.path().iter().nth(1).map(ToString::to_string);
            checker.refuse(field.as_deref(), in_plain_words(&cause.inner().to_string()))
        })?;
        add(&mut chain, spec, &checker, compiler).await?;
    }
    Ok(chain)
}

/// All but a few bytes of a long chain are in texts or biases, which take less than other JSON.
fn require_heap_for(json: &str) -> Result<()> {
    let values = json.bytes().filter(|byte| b",[{".contains(byte)).count();
    heap::require(4 * json.len() as u64 + 2 * heap::PER_JSON_BYTE * values as u64, "the sampler chain")
}

/// serde speaks of types in Rust's words, and JavaScript programmers read the errors.
fn in_plain_words(cause: &str) -> String {
    let plain = |words| match words {
        "f64" => "a number",
        "u32" | "u64" => "an integer from 0",
        "sequence" | "a sequence" => "an array",
        "map" => "an object",
        _ => words,
    };
    let mismatch = cause.strip_prefix("invalid type: ").or(cause.strip_prefix("invalid value: "));
    match mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((given, due)) => format!("must be {}, but is {}", plain(due), plain(given)),
        None => format!("cannot be read: {}", cause.replacen("unknown variant", "unknown type", 1)),
    }
}

async fn add(chain: &mut Chain, spec: Spec, check: &Checker<'_>, compiler: &GrammarCompiler) -> Result<()> {
    let stage = match spec {
        Spec::Grammar { json_schema, regex, gbnf, start } => {
            let schema = json_schema.map(|text| parse_schema(&text, "the schema")).transpose()?;
            let language = match (&schema, &regex, &gbnf) {
                (Some(schema), None, None) => Language::JsonSchema(schema),
                (None, Some(regex), None) => Language::Regex(regex),
                (None, None, Some(gbnf)) => Language::Gbnf(gbnf),
                _ => bail!(InvalidArgument, "a grammar sampler takes exactly one of jsonSchema, regex and gbnf"),
            };
            Some(Stage::Grammar(Constraint::new(compiler.compile(language).await?, start).into()))
        }
        Spec::LogitBias { bias } => {
            Some(Stage::Bias(biases(bias, compiler.tokenizer().vocab_size()).map_err(|error| error.at("logit_bias"))?))
        }
        Spec::Penalties { last_n, repeat, frequency, presence } => {
            let repeat = check.within("repeat", repeat.unwrap_or(1.0), 1e-6..=1e6)? as f32;
            let frequency = check.within("frequency", frequency.unwrap_or(0.0), -1e6..=1e6)? as f32;
            let presence = check.within("presence", presence.unwrap_or(0.0), -1e6..=1e6)? as f32;
            let penalties = Penalties { repeat, frequency, presence, window: check.window(last_n)? };
            ([repeat, frequency, presence] != [1.0, 0.0, 0.0]).then_some(Stage::Penalties(penalties))
        }
        Spec::Dry { multiplier, base, allowed_length, last_n, breakers } => {
            let multiplier = check.within("multiplier", multiplier, 0.0..=1e6)? as f32;
            let base = check.within("base", base.unwrap_or(1.75), 1.0..=1e6)? as f32;
            let (allowed_length, window) = (allowed_length.unwrap_or(2), check.window(last_n)?);
            if multiplier == 0.0 {
                return Ok(());
            }
            let texts = breakers.unwrap_or_else(|| ["\n", ":", "\"", "*"].map(String::from).into());
            if texts.len() > MAX_BREAKERS || texts.iter().any(String::is_empty) {
                let due = format_args!("must be at most {MAX_BREAKERS} texts, none of them empty");
                return Err(check.refuse(Some("breakers"), due));
            }
            let breakers = Breakers::new(texts, compiler.tokenizer()).await?;
            Some(Stage::Dry(Dry { multiplier, base, allowed_length, window, breakers }))
        }
        Spec::TopNSigma { n } => (check.within("n", n, -HUGE..=HUGE)? > 0.0).then_some(Stage::TopNSigma(n)),
        Spec::TopK { k } => (check.integer("k", k)? > 0).then_some(Stage::TopK(k as i32 as usize)),
        Spec::Typical(spec) => Some(check.share(spec, 0.0..=HUGE)?).filter(|share| share.p < 1.0).map(Stage::Typical),
        Spec::TopP(spec) => Some(check.share(spec, 0.0..=HUGE)?).filter(|share| share.p < 1.0).map(Stage::TopP),
        Spec::MinP(spec) => Some(check.share(spec, -HUGE..=1.0)?).filter(|share| share.p > 0.0).map(Stage::MinP),
        Spec::Xtc { probability, threshold, seed, min_keep } => {
            check.within("probability", probability, 0.0..=1.0)?;
            let threshold = check.within("threshold", threshold.unwrap_or(0.1), 0.0..=1.0)? as f32;
            let stage = Stage::Xtc { probability, threshold, seed, min_keep: min_keep.unwrap_or(0) as usize };
            (probability > 0.0 && threshold <= 0.5).then_some(stage)
        }
        Spec::Temperature { value, range, exponent } => {
            let value = check.within("value", value, -HUGE..=HUGE)? as f32;
            let range = check.within("range", range.unwrap_or(0.0), -HUGE..=HUGE)? as f32;
            let exponent = check.within("exponent", exponent.unwrap_or(1.0), 0.0..=1e6)? as f32;
            Some(match value {
                _ if range > 0.0 => {
                    Stage::DynamicTemperature { min: (value - range).max(0.0), max: value + range, exponent }
                }
                ..MIN_TEMPERATURE => Stage::TopK(1),
                _ => Stage::Temperature(value),
            })
        }
        Spec::Greedy {} => {
            chain.selector = Some(Selector::Greedy);
            None
        }
        Spec::Dist { seed } => {
            chain.selector = Some(Selector::Draw { seed });
            None
        }
    };
    chain.stages.extend(stage);
    Ok(())
}

/// Returns them by ascending token. Of two keys for one token, such as "7" and "07", the later counts.
fn biases(given: Vec<(String, Option<f64>)>, vocab_size: usize) -> Result<Rc<[(u32, f32)]>> {
    heap::require(8 * vocab_size as u64 + 32 * given.len() as u64, "the biases")?;
    let mut by_token = vec![None; vocab_size];
    for (key, bias) in given {
        let bias = bias.unwrap_or(f64::NEG_INFINITY);
        ensure!(bias <= HUGE, InvalidArgument, "the bias of token {key} is {bias:e}, but must be at most {HUGE:e}");
        let Some(place) = key.parse().ok().and_then(|token: usize| by_token.get_mut(token)) else {
            bail!(InvalidArgument, "logit-bias names token {key}, but tokens run from 0 to {}", vocab_size - 1)
        };
        *place = Some(bias as f32);
    }
    Ok((0..).zip(by_token).filter_map(|(token, bias)| Some((token, bias?))).collect())
}

/// Checks one sampler's fields. Its errors call each by the name that the user wrote.
struct Checker<'a> {
    index: usize,
    kind: &'a str,
    labels: Map<String, Json>,
}

impl Checker<'_> {
    fn refuse(&self, field: Option<&str>, problem: impl Display) -> Error {
        let Self { index, kind, labels } = self;
        match (field, field.and_then(|field| labels.get(field)?.as_str())) {
            // A default from the model's file has a whole phrase for its label.
            (_, Some(label)) if label.contains(' ') => error!(InvalidArgument, "{label} {problem}"),
            (_, Some(label)) => error!(InvalidArgument, "{label} {problem}").at(label),
            (Some(field), None) => error!(InvalidArgument, "`{field}` of sampler {index} ({kind}) {problem}"),
            (None, None) => error!(InvalidArgument, "sampler {index} ({kind}) {problem}"),
        }
    }

    fn share(&self, ShareSpec { p, min_keep }: ShareSpec, range: RangeInclusive<f64>) -> Result<Share> {
        Ok(Share { p: self.within("p", p, range)?, min_keep: min_keep.unwrap_or(0) as usize })
    }

    fn within(&self, field: &str, value: f64, range: RangeInclusive<f64>) -> Result<f64> {
        if range.contains(&value) {
            return Ok(value);
        }
        let (side, limit) = if value > *range.end() { ("most", range.end()) } else { ("least", range.start()) };
        Err(self.refuse(Some(field), format_args!("is {value:?}, but must be at {side} {limit:?}")))
    }

    /// JavaScript's integers run on to 1e308. Those beyond an `i64` become its largest or smallest.
    fn integer(&self, field: &str, value: f64) -> Result<i64> {
        let refuse = || self.refuse(Some(field), format_args!("must be an integer, but is {value}"));
        (value.fract() == 0.0).then_some(value as i64).ok_or_else(refuse)
    }

    /// How many of a sequence's latest inputs a `lastN` stands for.
    fn window(&self, last_n: Option<f64>) -> Result<usize> {
        match self.integer("lastN", last_n.unwrap_or(64.0))? {
            ..-1 => Err(self.refuse(Some("lastN"), "must be a count, or -1 for all tokens")),
            last_n => Ok(last_n.try_into().unwrap_or(usize::MAX)),
        }
    }
}

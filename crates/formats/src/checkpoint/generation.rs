//! Converts `generation_config.json` to the sampling defaults that a GGUF file has.

use super::config::Config;
use crate::{Metadata, Value};
use weft_core::error::Result;

/// These settings change what `transformers` generates, and GGUF has no key for them.
const UNSUPPORTED: &str = "bad_words_ids begin_suppress_tokens constraints diversity_penalty dola_layers \
    encoder_no_repeat_ngram_size epsilon_cutoff eta_cutoff exponential_decay_length_penalty force_words_ids \
    forced_bos_token_id forced_eos_token_id min_length min_new_tokens no_repeat_ngram_size penalty_alpha sequence_bias \
    stop_strings token_healing top_h watermarking_config";

/// These settings are unsupported too, unless they are 1.
const UNSUPPORTED_FACTORS: [&str; 4] = ["encoder_repetition_penalty", "guidance_scale", "num_beam_groups", "num_beams"];

/// These settings change no reply. The first only ranks beams, the next two change no token, and `transformers` does
/// not read the last three.
const HARMLESS: &str =
    "length_penalty output_logits renormalize_logits frequency_penalty presence_penalty max_window_size";

/// Marks all of these settings as read. Older checkpoints keep them in `config.json`, where they must not be taken for
/// the model's own.
pub fn ignore(config: &Config) {
    [UNSUPPORTED, HARMLESS, "repetition_penalty"]
        .iter()
        .chain(&UNSUPPORTED_FACTORS)
        .for_each(|keys| config.ignore(keys));
}

/// `is_own_file` is false where the settings come from `config.json`. One that cannot be followed changes nothing but
/// replies, so the model loads, and its requests are refused.
pub fn convert(settings: &Config, is_own_file: bool, metadata: &mut Metadata) {
    ignore(settings);
    let outcome = convert_sampling(settings, metadata)
        .and_then(|()| settings.refuse_any(UNSUPPORTED))
        .and_then(|()| UNSUPPORTED_FACTORS.into_iter().try_for_each(|key| settings.refuse_unless(key, 1)))
        .and_then(|()| if is_own_file { settings.refuse_unread_settings() } else { Ok(()) });
    if let Err(error) = outcome {
        metadata.set("general.sampling.unsupported", error.message.clone());
    }
}

fn convert_sampling(settings: &Config, metadata: &mut Metadata) -> Result<()> {
    let mut set = |key: &str, value: Value| _ = metadata.set(format!("general.sampling.{key}"), value);
    let (temperature, top_k) = (settings.get::<f32>("temperature")?, settings.get::<f32>("top_k")?);
    let (top_p, min_p) = (settings.get::<f32>("top_p")?, settings.get::<f32>("min_p")?);
    if [temperature, top_k, top_p, min_p].iter().any(Option::is_some) {
        // The publisher chose these together with the defaults and the order of `transformers`.
        set("sequence", "penalties;dry;top_n_sigma;temperature;top_k;top_p;min_p;typ_p;xtc".into());
        set("temp", temperature.unwrap_or(1.0).into());
        // Some write -1 for no limit, which becomes 0.
        set("top_k", (top_k.unwrap_or(50.0) as u32).into());
        set("top_p", top_p.unwrap_or(1.0).into());
        set("min_p", min_p.unwrap_or(0.0).into());
    }
    if let Some(mass) = settings.get::<f32>("typical_p")? {
        set("typ_p", mass.into());
    }
    if let Some(tokens) = settings.get::<u32>("max_new_tokens")? {
        set("max_new_tokens", tokens.into());
    }
    if settings.get("do_sample")? == Some(false) {
        set("temp", 0.0.into());
    }
    if let Some(penalty) = settings.get::<f32>("repetition_penalty")?.filter(|&penalty| penalty != 1.0) {
        set("penalty_repeat", penalty.into());
        // In `transformers` it covers the whole sequence.
        set("penalty_last_n", Value::Int(-1));
    }
    if let Some(tokens) = settings.get::<Vec<i32>>("suppress_tokens")? {
        metadata.set("tokenizer.ggml.suppress_tokens", tokens);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(settings: &str) -> Vec<(String, Value)> {
        let mut metadata = Metadata::default();
        convert(&Config::parse("generation_config.json", settings.as_bytes()).unwrap(), true, &mut metadata);
        metadata.iter().map(|(key, value)| (key.replace("general.sampling.", ""), value.clone())).collect()
    }

    #[test]
    fn settings_get_the_names_that_llama_cpp_reads() {
        let settings = r#"{"temperature": 0.7, "top_k": 20, "repetition_penalty": 1.1, "suppress_tokens": [3]}"#;
        let expected = [
            ("min_p", 0.0.into()),
            ("penalty_last_n", Value::Int(-1)),
            ("penalty_repeat", 1.1.into()),
            ("sequence", "penalties;dry;top_n_sigma;temperature;top_k;top_p;min_p;typ_p;xtc".into()),
            ("temp", 0.7.into()),
            ("top_k", 20.into()),
            ("top_p", 1.0.into()),
            ("tokenizer.ggml.suppress_tokens", vec![3].into()),
        ];
        assert_eq!(converted(settings), expected.map(|(key, value)| (key.into(), value)));
        assert_eq!(converted(r#"{"do_sample": false}"#), [("temp".into(), 0.0.into())]);
    }
}

//! RoBERTa, XLM-RoBERTa and CamemBERT: BERT, whose positions start after the padding token's id. GGUF files call them "bert".

use super::bert;
use weft_core::error::Result;
use weft_formats::checkpoint::{ArchitectureKeys, Config, Converter, ModuleNames, TensorNames};

pub const CONVERTER: Converter = Converter {
    model_types: &["roberta", "xlm-roberta", "camembert"],
    defaults: bert::DEFAULTS,
    convert,
    names: &NAMES,
};

pub const CLASSIFIER: ModuleNames = &[("classifier.dense", "cls"), ("classifier.out_proj", "cls.output")];

const NAMES: TensorNames =
    TensorNames { wrappers: &["roberta."], modules: &[bert::MODULES, CLASSIFIER], ..bert::NAMES };

fn convert(config: &Config, keys: &mut ArchitectureKeys<'_>) -> Result<()> {
    keys.first_position = config.get::<u32>("pad_token_id")?.unwrap_or(1).saturating_add(1);
    bert::convert_layers(config, true, keys)
}

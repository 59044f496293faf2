//! What `sentence-transformers` does before and after a model, as a checkpoint's files configure it.

use weft_core::error::{Result, error};
use weft_formats::Metadata;
use weft_formats::keys::pipeline as keys;

/// [`keys`] says what each field means. A GGUF file states none of them.
pub struct SentenceTransformersConfig {
    /// The name and the text of each prompt.
    prompts: Vec<(String, String)>,
    default_prompt_name: String,
    pub skips_prompt: bool,
    pub lowercases: bool,
    pub truncates_left: bool,
    pub dimensions: Option<usize>,
    pub normalization: L2Normalization,
    pub has_sigmoid: bool,
}

/// Whether an embedding is scaled to length 1, and whether before or after it is truncated to its first dimensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum L2Normalization {
    Never,
    BeforeTruncation,
    AfterTruncation,
}

impl SentenceTransformersConfig {
    pub fn read(metadata: &Metadata) -> Result<Self> {
        let list = |key| metadata.get::<&[String]>(key).map(|list| list.unwrap_or_default().iter().cloned());
        let flag = |key| metadata.get(key).map(|flag| flag == Some(true));
        Ok(Self {
            prompts: list(keys::PROMPT_NAMES)?.zip(list(keys::PROMPTS)?).collect(),
            default_prompt_name: metadata.get(keys::DEFAULT_PROMPT_NAME)?.unwrap_or("").into(),
            skips_prompt: flag(keys::SKIPS_PROMPT)?,
            lowercases: flag(keys::LOWERCASES)?,
            truncates_left: flag(keys::TRUNCATES_LEFT)?,
            dimensions: metadata.get(keys::DIMENSIONS)?,
            normalization: match metadata.get(keys::NORMALIZES)? {
                None => L2Normalization::AfterTruncation,
                Some(true) => L2Normalization::BeforeTruncation,
                Some(false) => L2Normalization::Never,
            },
            has_sigmoid: flag(keys::SIGMOID)?,
        })
    }

    /// The text of the named prompt, or of the default one. The empty name stands for no prompt.
    pub fn prompt(&self, name: Option<&str>) -> Result<&str> {
        let name = name.unwrap_or(&self.default_prompt_name);
        let found = self.prompts.iter().find(|(its_name, _)| its_name == name).map(|(_, text)| text.as_str());
        found.or(name.is_empty().then_some("")).ok_or_else(|| {
            let names = self.prompt_names();
            error!(InvalidArgument, "prompt_name is \"{name:.100}\", but the model's prompts are {names:?}")
        })
    }

    pub fn prompt_names(&self) -> Vec<&str> {
        self.prompts.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Lowercases a text for the tokenizer, if the model asks for that.
    pub fn prepare(&self, text: &str) -> String {
        if self.lowercases { text.chars().flat_map(char::to_lowercase).collect() } else { text.into() }
    }
}

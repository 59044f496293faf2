//! One file for each architecture: its forward pass, and how its checkpoints name their settings and tensors.

mod bert;
mod distilbert;
mod ernie4_5;
mod exaone4;
mod family;
mod gemma;
mod gemma2;
mod gemma3;
mod gemma4;
mod gemma_embedding2;
mod gpt2;
mod gpt_oss;
mod gptneox;
mod granite;
mod hunyuan;
mod lfm2;
mod lfm3;
mod llama;
mod mistral;
mod modern_bert;
mod mpnet;
mod nomic_bert;
mod olmo2;
mod olmoe;
mod phi2;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen35;
mod qwen3vl;
mod roberta;
mod smollm3;
mod stablelm;
mod starcoder2;
mod whisper;

use family::Family;
pub use family::Transposition;
use weft_core::error::{Result, bail, ensure};
use weft_formats::checkpoint::{Converter, TensorNames};

const FAMILIES: &[Family] = &[
    bert::FAMILY,
    ernie4_5::FAMILY,
    exaone4::FAMILY,
    gemma::FAMILY,
    gemma2::FAMILY,
    gemma3::FAMILY,
    gemma3::EMBEDDER,
    gemma4::FAMILY,
    gemma_embedding2::FAMILY,
    gpt2::FAMILY,
    gpt_oss::FAMILY,
    gptneox::FAMILY,
    granite::FAMILY,
    granite::WITH_EXPERTS,
    granite::HYBRID,
    hunyuan::FAMILY,
    lfm2::FAMILY,
    lfm2::WITH_EXPERTS,
    lfm3::FAMILY,
    llama::FAMILY,
    mistral::FAMILY,
    modern_bert::FAMILY,
    mpnet::FAMILY,
    nomic_bert::FAMILY,
    nomic_bert::WITH_EXPERTS,
    olmo2::FAMILY,
    olmoe::FAMILY,
    phi2::FAMILY,
    phi3::FAMILY,
    qwen2::FAMILY,
    qwen3::FAMILY,
    qwen3::WITH_EXPERTS,
    qwen35::FAMILY,
    qwen3vl::FAMILY,
    qwen3vl::WITH_EXPERTS,
    smollm3::FAMILY,
    stablelm::FAMILY,
    starcoder2::FAMILY,
    whisper::FAMILY,
];

/// The checkpoints whose GGUF files have another family's architecture.
const KIN: &[(&str, &Converter)] = &[
    (bert::FAMILY.architecture, &distilbert::CONVERTER),
    (bert::FAMILY.architecture, &roberta::CONVERTER),
    (llama::FAMILY.architecture, &mistral::CONVERTER),
    (llama::FAMILY.architecture, &mistral::MIXTRAL),
];

/// The family for a GGUF file's `general.architecture`.
pub fn named(architecture: &str) -> Result<&'static Family> {
    if let Some(family) = FAMILIES.iter().find(|family| family.architecture == architecture) {
        return Ok(family);
    }
    ensure!(architecture != "clip", Unsupported, "the file is an image encoder; give it as `images`, beside its model");
    ensure!(
        architecture != "controlvector",
        Unsupported,
        "the file is a control vector; give it to model.loadControlVector"
    );
    let names: Vec<_> = FAMILIES.iter().map(|family| family.architecture).collect();
    bail!(Unsupported, "the architecture \"{architecture}\" is not supported; Weft runs {}", names.join(", "))
}

/// Every converter, after the architecture that it makes.
fn converters() -> impl Iterator<Item = (&'static str, &'static Converter)> + Clone {
    let own =
        FAMILIES.iter().flat_map(|family| family.converters.iter().map(|converter| (family.architecture, converter)));
    own.chain(KIN.iter().copied())
}

/// The names that an architecture's tensors may have in a checkpoint. A few share the converter of another, so any may fit.
pub fn tensor_names(family: &Family) -> impl Iterator<Item = &'static TensorNames> {
    let fits = |&(architecture, _): &(&str, _)| architecture == family.architecture || family.converters.is_empty();
    converters().filter(fits).map(|(_, converter)| converter.names)
}

/// The architecture and the converter for a checkpoint's `model_type`.
pub fn find_converter(model_type: &str) -> Result<(&'static str, &'static Converter)> {
    let converters = converters();
    if let Some(found) = converters.clone().find(|(_, converter)| converter.model_types.contains(&model_type)) {
        return Ok(found);
    }
    let names: Vec<_> = converters.flat_map(|(_, converter)| converter.model_types).copied().collect();
    bail!(
        Unsupported,
        "the architecture \"{model_type}\" is not supported in a checkpoint; Weft reads {}",
        names.join(", ")
    )
}

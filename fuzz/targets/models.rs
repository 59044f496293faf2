//! Model files. An input has only the header or the small files, and the target supplies the weights.

use super::{documents, pass_over};
use std::rc::Rc;
use weft::batch::{Batch, Entry, Output, Request, Sink};
use weft::context::{Context, ContextOptions};
use weft::models::{Loader, Model, ModelKind, Quantize};
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_cpu::{Cpu, Processor};
use weft_formats::checkpoint::Files;
use weft_formats::{Header, Manifest, Metadata, checkpoint, gguf};
use weft_grammar::{GrammarCompiler, Language};
use weft_tokenizer::{EncodeOptions, Tokenizer};

/// A model with more weights than this has its plan built, but is not run.
const MAX_WEIGHT_BYTES: u64 = 1 << 20;
/// This byte makes weights that are small and finite in every tensor type.
static WEIGHTS: [u8; MAX_WEIGHT_BYTES as usize] = [0x2c; _];

const TOKENIZER: &[u8] = br#"{"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"a": 0}, "merges": []}}"#;

pub fn gguf(input: &[u8]) -> Result<()> {
    let model = load_gguf(input)?;
    use_tokenizer(&model.grammar_compiler, "")?;
    use_model(model)
}

/// The input has `config.json`, the table of a safetensors file, `generation_config.json`, `modules.json` and the
/// pooling's settings.
pub fn checkpoint(input: &[u8]) -> Result<()> {
    _ = checkpoint::read_header(input);
    let [config, table, optional @ ..] = documents::<5>(input);
    let optional = ["generation_config.json", "modules.json", "1_Pooling/config.json"].into_iter().zip(optional);
    let optional = optional.filter(|(_, file)| !file.is_empty());
    let shard = complete(checkpoint::read_header(&[&(table.len() as u64).to_le_bytes(), table].concat())?)?;
    let files = Files::from_iter(optional.chain([("config.json", config), ("tokenizer.json", TOKENIZER)]));
    use_model(load(checkpoint::manifest("tiny", &files, vec![shard], weft::models::find_converter)?)?)
}

/// The input has `tokenizer.json`, `tokenizer_config.json` and a text.
pub fn tokenizer(input: &[u8]) -> Result<()> {
    let ([tokenizer, config, text], mut metadata) = (documents(input), Metadata::default());
    let files = [("config.json", &b"{}"[..]), ("tokenizer.json", tokenizer), ("tokenizer_config.json", config)];
    checkpoint::read_vocabulary(&Files::from_iter(files), 32, &mut metadata)?;
    use_tokenizer(&GrammarCompiler::new(Tokenizer::new(&metadata)?.into()), &String::from_utf8_lossy(text))
}

pub fn load_gguf(header: &[u8]) -> Result<Rc<Model<Cpu>>> {
    let mut parts = gguf::Parts::default();
    parts.add("tiny-00001-of-00001.gguf", complete(gguf::read_header(header)?)?)?;
    load(parts.join()?)
}

fn complete<T>(header: Header<T>) -> Result<T> {
    match header {
        Header::Complete(header) => Ok(header),
        Header::Needs(_) => Err(pass_over("the header is cut short")),
    }
}

fn load(manifest: Manifest) -> Result<Rc<Model<Cpu>>> {
    let mut loader = Loader::new(manifest, Quantize::None, Cpu::new(Default::default(), Processor::probe()))?;
    loader.weights.allocate()?;
    loader.weights.write(0, 0, &WEIGHTS)?;
    loader.finish().map(Rc::new)
}

fn use_tokenizer(compiler: &GrammarCompiler, text: &str) -> Result<()> {
    let tokenizer = compiler.tokenizer();
    let first_tokens = Vec::from_iter(0..tokenizer.vocab_size().min(64) as u32);
    let text = format!("{text}{} É\n日", tokenizer.decode(&first_tokens, true)?);
    for special in [false, true] {
        let tokens = tokenizer.encode(&text, EncodeOptions { add_special: special, parse_special: special });
        tokenizer.decode(&tokens, special).expect("every token is in the vocabulary");
    }
    // Few inputs try a grammar, because preparing a vocabulary for grammars takes longer than all the rest.
    if text.len().is_multiple_of(16) {
        finish(compiler.compile(Language::Regex(".*")))?;
    }
    Ok(())
}

fn use_model(model: Rc<Model<Cpu>>) -> Result<()> {
    if model.traits().kind == ModelKind::Vocabulary { Ok(()) } else { decode(&mut open(model)?, 2) }
}

pub fn open(model: Rc<Model<Cpu>>) -> Result<Context<Cpu>> {
    Context::new(model, ContextOptions { context_size: Some(8), ..ContextOptions::default() })
}

pub fn decode(context: &mut Context<Cpu>, tokens: usize) -> Result<()> {
    let mut batch = Batch::default();
    let requests: &[_] = match context.model.traits().kind {
        ModelKind::Decoder => &[Request::Embedding, Request::Logits],
        _ => &[Request::Embedding],
    };
    (0..tokens).for_each(|_| batch.push(Entry { requests, ..Entry::new(0) }));
    finish(context.decode(&batch, &mut Discard))
}

struct Discard;

impl Sink for Discard {
    fn put(&mut self, _: usize, _: Output<'_>) -> Result<()> {
        Ok(())
    }
}

//! Metadata keys of Weft's own, for what a checkpoint can say and a GGUF file cannot, and the numbers that GGUF's keys
//! take as values.

/// Set for every checkpoint.
pub const FROM_CHECKPOINT: &str = "weft.from_checkpoint";
/// Set where a checkpoint's heads rotate dimension i with i + d/2, though the family's GGUF files have them reordered.
pub const ROTATES_HALVES: &str = "weft.rotates_halves";
/// Whether a checkpoint's GELU is the one with the error function, or else the tanh approximation.
pub const EXACT_GELU: &str = "weft.exact_gelu";
/// Set where a checkpoint's embeddings are not its output matrix, even if it has no other.
pub const UNTIED: &str = "weft.untied";
/// The name of a checkpoint's output matrix where it is saved, though tied. It must be a copy of the embeddings.
pub const TIED_OUTPUT: &str = "tied_output.weight";
/// The number that each RoPE frequency is divided by. A GGUF file has these in its tensor `rope_freqs`.
pub const ROPE_DIVISORS: &str = "weft.rope_divisors";
/// LongRoPE's divisors for long sequences. A GGUF file has these in its tensor `rope_factors_long`.
pub const ROPE_LONG_DIVISORS: &str = "weft.rope_long_divisors";
/// Set where a fused matrix has each head's query, key and value together, as in GPT-NeoX's checkpoints.
pub const INTERLEAVES_HEADS: &str = "weft.interleaves_heads";
/// Set where the rows of a fused matrix of experts are a gate and an up projection in turn, as in gpt-oss's checkpoints.
pub const INTERLEAVES_GATES: &str = "weft.interleaves_gates";
/// Set where the delta rule's value heads stand together by their key head. GGUF files have them reordered.
pub const GROUPS_VALUE_HEADS: &str = "weft.groups_value_heads";
/// What the names of an encoder's tensors start with, in a model that also has a decoder.
pub const ENCODER: &str = "enc.";
/// A transcriber's `generation_config.json`, as JSON. The package reads it.
pub const GENERATION_CONFIG: &str = "general.generation_config";
/// Set where a classifier labels each token, and not the whole text.
pub const CLASSIFIES_TOKENS: &str = "weft.classifies_tokens";
/// A classifier's `problem_type` in `transformers`, which decides what turns its logits into scores.
pub const PROBLEM_TYPE: &str = "weft.problem_type";

/// Metadata keys for what a `tokenizer.json` can say and a GGUF file cannot.
pub mod tokenizer {
    /// Whether the vocabulary is a checkpoint's, of which nothing needs to be inferred.
    pub const FROM_JSON: &str = "weft.tokenizer.from_json";
    /// Whether text is brought into Unicode's composed form.
    pub const NFC: &str = "weft.tokenizer.nfc";
    /// If set, `add_space_prefix` only applies to text that starts with no space: to each such run between special
    /// tokens for "always", and only to the start of the input for "first".
    pub const METASPACE: &str = "weft.tokenizer.metaspace";
    /// Whether byte-level BPE puts a space before each run of text that starts with none.
    pub const SPACES_BYTES: &str = "weft.tokenizer.spaces_bytes";
    /// The names of Unigram's normalizers in their order, with spaces between them.
    pub const NORMALIZERS: &str = "weft.tokenizer.normalizers";
    /// The tokens between the two texts of a pair, and whether the second has a token type of its own.
    pub const BETWEEN_PAIR: &str = "weft.tokenizer.between_pair";
    pub const HAS_TYPES: &str = "weft.tokenizer.has_types";
    /// Whether a run of characters that the vocabulary lacks is one unknown token.
    pub const FUSES_UNKNOWN: &str = "weft.tokenizer.fuses_unknown";
    /// Whether a word that is a token skips merging.
    pub const IGNORES_MERGES: &str = "weft.tokenizer.ignores_merges";
    /// Followed by a name such as "pad": the token that the tokenizer's settings have as `pad_token`.
    pub const NAMED: &str = "weft.tokenizer.named.";
    /// The tokens that a checkpoint's settings end a generation with.
    pub const END_TOKENS: &str = "weft.end_token_ids";

    /// What WordPiece writes before the later pieces of a word, in place of ▁ before the first.
    pub const CONTINUATION: &str = "weft.tokenizer.continuation";
    /// To WordPiece, a word of more characters is unknown.
    pub const MAX_WORD_LENGTH: &str = "weft.tokenizer.max_word_length";
    /// Whether WordPiece takes each Chinese character for a word.
    pub const ISOLATES_CHINESE: &str = "weft.tokenizer.isolates_chinese";

    /// The added tokens that swallow the whitespace before them.
    pub const STRIP_LEFT: &str = "weft.tokenizer.strip_left";
    /// The added tokens that swallow the whitespace after them.
    pub const STRIP_RIGHT: &str = "weft.tokenizer.strip_right";
    /// The added tokens that are looked for once the text is normalised.
    pub const NORMALIZED: &str = "weft.tokenizer.normalized";
}

/// Metadata keys for what `sentence-transformers` does before and after a model, which a GGUF file cannot say.
pub mod pipeline {
    /// Two lists of one length: the names of the prompts, and the texts that they put before an input.
    pub const PROMPT_NAMES: &str = "weft.pipeline.prompt_names";
    pub const PROMPTS: &str = "weft.pipeline.prompts";
    pub const DEFAULT_PROMPT_NAME: &str = "weft.pipeline.default_prompt_name";
    /// Whether a prompt's tokens are left out of the pooling.
    pub const SKIPS_PROMPT: &str = "weft.pipeline.skips_prompt";
    pub const LOWERCASES: &str = "weft.pipeline.lowercases";
    /// Whether a text that is cut loses its start, and not its end.
    pub const TRUNCATES_LEFT: &str = "weft.pipeline.truncates_left";
    /// How many of a vector's first dimensions are kept.
    pub const DIMENSIONS: &str = "weft.pipeline.dimensions";
    /// Whether vectors are scaled to length 1 before they are cut. It is only set where the model's similarity depends
    /// on their lengths.
    pub const NORMALIZES: &str = "weft.pipeline.normalizes";
    /// The name of the activation after each Dense module.
    pub const DENSE_ACTIVATIONS: &str = "weft.pipeline.dense_activations";
    /// Whether a cross-encoder's logit goes through the sigmoid.
    pub const SIGMOID: &str = "weft.pipeline.sigmoid";
}

/// The numbers in GGUF's `tokenizer.ggml.token_type`.
pub mod token_type {
    pub const NORMAL: i32 = 1;
    pub const UNKNOWN: i32 = 2;
    pub const CONTROL: i32 = 3;
    pub const USER_DEFINED: i32 = 4;
    pub const UNUSED: i32 = 5;
    pub const BYTE: i32 = 6;
}

/// The numbers in GGUF's `pooling_type`.
pub mod pooling_type {
    pub const MEAN: u32 = 1;
    pub const CLS: u32 = 2;
    pub const LAST: u32 = 3;
    pub const RANK: u32 = 4;
}

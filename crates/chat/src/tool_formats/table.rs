//! The formats of tool calls.

use weft_grammar::notation::{GEMMA_QUOTE, MINICPM_TAGS, Notation, QWEN_TAGS};

/// A turn's calls are an opener, a `first`, a call, any number of `between` and a call, and `last`. A call is
/// `before_name`, the tool's name, `after_name` and the arguments. Of several openers or `firsts`, Weft writes the first.
pub struct ToolFormat {
    /// For templates that write no calls: such a one has this format if it contains all the texts of any one signature.
    pub(super) signatures: &'static [&'static [&'static str]],
    pub openers: &'static [&'static str],
    /// Whether the openers could as well be part of a text, and so only count at the start of the answer.
    pub opens_only_answers: bool,
    pub firsts: &'static [&'static str],
    pub before_name: &'static str,
    pub after_name: &'static str,
    pub notation: Notation,
    /// What stands between two calls, or `None` where a turn has one call at most.
    pub between: Option<&'static str>,
    pub last: &'static str,
    /// The parts of these texts that a vocabulary may have as tokens.
    pub tokens: &'static [&'static str],
}

impl ToolFormat {
    /// Names a format in plain data.
    pub fn number(&self) -> usize {
        TOOL_FORMATS.iter().position(|format| std::ptr::eq(format, self)).unwrap_or(TOOL_FORMATS.len())
    }

    pub fn numbered(number: usize) -> &'static Self {
        TOOL_FORMATS.get(number).unwrap_or(&PLAIN)
    }
}

/// JSON between two tags, as Hermes, Qwen2.5, Qwen3, SmolLM3 and Granite 4 have it. Most other models have seen it too, so
/// it is also the format for templates without one of their own.
pub(super) const PLAIN: ToolFormat = ToolFormat {
    signatures: &[&["<tool_call>", r#"{"name""#], &["<tool_call>", r#"{\"name\""#]],
    openers: &["<tool_call>"],
    opens_only_answers: false,
    firsts: &["\n"],
    before_name: r#"{"name": ""#,
    after_name: r#"", "arguments": "#,
    notation: Notation::Json,
    between: Some("}\n</tool_call>\n<tool_call>\n"),
    last: "}\n</tool_call>",
    tokens: &["<tool_call>", "</tool_call>"],
};

/// A list in JSON after a marker, as Granite 3 has it.
const LIST: ToolFormat = ToolFormat {
    signatures: &[&["<|tool_call|>"]],
    openers: &["<|tool_call|>"],
    firsts: &["[", " ["],
    between: Some("}, "),
    last: "}]",
    tokens: &["<|tool_call|>"],
    ..PLAIN
};

pub(super) static TOOL_FORMATS: [ToolFormat; 11] = [
    // Qwen3.5
    ToolFormat {
        signatures: &[&["<tool_call>", "<function=", "<parameter="]],
        before_name: "<function=",
        after_name: ">\n",
        notation: Notation::Xml(&QWEN_TAGS),
        between: Some("\n</tool_call>\n<tool_call>\n"),
        last: "\n</tool_call>",
        ..PLAIN
    },
    PLAIN,
    // Llama 3. Its template writes the first opener, and its models all three.
    ToolFormat {
        signatures: &[&["<|start_header_id|>", r#""parameters": "#]],
        openers: &[r#"{"name":"#, r#"{"type": "function", "name":"#, r#"<|python_tag|>{"name":"#],
        opens_only_answers: true,
        firsts: &[" "],
        before_name: "\"",
        after_name: r#"", "parameters": "#,
        notation: Notation::Json,
        between: None,
        last: "}",
        tokens: &["<|python_tag|>"],
    },
    // LFM2
    ToolFormat {
        signatures: &[&["<|tool_call_start|>"], &["<|im_start|>", "List of tools: "]],
        openers: &["<|tool_call_start|>"],
        opens_only_answers: false,
        firsts: &["["],
        before_name: "",
        after_name: "(",
        notation: Notation::Python,
        between: Some(", "),
        last: "]<|tool_call_end|>",
        tokens: &["<|tool_call_start|>", "<|tool_call_end|>"],
    },
    // Gemma 4
    ToolFormat {
        signatures: &[&["<|tool_call>", GEMMA_QUOTE]],
        openers: &["<|tool_call>"],
        opens_only_answers: false,
        firsts: &[""],
        before_name: "call:",
        after_name: "{",
        notation: Notation::Gemma,
        between: Some("<tool_call|><|tool_call>"),
        last: "<tool_call|>",
        tokens: &["<|tool_call>", "<tool_call|>", GEMMA_QUOTE],
    },
    // Phi-4-mini
    ToolFormat {
        signatures: &[&["<|tool|>", "<|/tool|>"]],
        last: "}]<|/tool_call|>",
        tokens: &["<|tool_call|>", "<|/tool_call|>"],
        ..LIST
    },
    LIST,
    // Ministral 3, and Mistral Small from 3.2 on
    ToolFormat {
        signatures: &[&["[TOOL_CALLS]", "[ARGS]"]],
        openers: &["[TOOL_CALLS]"],
        firsts: &[""],
        before_name: "",
        after_name: "[ARGS]",
        between: Some("[TOOL_CALLS]"),
        last: "",
        tokens: &["[TOOL_CALLS]", "[ARGS]"],
        ..PLAIN
    },
    // Mistral 7B and Nemo
    ToolFormat { signatures: &[&["[TOOL_CALLS]"]], openers: &["[TOOL_CALLS]"], tokens: &["[TOOL_CALLS]"], ..LIST },
    // The distillations of DeepSeek-R1
    ToolFormat {
        signatures: &[&["<｜tool▁calls▁begin｜>", "```json"]],
        openers: &["<｜tool▁calls▁begin｜>"],
        firsts: &[""],
        before_name: "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
        after_name: "\n```json\n",
        between: Some("\n```<｜tool▁call▁end｜>\n"),
        last: "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        tokens: &[
            "<｜tool▁calls▁begin｜>",
            "<｜tool▁call▁begin｜>",
            "<｜tool▁sep｜>",
            "<｜tool▁call▁end｜>",
            "<｜tool▁calls▁end｜>",
        ],
        ..PLAIN
    },
    // MiniCPM5
    ToolFormat {
        signatures: &[&["<function name=", "<param name="]],
        openers: &["<function name="],
        opens_only_answers: false,
        firsts: &[""],
        before_name: "\"",
        after_name: "\">",
        notation: Notation::Xml(&MINICPM_TAGS),
        between: Some("\n<function name="),
        last: "",
        tokens: &["<function", "</function>", "<param", "</param>"],
    },
];

/// Whether a tool's name may have this character.
pub fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

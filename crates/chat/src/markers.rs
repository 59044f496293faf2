//! How each family of templates marks reasoning.

/// The texts around the reasoning that a reply may begin with.
pub struct ReasoningMarkers {
    pub open: &'static str,
    pub close: &'static str,
    /// What the family writes between `close` and the answer.
    pub gap: &'static str,
    /// The parts of `open` and `close` that a vocabulary may have as tokens.
    pub tokens: [&'static str; 2],
}

pub static REASONING_MARKERS: [ReasoningMarkers; 3] = [
    ReasoningMarkers {
        open: "<|channel>thought\n",
        close: "<channel|>",
        gap: "",
        tokens: ["<|channel>", "<channel|>"],
    },
    ReasoningMarkers { open: "[THINK]", close: "[/THINK]", gap: "", tokens: ["[THINK]", "[/THINK]"] },
    ReasoningMarkers { open: "<think>", close: "</think>", gap: "\n\n", tokens: ["<think>", "</think>"] },
];

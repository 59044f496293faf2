//! For each family, the sizes that its publisher scales a picture to, its tiles, and the marker tokens between them.

mod gemma3;
mod gemma4;
mod layout;
mod lfm2;
mod qwen;
mod smolvlm;

pub use layout::{Choices, Family, Layout, MAX_PATCHES, Piece};

/// Takes one of the types of projector that the engine runs.
pub fn family(projector: &str) -> &'static Family {
    match projector {
        "gemma3" => &gemma3::FAMILY,
        "gemma4v" => &gemma4::FAMILY,
        "idefics3" => &smolvlm::FAMILY,
        "lfm2" => &lfm2::FAMILY,
        "qwen3vl_merger" => &qwen::FAMILY,
        _ => unreachable!("the engine has no projector of the type {projector}"),
    }
}

//! The small files of a checkpoint: all but its weights.

use super::config::Config;
use std::collections::BTreeMap;
use weft_core::error::{Result, error};

#[derive(Clone, Default)]
pub struct Files {
    /// The bytes of each file, without a byte-order mark, by its path within the checkpoint.
    bytes: BTreeMap<String, Vec<u8>>,
    /// Overrules `tie_word_embeddings`, once a load has found that the two matrices differ.
    pub unties: bool,
}

impl<Path: Into<String>, Bytes: Into<Vec<u8>>> FromIterator<(Path, Bytes)> for Files {
    fn from_iter<I: IntoIterator<Item = (Path, Bytes)>>(files: I) -> Self {
        Self { bytes: files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(), unties: false }
    }
}

impl Files {
    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.bytes.get(path).map(Vec::as_slice)
    }

    pub fn require(&self, path: &str) -> Result<&[u8]> {
        self.get(path).ok_or_else(|| error!(InvalidModel, "the checkpoint has no {path}"))
    }

    /// Parses a file of settings, if the checkpoint has it.
    pub fn config(&self, path: &str) -> Result<Option<Config>> {
        self.get(path).map(|bytes| Config::parse(path, bytes)).transpose()
    }
}

//! Text that has arrived but has not been read, because what it means depends on what follows.

#[derive(Clone, Default)]
pub struct PendingText {
    text: String,
    /// How many bytes of `text` have been read.
    read: usize,
    /// The first bytes of a character whose rest has not arrived.
    bytes: Vec<u8>,
    pub is_finished: bool,
}

impl PendingText {
    /// A text that is all there.
    pub fn whole(text: &str) -> Self {
        Self { text: text.into(), is_finished: true, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.text.drain(..std::mem::take(&mut self.read));
        self.bytes.extend(bytes);
        let last = self.bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = self.bytes.len() - if is_cut && !self.is_finished { last.len() } else { 0 };
        self.text += &String::from_utf8_lossy(&self.bytes[..whole]);
        self.bytes.drain(..whole);
    }

    pub fn text(&self) -> &str {
        &self.text[self.read..]
    }

    pub fn take(&mut self, len: usize) -> &str {
        self.read += len;
        self.taken(len)
    }

    /// Takes one of the markers if it comes next, after `padding` bytes, and tells whether it did. Returns `None` while
    /// it is too early to say.
    pub fn accept(&mut self, padding: usize, markers: &[&str]) -> Option<bool> {
        let text = &self.text()[padding..];
        if let Some(marker) = markers.iter().find(|&marker| text.starts_with(marker)) {
            self.take(padding + marker.len());
            return Some(true);
        }
        (self.is_finished || !markers.iter().any(|marker| marker.starts_with(text))).then_some(false)
    }

    /// How many bytes are sure to come before the marker, and whether it follows them.
    pub fn before(&self, marker: &str) -> (usize, bool) {
        let text = self.text();
        if let Some(start) = text.find(marker) {
            return (start, true);
        }
        let is_begun = |&len: &usize| !self.is_finished && marker.get(..len).is_some_and(|start| text.ends_with(start));
        (text.len() - (1..marker.len()).rev().find(is_begun).unwrap_or(0), false)
    }

    /// The last `len` bytes that were taken, since the last `push`.
    pub fn taken(&self, len: usize) -> &str {
        &self.text[self.read - len..self.read]
    }

    /// Takes the text before the marker and the marker, once that has come.
    pub fn through(&mut self, marker: &str) -> Option<&str> {
        let start = self.text().find(marker)?;
        Some(&self.take(start + marker.len())[..start])
    }
}

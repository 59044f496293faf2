//! How much rendering a request gets where it would keep other work waiting.

use std::cell::Cell;

/// Some forty milliseconds, over all the renderings of a request.
const BRIEF_FUEL: u64 = 800_000;
/// The fuel for one of those renderings, which bounds its memory.
const BRIEF_FUEL_AT_ONCE: u64 = 100_000;

/// A rendering cannot be paused. So a request is first tried under a brief budget, and if that is spent, again without
/// one in a place where it disturbs nothing. The default has no limit.
#[derive(Default)]
pub struct Budget {
    left: Option<Cell<u64>>,
}

impl Budget {
    /// The most heap that renderings take under a brief budget, apart from copies of the request.
    pub const BRIEF_HEAP_BYTES: u64 = 160 * BRIEF_FUEL_AT_ONCE;

    pub fn brief() -> Self {
        Self { left: Some(BRIEF_FUEL.into()) }
    }

    /// If so, renderings have failed that might have succeeded, and no result counts.
    pub fn is_spent(&self) -> bool {
        self.left.as_ref().is_some_and(|left| left.get() == 0)
    }

    /// Pays for checking and tokenizing a text, and returns whether that may be done.
    pub fn spend_on_text(&self, bytes: usize) -> bool {
        self.spend(bytes as u64 / 2);
        !self.is_spent()
    }

    /// The most fuel that the next rendering may have.
    pub(super) fn available(&self) -> u64 {
        self.left.as_ref().map_or(u64::MAX, |left| left.get().min(BRIEF_FUEL_AT_ONCE))
    }

    /// More than is available at once spends all.
    pub(super) fn spend(&self, fuel: u64) {
        let fuel = if fuel > self.available() { u64::MAX } else { fuel };
        self.left.iter().for_each(|left| left.set(left.get().saturating_sub(fuel)));
    }
}

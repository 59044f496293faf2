//! What differs for the patches of a picture: their rotary positions, and which cells they see.

use super::cache::{Cell, KvCache};
use weft_core::Input;
use weft_core::backend::PassEntry;
use weft_core::plan::GridAttention;

impl KvCache {
    /// The rotary position of an input that follows `last`. Under M-RoPE all patches of a grid have the same, since they
    /// are told apart by their rows and columns. What follows them goes on from the larger of those two.
    pub(super) fn rotary_after(&self, last: &Cell, input: &Input) -> i32 {
        last.rotary_position.wrapping_add(match last.input.patch().filter(|_| self.plan.has_mrope()) {
            Some(_) if input.continues_grid() => 0,
            Some(patch) => i32::from(patch.row.max(patch.column)) + 1,
            None => 1,
        })
    }

    /// Lets a patch see the later patches of its grid, in a model that has them look both ways.
    pub(super) fn open_grid(&self, entry: &mut PassEntry) {
        if self.plan.grid_attention == GridAttention::Causal || entry.input.patch().is_none() {
            return;
        }
        let later = self.sequences[entry.sequence][entry.index + 1..].iter();
        entry.window.end += later.take_while(|&&cell| self.cell(cell).input.continues_grid()).count();
        if self.plan.grid_attention == GridAttention::AllLayers {
            entry.visible = entry.window.end;
        }
    }
}

//! How long a plan's values are needed, so that they can share buffers.
//!
//! A back end may have fused operations, so it gives its own list: for each fused op, the values that it uses.

use super::{Plan, Value};

impl Plan {
    /// For each value, the last of the ops that uses it. Values that outlive the pass have `usize::MAX`.
    pub fn last_uses(&self, ops: impl Iterator<Item = Vec<Value>>) -> Vec<usize> {
        let mut last_uses = vec![0; self.widths.len()];
        ops.enumerate().for_each(|(index, values)| values.into_iter().for_each(|value| last_uses[value.0] = index));
        for result in self.results() {
            last_uses[result.0] = usize::MAX;
        }
        last_uses
    }

    /// Lets values that are never alive together share a buffer. Returns each value's buffer and each buffer's width.
    /// A value that no op lists needs none, and gets the first.
    pub fn share_buffers(&self, ops: impl Iterator<Item = Vec<Value>> + Clone) -> (Vec<usize>, Vec<usize>) {
        let last_uses = self.last_uses(ops.clone());
        let mut buffers = vec![None; self.widths.len()];
        // Each buffer's width, and the last op that needs what it holds.
        let mut in_use: Vec<(usize, usize)> = Vec::new();
        for (index, values) in ops.enumerate() {
            for Value(value) in values {
                buffers[value].get_or_insert_with(|| {
                    let width = self.widths[value];
                    let free = in_use.iter().position(|&(its_width, until)| its_width == width && until < index);
                    let buffer = free.unwrap_or(in_use.len());
                    in_use.resize(in_use.len().max(buffer + 1), (0, 0));
                    in_use[buffer] = (width, last_uses[value]);
                    buffer
                });
            }
        }
        let buffers = buffers.into_iter().map(|buffer| buffer.unwrap_or(0)).collect();
        (buffers, in_use.into_iter().map(|(width, _)| width).collect())
    }
}

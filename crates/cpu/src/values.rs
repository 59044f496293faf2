//! The activations of a pass. Each value of the plan is `[entry][width / 4]` in a buffer that it may share with others.

use crate::simd::{ZERO, v128};
use std::mem::take;
use std::ops::Range;
use weft_core::backend::PASS;
use weft_core::error::Result;
use weft_core::heap::reserved;
use weft_core::plan::Value;

/// Values that are never alive together share a buffer.
pub struct Sharing {
    /// For each value, an index into the next two lists.
    pub buffers: Vec<usize>,
    pub widths: Vec<usize>,
    /// Whether any of its values outlives a stage.
    pub is_whole: Vec<bool>,
}

pub struct Values {
    buffers: Vec<Vec<v128>>,
    /// For each value, an index into `buffers`.
    buffer_of: Vec<usize>,
    /// The width of each buffer's rows, in vectors.
    widths: Vec<usize>,
    /// Whether each buffer has a row for each entry of a pass. The others have one for each entry of a block.
    is_whole: Vec<bool>,
    /// The most rows in a block.
    pub most_rows: usize,
    /// The current block: its first row in the pass, and its number of rows.
    first: usize,
    pub rows: usize,
}

impl Values {
    pub fn new(
        Sharing { buffers: buffer_of, widths, is_whole }: Sharing,
        entries: usize,
        most_rows: usize,
    ) -> Result<Self> {
        let widths = Vec::from_iter(widths.iter().map(|width| width / 4));
        let buffer = |(&width, &is_whole): (&usize, &bool)| {
            reserved(if is_whole { entries } else { most_rows } as u64 * width as u64, PASS)
        };
        let buffers = widths.iter().zip(&is_whole).map(buffer).collect::<Result<_>>()?;
        Ok(Self { buffers, buffer_of, widths, is_whole, most_rows, first: 0, rows: 0 })
    }

    /// Goes on to a block. The buffers are filled only as far as blocks get, since filling a large picture's takes long.
    pub fn enter_block(&mut self, first: usize, rows: usize) {
        (self.first, self.rows) = (first, rows);
        for ((buffer, width), &is_whole) in self.buffers.iter_mut().zip(&self.widths).zip(&self.is_whole) {
            buffer.resize(buffer.len().max(width * if is_whole { first + rows } else { rows }), ZERO);
        }
    }

    pub fn width(&self, value: Value) -> usize {
        self.widths[self.buffer_of[value.0]]
    }

    /// Where a value's buffer has the current block.
    pub fn range(&self, value: Value) -> Range<usize> {
        let first = if self.is_whole[self.buffer_of[value.0]] { self.first } else { 0 };
        first * self.width(value)..(first + self.rows) * self.width(value)
    }

    pub fn all(&self, value: Value) -> &[v128] {
        &self.buffers[self.buffer_of[value.0]][self.range(value)]
    }

    pub fn row(&self, value: Value, row: usize) -> &[v128] {
        &self.all(value)[row * self.width(value)..][..self.width(value)]
    }

    /// One output's row of a value that outlives the pass.
    pub fn result(&self, value: Value, output: usize) -> &[v128] {
        &self.buffers[self.buffer_of[value.0]][output * self.width(value)..][..self.width(value)]
    }

    pub fn buffer(&mut self, value: Value) -> &mut Vec<v128> {
        &mut self.buffers[self.buffer_of[value.0]]
    }

    /// Lends one value for writing and the others for reading.
    pub fn write(&mut self, value: Value, write: impl FnOnce(&Self, &mut [v128])) {
        let mut buffer = take(self.buffer(value));
        write(self, &mut buffer[self.range(value)]);
        *self.buffer(value) = buffer;
    }

    /// Moves the outputs' rows to the start.
    pub fn keep_outputs(&mut self, targets: &[Value], outputs: &[u32]) {
        for (to, from) in outputs.iter().map(|&entry| entry as usize).enumerate().filter(|(a, b)| a != b) {
            for &target in targets {
                let width = self.width(target);
                self.buffer(target).copy_within(from * width..(from + 1) * width, to * width);
            }
        }
    }
}

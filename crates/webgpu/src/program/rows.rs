//! The dispatches of ops that treat each row by itself.

use super::builder::{ProgramBuilder, THREADS};
use crate::shaders::{Shader, shader};
use minijinja::context;
use weft_core::error::Result;
use weft_core::plan::{Activation, Lookup, Norm, Value, Weight};

impl<'a> ProgramBuilder<'a> {
    pub(super) fn embed(&mut self, table: Weight, by: Lookup, out: Value) {
        let table = self.gpu.matrix(table);
        for piece in &table.pieces {
            let matrix =
                context! { layout => table.describe(), first_row => piece.rows.start, rows => piece.rows.len() };
            let shader = shader!(row_set, matrix, embed)
                .set("width", table.layout.columns)
                .set("out_width", self.width(out))
                .set("matrices", [matrix])
                .set("lookup", by as usize)
                .bind("weights0", &piece.buffer)
                .bind("entries", &self.row_set().entries)
                .bind("out", self.value(out));
            self.for_each_row(shader, self.vectors(out));
        }
    }

    pub(super) fn insert_vectors(&mut self, target: Value) {
        let Some(vectors) = &self.space.pass.vectors else { return };
        let shader = shader!(row_set, insert_vectors)
            .set("width", self.width(target))
            .bind("entries", &self.row_set().entries)
            .bind("vectors", vectors)
            .bind("values", self.value(target));
        let workgroups = self.vectors(target).div_ceil(THREADS);
        self.add(shader, move |shape| shape.has_vectors.then_some([workgroups, shape.rows, 1]));
    }

    /// Passes of up to `fused_rows` rows skip this dispatch, since their mat-vec includes the norm.
    pub(super) fn norm(&mut self, input: Value, norm: Norm, out: Value, fused_rows: usize) {
        let Norm { size, centred, epsilon, gain, bias } = norm;
        let shader = shader!(reduce, norm)
            .set("operation", "Add")
            .set("threads", (size / 16).next_power_of_two().clamp(8, 256))
            .set("width", self.width(input))
            .set("size", size)
            .set("centred", centred)
            .set("epsilon", epsilon)
            .bind("input", self.value(input))
            .bind("gain", gain.map(|gain| self.gpu.vector(gain)))
            .bind("bias", bias.map(|bias| self.gpu.vector(bias)))
            .bind("out", self.value(out));
        let runs = self.width(input) / size;
        self.add(shader, move |shape| (shape.rows > fused_rows).then_some([runs, shape.rows, 1]));
    }

    pub(super) fn slice(&mut self, input: Value, [first, run, stride]: [usize; 3], out: Value) -> Result<()> {
        let first = self.constant(first as u32)?;
        let shader = shader!(slice)
            .set("input_width", self.width(input))
            .set("width", self.width(out))
            .set("run", run)
            .set("stride", stride)
            .bind("first", &first)
            .bind("input", self.value(input))
            .bind("out", self.value(out));
        self.for_each_row(shader, self.vectors(out));
        self.program.constants.push(first);
        Ok(())
    }

    pub(super) fn concat(&mut self, [first, second]: [Value; 2], out: Value) {
        let shader = shader!(concat)
            .set("part_width", self.width(first))
            .bind("first", self.value(first))
            .bind("second", self.value(second))
            .bind("out", self.value(out));
        self.for_each_row(shader, self.vectors(first));
    }

    pub(super) fn elementwise(&self, target: Value, function: Activation) -> Shader<'a> {
        shader!(activation, elementwise)
            .set("function", format!("{function:?}"))
            .set("width", self.width(target))
            .bind("values", self.value(target))
    }

    /// Passes of up to `fused_rows` rows skip this dispatch, since their mat-vec includes the activation.
    pub(super) fn activate(&mut self, target: Value, function: Activation, factor: Option<Value>, fused_rows: usize) {
        let shader = self.elementwise(target, function).bind("factors", factor.map(|factor| self.value(factor)));
        let workgroups = self.vectors(target).div_ceil(THREADS);
        self.add(shader, move |shape| (shape.rows > fused_rows).then_some([workgroups, shape.rows, 1]));
    }

    pub(super) fn keep_outputs(&mut self, targets: &[Value]) {
        self.row_set = 1;
        for &target in targets {
            let shader = shader!(row_set, keep_outputs)
                .set("width", self.width(target))
                .bind("header", &self.row_set().header)
                .bind("entries", &self.row_set().entries)
                .bind("values", self.value(target));
            let workgroups = self.vectors(target).div_ceil(THREADS);
            self.add(shader, move |shape| shape.has_moved.then_some([workgroups, 1, 1]));
        }
    }
}

//! The dispatches of mat-muls. Each gets two sets, and a pass's number of rows picks one.
//!
//! A few rows take the mat-vec, which computes its prologue itself. More rows take the tiled mat-mul, whose input is
//! stored first. Both compute their epilogue.

use super::builder::{ProgramBuilder, THREADS};
use super::values::KernelValues;
use crate::buffers::pass::PassShape;
use crate::fusion::{Branch, FusedOp, RowSet};
use crate::profile::{Family, Variant};
use crate::shaders::Shader;
use crate::weights::GpuMatrix;
use minijinja::context;
use std::ops::Range;
use weft_core::plan::{Experts, Op, Value};

/// The rows of a tile of the mat-mul, as in `mat_mul.wgsl`.
const TILE_ROWS: usize = 64;
/// The largest workgroup that every device has.
const MAX_THREADS: usize = 256;

impl<'a> ProgramBuilder<'a> {
    pub(super) fn products(&mut self, fused_op: &FusedOp, input: Value) {
        // Either all of its matrices are quantised or none is, and only one that is alone has several pieces.
        let matrix = self.matrix(fused_op.cores[0]);
        let [mat_vec, mat_mul] = [Family::MatVec, Family::MatMul].map(|family| {
            let variant = self.variant(family);
            Variant { packed_dot: variant.packed_dot && !matrix.layout.kind.is_float(), ..variant }
        });
        self.low_rank(fused_op, input);
        (0..matrix.pieces.len()).for_each(|piece| self.mat_vec(fused_op, input, piece, mat_vec));

        if !fused_op.prologue.is_empty() {
            let others = fused_op.kept.iter().copied().filter(|&kept| kept != input);
            self.rows(fused_op, &Vec::from_iter([input].into_iter().chain(others)), |shape| shape.is_tiled);
        }
        if let Some(product) = self.graph.expert_product(fused_op.cores[0]) {
            self.gather(product);
        } else if let Some(squares) = self.space.squares.as_ref().filter(|_| fused_op.row_set != RowSet::Projected) {
            let (mut shader, length) = (Shader::new("pass squares"), self.length(input));
            shader.pass("place", self.space.place(input)).pass("length", length);
            shader.pass("first", squares.starts[self.fused_op]).bind("squares", &squares.sums);
            self.add(&shader, move |shape| shape.is_tiled.then_some([length.div_ceil(THREADS), 1, 1]));
        }
        if mat_mul.packed_dot {
            self.quantize(input);
        }
        (0..matrix.pieces.len()).for_each(|piece| self.mat_mul(fused_op, input, piece, mat_mul));
    }

    /// Computes what adapters add to the products, if they change any.
    fn low_rank(&mut self, fused_op: &FusedOp, input: Value) {
        let adapted = Vec::from_iter(fused_op.cores.iter().copied().filter(|&core| self.graph.is_adapted(core)));
        let Some(longest) = adapted.iter().map(|&core| self.length(core)).max() else { return };
        let mut values = self.values("pass activation rope reduce values low_rank", &[&fused_op.prologue]);
        let (number, products) = (values.read(input), adapted.len());
        let mut shader = values.finish();
        for (nth, &core) in adapted.iter().enumerate() {
            shader
                .pass_nth("weight", nth, self.graph.multiplier(core).map_or(0, |weight| weight.0))
                .pass_nth("results", nth, self.space.arena.updates(core))
                .pass_nth("quads", nth, self.length(core));
        }
        shader
            .set("threads", MAX_THREADS)
            .set("shares_norms", true)
            .set("length", self.length(input))
            .set("products", products)
            .set("input", number);
        // Each share of a row's outputs multiplies by A again. That pays only where few rows leave the GPU idle.
        self.add(&shader, move |shape| {
            Some([shape.rows, products, if shape.is_tiled { 1 } else { longest.div_ceil(MAX_THREADS) }])
        });
    }

    fn matrix(&self, product: Value) -> &'a GpuMatrix {
        self.gpu.matrix(self.graph.multiplier(product).expect("the cores are all mat-muls"))
    }

    /// The rows that a workgroup of a product may take, within a piece of its matrix or within an expert.
    fn rows_of(&self, product: Value, piece: usize) -> Range<usize> {
        self.graph.expert_product(product).map_or(self.matrix(product).pieces[piece].rows.clone(), |of| 0..of.rows)
    }

    /// A dense product counts as one with a single expert.
    fn experts(&self, fused_op: &FusedOp) -> Experts {
        self.graph.expert_product(fused_op.cores[0]).map_or(Experts { count: 1, used: 1 }, |product| product.experts)
    }

    fn mat_vec(&mut self, fused_op: &FusedOp, input: Value, piece: usize, variant: Variant) {
        let Variant { threads, tile, subgroups, packed_dot } = variant;
        let files = match packed_dot {
            true => "pass activation rope reduce values matrix quantized experts epilogue mat_vec",
            false => "pass activation rope reduce values matrix experts epilogue mat_vec",
        };
        let mut values = self.values(files, &[&fused_op.prologue, &fused_op.cores, &fused_op.epilogue]);
        let only_scales = matches!(self.graph.op(input), Op::Norm { norm, .. } if !norm.centred && norm.bias.is_none());
        values.late_norm = Some(input).filter(|input| only_scales && !fused_op.kept.contains(input));
        let (number, kept) = (values.read(input), values.write_all(&fused_op.kept));
        let (mut shader, tiles) = self.with_branches(values, &fused_op.branches, piece, tile);
        self.with_experts(&mut shader, fused_op, piece, false);
        let (used, columns) = (self.experts(fused_op).used, self.matrix(fused_op.cores[0]).layout.columns);
        // A wide matrix makes few workgroups, so they are larger. A narrow input has no work for more threads.
        let threads = if columns >= used * tiles * tile { MAX_THREADS.min(2 * threads) } else { threads };
        let useful = (columns.div_ceil(32).next_power_of_two() * tile / 4).max(32);
        shader
            .set("threads", threads.min(useful))
            .set("tile", tile)
            .set("subgroups", subgroups)
            .set("packed_dot", packed_dot)
            .set("shares_norms", true)
            .set("input", number)
            .set("kept", kept);
        self.add(&shader, move |shape| (!shape.is_tiled).then_some([shape.rows * used, tiles, 1]));
    }

    fn quantize(&mut self, input: Value) {
        let (mut values, blocks) = (self.values("pass values quantized quantize", &[]), self.graph.width(input) / 32);
        let input = values.read(input);
        let mut shader = values.finish();
        shader.set("input", input).pass("blocks", blocks);
        self.add(&shader, move |shape| shape.is_tiled.then_some([blocks.div_ceil(THREADS), shape.rows, 1]));
    }

    fn mat_mul(&mut self, fused_op: &FusedOp, input: Value, piece: usize, variant: Variant) {
        let Variant { threads, tile, packed_dot, .. } = variant;
        let files = match packed_dot {
            true => "pass activation values matrix quantized tile_bytes experts epilogue mat_mul",
            false => "pass activation values matrix tile_floats experts epilogue mat_mul",
        };
        let mut values = self.values(files, &[&fused_op.cores, &fused_op.epilogue]);
        if !packed_dot {
            let input = values.read(input);
            values.shader.set("input", input);
        }
        let (mut shader, tiles) = self.with_branches(values, &fused_op.branches, piece, TILE_ROWS);
        shader.set("threads", threads).set("tile", tile).set("own_tokens", tile * TILE_ROWS / 4 / threads);
        self.with_experts(&mut shader, fused_op, piece, true);
        let (Experts { count, used }, columns) =
            (self.experts(fused_op), self.matrix(fused_op.cores[0]).layout.columns);
        let rows: usize = fused_op.cores.iter().map(|&core| used * self.rows_of(core, piece).len()).sum();
        let grid =
            Box::new(move |shape: PassShape| shape.is_tiled.then_some([shape.rows.div_ceil(tile), tiles, count]));
        self.add_with_cost(&shader, [rows.saturating_mul(columns), 0], grid);
    }

    /// Gives `matrix.wgsl` and `epilogue.wgsl` their settings. Also returns the number of tiles of `tile_rows` rows.
    fn with_branches(
        &self,
        mut values: KernelValues<'a, '_>,
        all: &[Branch],
        piece: usize,
        tile_rows: usize,
    ) -> (Shader<'a>, usize) {
        let (mut matrices, mut branches, mut tiles) = (Vec::new(), Vec::new(), 0);
        for (number, Branch { cores, result }) in all.iter().enumerate() {
            let products = Vec::from_iter(cores.iter().map(|&core| values.read(core)));
            branches.push(context! { matrix => matrices.len(), products, result => values.write(*result) });
            for matrix in cores.iter().map(|&core| self.matrix(core)) {
                values.shader.bind(&format!("weights{}", matrices.len()), &matrix.pieces[piece].buffer);
                matrices.push(matrix.describe());
            }
            let rows = self.rows_of(cores[0], piece).len();
            values.shader.pass_nth("first_tile", number, tiles).pass_nth("quads", number, rows.div_ceil(4));
            tiles += rows.div_ceil(tile_rows);
        }
        let (mut shader, first) = (values.finish(), self.matrix(all[0].cores[0]));
        shader
            .set("width", first.layout.columns)
            .set("joined", all.iter().map(|branch| branch.cores.len()).max())
            .set("matrices", matrices)
            .set("branches", branches)
            .pass("first_quad", self.rows_of(all[0].cores[0], piece).start / 4);
        (shader, tiles)
    }
}

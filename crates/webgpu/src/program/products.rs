//! The dispatches of mat-muls. Each gets two sets, and a pass's number of rows picks one.
//!
//! A few rows take the mat-vec, with the norm and the epilogue fused into it. More rows take the tiled mat-mul, with
//! the norm and the gating as dispatches of their own.

use super::builder::{ProgramBuilder, THREADS};
use super::dispatch::Program;
use crate::device::Buffer;
use crate::fusion::Products;
use crate::shaders::{Shader, shader};
use crate::weights::{GpuMatrix, Piece};
use minijinja::context;
use weft_core::plan::{Activation, Epilogue, Product, Projection, Weight};
use weft_quant::gpu_layout::PANEL;

/// Passes of up to so many rows run the mat-vec. It unpacks the weights for each row, but reads them from memory once.
const MAT_VEC_ROWS: usize = 8;
/// The most threads among which the mat-vec divides the blocks of one quad.
const MAX_SLICES: usize = 32;
/// The tokens and the rows of a tile, as in `mat_mul.wgsl`.
const TILE: usize = 64;

/// The buffers of a projection.
pub struct ProjectionBuffers<'a> {
    /// A row set's header, which gives the most rows that are projected at once.
    pub header: &'a Buffer,
    pub input: &'a Buffer,
    pub out: &'a Buffer,
}

/// One matrix, or a piece of one, in a dispatch.
struct BoundMatrix<'a> {
    matrix: &'a GpuMatrix,
    piece: &'a Piece,
    bias: Option<&'a Buffer>,
    out: &'a Buffer,
    out_width: usize,
}

/// A mat-mul's input, and the settings of `epilogue.wgsl`.
struct MatMulSetup<'a> {
    header: &'a Buffer,
    input: &'a Buffer,
    epilogue: Box<dyn Fn(Shader<'a>) -> Shader<'a>>,
    /// Passes of up to so many rows take the mat-vec.
    few: usize,
}

impl<'a> ProgramBuilder<'a> {
    /// `field` is the number of this fused op's sums in the importance matrix.
    pub(super) fn products(&mut self, &Products { norm, input, ref products, epilogue }: &Products, field: usize) {
        // The mat-vec never stores a fused norm's result, so its squares could not be summed.
        let few = if self.space.squares.is_some() { 0 } else { MAT_VEC_ROWS };
        let bound_of = |&Product { weight, bias, out }: &Product| {
            let out = if let Epilogue::Add(target) = epilogue { target } else { out };
            self.bind_pieces(weight, bias, self.value(out), self.width(out))
        };
        let bound: Vec<_> = products.iter().flat_map(bound_of).collect();
        // A dispatch takes either several whole matrices, or one piece of a matrix that is fused with no other.
        let dispatches = bound.chunks(products.len());
        let header = &self.row_set().header;
        let setup = |input, epilogue| MatMulSetup {
            header,
            input,
            epilogue: Box::new(move |shader| with_epilogue(shader, epilogue)),
            few,
        };

        let fused = setup(self.value(norm.map_or(input, |(raw, _)| raw)), epilogue);
        for bound in dispatches.clone() {
            let mut shader = shader!(matrix, activation, epilogue, mat_vec);
            if let Some((_, norm)) = norm {
                shader = shader.set("epsilon", norm.epsilon).bind("gain", norm.gain.map(|gain| self.gpu.vector(gain)));
            }
            self.mat_vec(shader, &fused, bound, matches!(epilogue, Epilogue::Gate(_)));
        }

        let apart = setup(self.value(input), if let Epilogue::Gate(_) = epilogue { Epilogue::Store } else { epilogue });
        if let Some((raw, norm)) = norm {
            self.norm(raw, norm, input, few);
        }
        if let Some(squares) = &self.space.squares {
            let shader = shader!(row_set, squares).set("width", self.width(input)).bind("header", header);
            let shader = shader.bind("input", apart.input).bind("sums", &squares.sums.shards(field)[0].buffer);
            self.for_all_rows(shader, self.vectors(input));
        }
        self.mat_muls(&apart, &bound, products.len());
        if let Epilogue::Gate(function) = epilogue {
            self.activate(products[0].out, function, Some(products[1].out), few);
        }
    }

    pub fn projection(
        mut self,
        projection: Projection,
        ProjectionBuffers { header, input, out }: ProjectionBuffers<'a>,
    ) -> Program {
        let Projection { weight, bias, scale, cap, size, .. } = projection;
        let epilogue =
            Box::new(move |shader: Shader<'a>| shader.set("epilogue", "logits").set("scale", scale).set("cap", cap));
        let (setup, bound) =
            (MatMulSetup { header, input, epilogue, few: MAT_VEC_ROWS }, self.bind_pieces(weight, bias, out, size));
        for bound in bound.chunks(1) {
            self.mat_vec(shader!(matrix, activation, epilogue, mat_vec), &setup, bound, false);
        }
        self.mat_muls(&setup, &bound, 1);
        self.program
    }

    fn bind_pieces(
        &self,
        weight: Weight,
        bias: Option<Weight>,
        out: &'a Buffer,
        out_width: usize,
    ) -> Vec<BoundMatrix<'a>> {
        let (matrix, bias) = (self.gpu.matrix(weight), bias.map(|bias| self.gpu.vector(bias)));
        matrix.pieces.iter().map(|piece| BoundMatrix { matrix, piece, bias, out, out_width }).collect()
    }

    fn mat_vec(&mut self, shader: Shader<'a>, setup: &MatMulSetup<'a>, bound: &[BoundMatrix<'a>], is_gated: bool) {
        let blocks = bound[0].matrix.layout.columns.div_ceil(32);
        let shader = shader.set("slices", blocks.div_ceil(blocks.div_ceil(MAX_SLICES))).bind("input", setup.input);
        let (shader, panels) = with_matrices((setup.epilogue)(shader), bound, PANEL);
        // One workgroup takes the same panel of the gate and of the other matrix.
        let (panels, few) = (if is_gated { panels / 2 } else { panels }, setup.few);
        self.add(shader, move |shape| (shape.rows <= few).then_some([shape.rows, panels, 1]));
    }

    /// Adds the tiled mat-mul, with `together` matrices in each dispatch.
    fn mat_muls(&mut self, setup: &MatMulSetup<'a>, bound: &[BoundMatrix<'a>], together: usize) {
        let (width, few) = (bound[0].matrix.layout.columns, setup.few);
        let is_quantized = bound.iter().all(|one| !one.matrix.layout.kind.is_float());
        let shader = if is_quantized && self.gpu.device.features.packed_dot {
            let quantized = &self.space.quantized;
            let shader =
                shader!(quantized, quantize).set("width", width).bind("input", setup.input).bind("out", quantized);
            self.add(shader, move |shape| {
                (shape.rows > few).then_some([(width / 32).div_ceil(THREADS), shape.rows, 1])
            });
            shader!(row_set, matrix, activation, epilogue, quantized, tile_bytes, mat_mul).bind("input", quantized)
        } else {
            shader!(row_set, matrix, activation, epilogue, tile_floats, mat_mul).bind("input", setup.input)
        };
        let shader = (setup.epilogue)(shader).bind("header", setup.header);
        for bound in bound.chunks(together) {
            let (shader, tiles) = with_matrices(shader.clone(), bound, TILE);
            self.add(shader, move |shape| (shape.rows > few).then_some([shape.rows.div_ceil(TILE), tiles, 1]));
        }
    }
}

fn with_epilogue(shader: Shader<'_>, epilogue: Epilogue) -> Shader<'_> {
    let (name, function) = match epilogue {
        Epilogue::Store => ("store", Activation::Identity),
        Epilogue::Add(_) => ("add", Activation::Identity),
        Epilogue::Activate(function) => ("activate", function),
        Epilogue::Gate(function) => ("gate", function),
    };
    shader.set("epilogue", name).set("function", format!("{function:?}"))
}

/// Binds the matrices, whose tiles of `tile_rows` rows follow one another in the grid. Also returns the number of
/// tiles.
fn with_matrices<'a>(mut shader: Shader<'a>, bound: &[BoundMatrix<'a>], tile_rows: usize) -> (Shader<'a>, usize) {
    let (mut matrices, mut first_tile) = (Vec::new(), 0);
    for (index, &BoundMatrix { matrix, piece, bias, out, out_width }) in bound.iter().enumerate() {
        let (layout, first_row, rows) = (matrix.describe(), piece.rows.start, piece.rows.len());
        let tiles = rows.div_ceil(tile_rows);
        matrices.push(context! { layout, first_row, rows, first_tile, tiles, out_width, has_bias => bias.is_some() });
        first_tile += tiles;
        for (name, buffer) in [("weights", Some(&piece.buffer)), ("bias", bias), ("out", Some(out))] {
            shader = shader.bind(&format!("{name}{index}"), buffer);
        }
    }
    (shader.set("width", bound[0].matrix.layout.columns).set("matrices", matrices), first_tile)
}

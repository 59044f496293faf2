//! The builder of programs, and the helpers with which its methods in the neighbouring files add dispatches.

use crate::buffers::pass::PassShape;
use crate::buffers::workspace::Workspace;
use crate::dispatch::{Draft, Grid, Launch};
use crate::fusion::{Graph, RowSet};
use crate::profile::{Family, Variant};
use crate::shaders::Shader;
use crate::weights::Gpu;
use weft_core::plan::Value;

/// The workgroup size of the kernels that have a thread for each vector or octet of a row.
pub const THREADS: usize = 64;

pub struct ProgramBuilder<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) graph: &'a Graph,
    pub(super) space: &'a Workspace,
    /// The number and the rows of the fused op that is being added.
    pub(super) fused_op: usize,
    pub(super) row_set: RowSet,
    pub(super) draft: Draft<'a>,
    pub(super) only: Option<(usize, PassShape)>,
}

impl<'a> ProgramBuilder<'a> {
    pub fn new(gpu: &'a Gpu, graph: &'a Graph, space: &'a Workspace) -> Self {
        Self { gpu, graph, space, fused_op: 0, row_set: RowSet::Entries, draft: Draft::default(), only: None }
    }

    /// Limits the program to what one fused op dispatches for a pass of this shape.
    pub fn only(self, fused_op: usize, shape: PassShape) -> Self {
        Self { only: Some((fused_op, shape)), ..self }
    }

    /// Adds a dispatch of the shader. `grid` gives its workgroups for a pass, or skips it.
    pub(super) fn add(&mut self, shader: &Shader<'a>, grid: impl Fn(PassShape) -> Option<[usize; 3]> + 'static) {
        self.add_with_cost(shader, [0, 0], Box::new(grid));
    }

    /// Only the mat-muls and the attention of a prompt are worth counting.
    pub(super) fn add_with_cost(&mut self, shader: &Shader<'a>, cost: [usize; 2], grid: Grid) {
        if self.only.is_some_and(|(_, shape)| grid(shape).is_none()) {
            return;
        }
        let Self { gpu, space, fused_op, row_set, .. } = *self;
        let usual = |name: &str| if name == "vectors" { gpu.vectors() } else { space.named(name, row_set) };
        self.draft.add(gpu, shader, &usual, Launch { fused_op, row_set, grid, cost });
    }

    pub(super) fn variant(&self, family: Family) -> Variant {
        self.gpu.profile.get()[family as usize]
    }

    /// A value's width in `vec4f`.
    pub(super) fn length(&self, value: Value) -> usize {
        self.graph.width(value) / 4
    }
}

/// Gives `team.wgsl` its settings, and returns the size of a team.
pub fn with_team(shader: &mut Shader<'_>, subgroups: bool) -> usize {
    let team = if subgroups { 4 } else { 1 };
    shader.set("subgroups", subgroups).set("team", team);
    team
}

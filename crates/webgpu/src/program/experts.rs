//! What a mixture of experts adds to the dispatches of mat-muls. The host never learns which experts were chosen.

use super::builder::ProgramBuilder;
use crate::fusion::FusedOp;
use crate::shaders::Shader;
use minijinja::context;
use weft_core::plan::{ExpertProduct, Experts, Gating, Route, Value};

impl<'a> ProgramBuilder<'a> {
    pub(super) fn route(&mut self, Route { logits, experts, gating, bias, epsilon, scale, .. }: Route, out: Value) {
        let mut shader = Shader::new("pass activation route");
        shader
            .set("count", experts.count)
            .set("used", experts.used)
            .set("is_softmax", gating == Gating::Softmax)
            .set("has_bias", bias.is_some())
            .set("epsilon", epsilon)
            .set("scale", scale)
            .pass("bias", bias.map_or(0, |bias| self.gpu.vector(bias).start))
            .pass("logits", self.space.place(logits))
            .pass("out", self.space.place(out));
        self.add(&shader, |shape| Some([shape.rows, 1, 1]));
    }

    /// Lists each expert's members, for the tiled mat-mul.
    pub(super) fn gather(&mut self, ExpertProduct { route, experts: Experts { count, used }, .. }: ExpertProduct) {
        let mut shader = Shader::new("pass gather");
        shader.set("used", used).pass("route", self.space.place(route));
        self.add(&shader, move |shape| shape.is_tiled.then_some([count, 1, 1]));
    }

    /// Gives `experts.wgsl` its settings, if the op has experts.
    pub(super) fn with_experts(&self, shader: &mut Shader<'a>, fused_op: &FusedOp, piece: usize, are_gathered: bool) {
        let cores = fused_op.branches.iter().flat_map(|branch| &branch.cores);
        for (number, product) in cores.filter_map(|&core| self.graph.expert_product(core)).enumerate() {
            let (rows, used) = (&self.gpu.matrix(product.weight).pieces[piece].rows, product.experts.used);
            // This wraps around for a piece that starts after the first expert, as the shader's sums do.
            shader.pass_nth("offset", number, (product.first_row / 4).wrapping_sub(rows.start / 4));
            if number == 0 {
                shader
                    .set("experts", context! { used, copies => if product.has_slots { 1 } else { used }, are_gathered })
                    .pass("route", self.space.place(product.route))
                    .pass("expert_quads", product.stride / 4)
                    .pass("piece_quads", rows.len() / 4);
            }
        }
    }
}

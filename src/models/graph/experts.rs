//! Mixtures of experts: a router chooses a few of a layer's feed-forward networks for each entry.

use super::builder::Graph;
use super::registry::TensorRole;
use super::tensor::Tensor;
use weft_core::error::{Result, bail, ensure};
use weft_core::plan::{Activation, ExpertProduct, Experts, Gating, Op, Route, Value, Weight};
use weft_formats::keys::INTERLEAVES_GATES;

/// What `transformers` adds to a sum of sigmoids before it divides by that.
const SIGMOID_EPSILON: f32 = 1e-6;

/// An expert's rows are whole tiles of either back end's kernels.
const ROW_UNIT: usize = 32;

/// The choice that a layer's router has made.
#[derive(Clone, Copy)]
struct Choice {
    route: Value,
    experts: Experts,
}

/// The matrices of all experts for one module, and the rows of each.
#[derive(Clone, Copy)]
struct Stack {
    weight: Weight,
    bias: Option<Weight>,
    rows: usize,
}

impl Graph<'_> {
    /// Whether the current layer is a mixture of experts.
    pub fn has_experts(&self) -> bool {
        self.has("ffn_gate_inp.weight")
    }

    fn experts(&self) -> Result<Experts> {
        let (count, used) = (self.required("expert_count")?, self.required("expert_used_count")?);
        ensure!((1..=count).contains(&used), InvalidModel, "the model uses {used} of its {count} experts");
        ensure!(
            count <= Experts::MAX_COUNT && used <= Experts::MAX_USED,
            Unsupported,
            "the model uses {used} of {count} experts; Weft runs up to {} of {}",
            Experts::MAX_USED,
            Experts::MAX_COUNT
        );
        Ok(Experts { count, used })
    }

    /// Whether a module's experts are there, as one tensor or as one for each.
    fn has_stack(&self, module: &str) -> bool {
        self.has(&format!("{module}.weight")) || self.has(&format!("{module}.0.weight"))
    }

    fn stack(&self, module: &str, count: usize, columns: usize) -> Result<Stack> {
        let (weight, rows) = if self.has(&format!("{module}.0.weight")) {
            let (usage, rows) = self.registry.borrow_mut().take_stack(&self.full_name(module), count, columns)?;
            (usage.weight.expect("a matrix is a weight"), rows)
        } else {
            let (weight, all) = self.weight(&format!("{module}.weight"), TensorRole::Matrix, columns, None)?;
            ensure!(all.is_multiple_of(count), InvalidModel, "{} does not hold {count} experts", self.latest_weight());
            (weight, all / count)
        };
        let name = format!("{module}.bias");
        let bias = self.has(&name).then(|| self.weight(&name, TensorRole::Vector, rows, Some(count))).transpose()?;
        Ok(Stack { weight, bias: bias.map(|(weight, _)| weight), rows })
    }
}

impl Tensor<'_> {
    /// The weighted sum of the chosen experts' [`Self::gated_feed_forward`].
    pub fn gated_experts(&self, function: Activation) -> Result<Self> {
        let (graph, choice) = (self.graph, self.route()?);
        let [gate, up] = if !graph.has_stack("ffn_gate_up_exps") {
            [self.by_expert("ffn_gate_exps", choice, false)?, self.by_expert("ffn_up_exps", choice, false)?]
        } else if graph.is_set(INTERLEAVES_GATES)? {
            let both = self.by_expert("ffn_gate_up_exps", choice, false)?;
            let every_other = |first| both.shuffle((first..16).step_by(2).collect(), 16);
            [every_other(0)?, every_other(1)?]
        } else {
            let stack = graph.stack("ffn_gate_up_exps", choice.experts.count, self.width)?;
            let half = |nth| self.by_rows(stack, nth * stack.rows / 2, stack.rows.div_ceil(2), choice, false);
            [half(0)?, half(1)?]
        };
        gate.gate(function, &up)?.by_expert("ffn_down_exps", choice, true)?.mix(choice)
    }

    /// The weighted sum of the chosen experts' [`Self::feed_forward`].
    pub fn experts(&self, function: Activation) -> Result<Self> {
        let choice = self.route()?;
        let inner = self.by_expert("ffn_up_exps", choice, false)?.activate(function);
        inner.by_expert("ffn_down_exps", choice, true)?.mix(choice)
    }

    /// The gated feed-forward network that every entry takes, beside its chosen experts.
    pub fn shared_expert(&self, function: Activation) -> Result<Self> {
        self.gated_feed_forward_of("_shexp", function)
    }

    fn route(&self) -> Result<Choice> {
        let (graph, experts) = (self.graph, self.graph.experts()?);
        // The numbers are llama.cpp's. Its third is a softmax over the chosen logits, which equals a normalised one.
        let (gating, always_normalizes) = match graph.setting("expert_gating_func")?.unwrap_or(0u32) {
            0 | 1 => (Gating::Softmax, false),
            2 => (Gating::Sigmoid, false),
            3 => (Gating::Softmax, true),
            other => bail!(Unsupported, "the model's expert_gating_func {other} is not supported"),
        };
        let normalizes = graph.setting("expert_weights_norm")? == Some(true) || always_normalizes;
        let route = Route {
            // A small error in these logits can choose another expert, so their matrix is never quantised.
            logits: self.linear_padded("ffn_gate_inp", TensorRole::SmallMatrix, Some(experts.count))?.value,
            experts,
            gating,
            bias: graph.bias("exp_probs_b", experts.count)?,
            epsilon: normalizes.then_some(if gating == Gating::Sigmoid { SIGMOID_EPSILON } else { 0.0 }),
            scale: graph.nonzero_setting("expert_weights_scale")?.unwrap_or(1.0),
            out: self.value,
        };
        Ok(Choice {
            route: graph.produce_padded(2 * experts.used, |out| Op::Route(Route { out, ..route })).value,
            experts,
        })
    }

    /// Multiplies by each chosen expert's matrix of a module. `has_slots` says whether `self` has a part for each.
    fn by_expert(&self, module: &str, choice: Choice, has_slots: bool) -> Result<Self> {
        let columns = if has_slots { self.width / choice.experts.used } else { self.width };
        let stack = self.graph.stack(module, choice.experts.count, columns)?;
        self.by_rows(stack, 0, stack.rows, choice, has_slots)
    }

    fn by_rows(&self, stack: Stack, first_row: usize, rows: usize, choice: Choice, has_slots: bool) -> Result<Self> {
        let (Stack { weight, bias, rows: stride }, Choice { route, experts }) = (stack, choice);
        let (usable, latest) =
            (rows.is_multiple_of(ROW_UNIT) && stride.is_multiple_of(ROW_UNIT), self.graph.latest_weight());
        ensure!(usable, Unsupported, "the experts of {latest} have {rows} rows; Weft runs multiples of {ROW_UNIT}");
        let input = self.value;
        self.graph.produce(experts.used * rows, |out| {
            Op::ExpertMatMul(ExpertProduct {
                input,
                has_slots,
                route,
                experts,
                weight,
                bias,
                first_row,
                stride,
                rows,
                out,
            })
        })
    }

    fn mix(&self, Choice { route, experts }: Choice) -> Result<Self> {
        self.graph.produce(self.width / experts.used, |out| Op::Mix { input: self.value, route, out })
    }
}

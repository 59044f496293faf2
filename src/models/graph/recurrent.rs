//! Layers that carry a state of fixed size from token to token.

use super::attention::{Heads, check_head_size};
use super::builder::Graph;
use super::registry::TensorRole;
use super::tensor::Tensor;
use weft_core::error::{Result, ensure};
use weft_core::plan::{Activation, DeltaRule, Op, SelectiveScan};
use weft_formats::keys::GROUPS_VALUE_HEADS;

/// `transformers` normalises the delta rule's queries and keys with this epsilon, whatever the model's other norms use.
const L2_NORM_EPSILON: f32 = 1e-6;
const MAX_TAPS: usize = 64;
/// The most floats in a sequence's recurrent state. The largest dense Qwen3.5 has 39 million.
const MAX_STATE_SIZE: usize = 1 << 28;

impl Graph<'_> {
    /// The heads of the delta rule. Its value heads are the more numerous kind, so they are counted in `queries`.
    pub fn delta_heads(&self) -> Result<Heads> {
        let size = self.head_size("ssm.state_size", 0)?;
        Heads::new(self.required("ssm.time_step_rank")?, self.required("ssm.group_count")?, size)
    }

    /// Adds `len` floats to the recurrent state, and returns their offset in it.
    fn reserve_state(&self, len: usize) -> Result<usize> {
        let size = &mut self.plan.borrow_mut().state_size;
        let fits = len <= MAX_STATE_SIZE - *size;
        ensure!(fits, Unsupported, "the model's recurrent state has more than {MAX_STATE_SIZE} numbers");
        *size += len;
        Ok(*size - len)
    }
}

impl Tensor<'_> {
    /// A causal depthwise convolution: each column is mixed with its own values in the `taps - 1` entries before.
    pub fn convolve(&self, module: &str, taps: usize) -> Result<Self> {
        let Self { graph, value: input, width } = *self;
        ensure!(
            (2..=MAX_TAPS).contains(&taps),
            Unsupported,
            "a convolution has {taps} taps; Weft runs 2 to {MAX_TAPS}"
        );
        let (kernel, _) = graph.weight(&format!("{module}.weight"), TensorRole::ConvKernel, taps, Some(width))?;
        let (bias, state) = (graph.bias(module, width)?, graph.reserve_state((taps - 1) * width)?);
        graph.produce(width, |out| Op::Convolve { input, kernel, bias, taps, state, out })
    }

    /// Runs the gated delta rule. `self` holds the queries, keys and values, and the gates are projected from
    /// `control`.
    pub fn delta_rule(&self, control: &Self, heads: Heads) -> Result<Self> {
        let (graph, Heads { queries: value_heads, keys: key_heads, size: head_size }) = (self.graph, heads);
        self.expect_width((2 * key_heads + value_heads) * head_size)?;
        let gate = |module| control.linear_padded(module, TensorRole::Matrix, Some(value_heads));
        let rule = DeltaRule {
            input: self.value,
            beta: gate("ssm_beta")?.value,
            decay: gate("ssm_alpha")?.value,
            decay_bias: graph.vector("ssm_dt.bias", value_heads)?,
            rates: graph.vector("ssm_a", value_heads)?,
            key_heads,
            value_heads,
            is_grouped: graph.is_set(GROUPS_VALUE_HEADS)?,
            head_size,
            epsilon: L2_NORM_EPSILON,
            state: graph.reserve_state(value_heads * head_size * head_size)?,
            out: self.value,
        };
        graph.produce(value_heads * head_size, |out| Op::DeltaRule(DeltaRule { out, ..rule }))
    }

    /// A whole Mamba 2 layer.
    pub fn mamba2(&self) -> Result<Self> {
        let graph = self.graph;
        let (inner, groups): (usize, u32) = (graph.required("ssm.inner_size")?, graph.required("ssm.group_count")?);
        ensure!(groups == 1, Unsupported, "the model's Mamba layers have {groups} groups; Weft runs 1");
        let heads = Heads::new(graph.required("ssm.time_step_rank")?, 1, 0)?.queries;
        let (head_size, state_size) = (check_head_size(inner / heads)?, graph.head_size("ssm.state_size", 0)?);
        let (inner, mixed_width) = (heads * head_size, heads * head_size + 2 * state_size);

        let projected = self.linear("ssm_in")?;
        projected.expect_width(inner + mixed_width + heads)?;
        let mixed =
            projected.columns(inner, mixed_width)?.convolve("ssm_conv1d", graph.required("ssm.conv_kernel")?)?;
        let scan = SelectiveScan {
            input: mixed.activate(Activation::Silu).value,
            steps: projected.columns(inner + mixed_width, heads)?.value,
            step_bias: graph.vector("ssm_dt.bias", heads)?,
            rates: graph.vector("ssm_a", heads)?,
            skip: graph.vector("ssm_d", heads)?,
            heads,
            head_size,
            state_size,
            state: graph.reserve_state(inner * state_size)?,
            out: self.value,
        };
        let scanned = graph.produce(inner, |out| Op::SelectiveScan(SelectiveScan { out, ..scan }))?;
        projected.columns(0, inner)?.gate(Activation::Silu, &scanned)?.rms_norm("ssm_norm")?.linear("ssm_out")
    }
}

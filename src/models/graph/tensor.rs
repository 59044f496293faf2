//! Activations, and the operations that treat each entry's row by itself.

use super::builder::Graph;
use super::registry::TensorRole;
use weft_core::error::{Result, ensure};
use weft_core::plan::{Activation, Norm, Op, Plan, Value};

/// Stands for the activations at one point of a model, `[entry][width]`.
///
/// It cannot be copied, since some operations reuse its memory. Those take it by value or as `&mut`, so the compiler
/// makes sure that a family never reads activations that have been overwritten.
pub struct Tensor<'g> {
    pub(super) graph: &'g Graph<'g>,
    pub(super) value: Value,
    pub width: usize,
}

impl<'g> Graph<'g> {
    /// Appends an operation that makes a new tensor.
    pub(super) fn produce(&'g self, width: usize, op: impl FnOnce(Value) -> Op) -> Result<Tensor<'g>> {
        let usable = width > 0 && width.is_multiple_of(Plan::WIDTH_UNIT);
        ensure!(usable, Unsupported, "{} has width {width}; Weft runs multiples of 8", self.latest_weight());
        Ok(self.produce_padded(width, op))
    }

    /// Like [`Self::produce`], for any width. Rows are padded to a multiple of 4.
    pub(super) fn produce_padded(&'g self, width: usize, op: impl FnOnce(Value) -> Op) -> Tensor<'g> {
        let mut plan = self.plan.borrow_mut();
        let value = Value(plan.widths.len());
        plan.widths.push(width.next_multiple_of(4));
        plan.ops.push(op(value));
        Tensor { graph: self, value, width }
    }
}

impl<'g> Tensor<'g> {
    /// Multiplies by a module's weight, and adds its bias if it has one.
    pub fn linear(&self, module: &str) -> Result<Self> {
        let (op, rows) = self.product(module, TensorRole::Matrix, None)?;
        self.graph.produce(rows, op)
    }

    /// Like [`Self::linear`], for a result with a column for each head or expert, of which there may be any number.
    pub(super) fn linear_padded(&self, module: &str, role: TensorRole, rows: Option<usize>) -> Result<Self> {
        self.product(module, role, rows).map(|(op, rows)| self.graph.produce_padded(rows, op))
    }

    /// Looks up a module's matrix. Returns the operation that multiplies by it, given its result, and the matrix's
    /// rows.
    pub(super) fn product(
        &self,
        module: &str,
        role: TensorRole,
        rows: Option<usize>,
    ) -> Result<(impl FnOnce(Value) -> Op + use<>, usize)> {
        let (weight, rows) = self.graph.weight(&format!("{module}.weight"), role, self.width, rows)?;
        let (input, bias) = (self.value, self.graph.bias(module, rows)?);
        Ok((move |out| Op::MatMul { input, weight, bias, out }, rows))
    }

    pub fn rms_norm(&self, module: &str) -> Result<Self> {
        self.rms_norm_each(self.width, Some(module))
    }

    /// Applies an RMS norm to each head of `size` columns. Without a module there is no gain.
    pub fn rms_norm_each(&self, size: usize, module: Option<&str>) -> Result<Self> {
        self.norm(size, module, false, self.graph.epsilon("attention.layer_norm_rms_epsilon")?)
    }

    pub fn layer_norm(&self, module: &str) -> Result<Self> {
        self.layer_norm_with(module, self.graph.epsilon("attention.layer_norm_epsilon")?)
    }

    pub fn layer_norm_with(&self, module: &str, epsilon: f32) -> Result<Self> {
        self.norm(self.width, Some(module), true, epsilon)
    }

    fn norm(&self, size: usize, module: Option<&str>, centred: bool, epsilon: f32) -> Result<Self> {
        let Self { graph, value: input, width } = *self;
        self.expect_runs(size)?;
        let (gain, bias) = match module {
            Some(module) => (Some(graph.vector(&format!("{module}.weight"), size)?), graph.bias(module, size)?),
            None => (None, None),
        };
        let norm = Norm { size, centred, epsilon, gain, bias };
        graph.produce(width, |out| Op::Norm { input, norm, out })
    }

    /// Copies `count` columns, from `first` on.
    pub fn columns(&self, first: usize, count: usize) -> Result<Self> {
        self.expect_width(self.width.max(first.saturating_add(count)))?;
        self.graph.produce(count, |out| Op::Slice { input: self.value, first, run: count, stride: self.width, out })
    }

    /// Appends the columns of a tensor of the same width.
    pub fn concat(&self, other: &Self) -> Result<Self> {
        other.expect_width(self.width)?;
        self.graph.produce(2 * self.width, |out| Op::Concat { parts: [self.value, other.value], out })
    }

    /// Undoes an interleaving: the first `run` columns go to the first tensor, the next to the second, and so on in turn.
    pub fn deinterleave<const N: usize>(&self, run: usize) -> Result<[Self; N]> {
        let (input, stride) = (self.value, N * run);
        self.expect_runs(run)?;
        self.expect_runs(stride)?;
        let part =
            |first| self.graph.produce_padded(self.width / N, |out| Op::Slice { input, first, run, stride, out });
        Ok(std::array::from_fn(|index| part(index * run)))
    }

    /// Of each `stride` columns, takes those that `pattern` lists.
    pub(super) fn shuffle(&self, pattern: Vec<usize>, stride: usize) -> Result<Self> {
        let width = self.width.div_ceil(stride) * pattern.len();
        self.graph.produce(width, |out| Op::Shuffle { input: self.value, pattern, stride, out })
    }

    /// Cuts each row into `N` equal parts.
    pub fn split<const N: usize>(&self) -> Result<[Self; N]> {
        self.deinterleave(self.width / N)
    }

    pub fn activate(self, function: Activation) -> Self {
        self.graph.push(Op::Activate { target: self.value, function, factor: None });
        self
    }

    /// `function(self) * factor`
    pub fn gate(self, function: Activation, factor: &Self) -> Result<Self> {
        factor.expect_width(self.width)?;
        self.graph.push(Op::Activate { target: self.value, function, factor: Some(factor.value) });
        Ok(self)
    }

    /// `self += addend`, which is how a branch joins the residual stream.
    pub fn add_in_place(&mut self, addend: Self) -> Result<()> {
        addend.expect_width(self.width)?;
        self.graph.push(Op::Add { target: self.value, addend: addend.value });
        Ok(())
    }

    pub fn scale(self, factor: f32) -> Self {
        if factor == 1.0 { self } else { self.scale_by_constant(factor) }
    }

    /// For a factor from [`Graph::constants`]. A GPU is checked before those are read, so they must not change the ops.
    pub fn scale_by_constant(self, factor: f32) -> Self {
        self.graph.push(Op::Scale { target: self.value, factor });
        self
    }

    /// `down(function(gate(x)) * up(x))`, which is SwiGLU for SiLU and GeGLU for GELU.
    pub fn gated_feed_forward(&self, function: Activation) -> Result<Self> {
        self.gated_feed_forward_of("", function)
    }

    /// `suffix` ends the names of the modules. Gate and up may be one matrix.
    pub(super) fn gated_feed_forward_of(&self, suffix: &str, function: Activation) -> Result<Self> {
        let linear = |module| self.linear(&format!("{module}{suffix}"));
        let [gate, up] = match self.graph.has(&format!("ffn_gate_up{suffix}.weight")) {
            true => linear("ffn_gate_up")?.split()?,
            false => [linear("ffn_gate")?, linear("ffn_up")?],
        };
        gate.gate(function, &up)?.linear(&format!("ffn_down{suffix}"))
    }

    /// A [`Self::gated_feed_forward`] whose `ffn_up` holds the gate and then the up projection.
    pub fn fused_feed_forward(&self, function: Activation) -> Result<Self> {
        let [gate, up] = self.linear("ffn_up")?.split()?;
        gate.gate(function, &up)?.linear("ffn_down")
    }

    /// `down(function(up(x)))`
    pub fn feed_forward(&self, function: Activation) -> Result<Self> {
        self.linear("ffn_up")?.activate(function).linear("ffn_down")
    }

    pub(super) fn expect_width(&self, expected: usize) -> Result<()> {
        let (width, latest) = (self.width, self.graph.latest_weight());
        ensure!(
            width == expected,
            InvalidModel,
            "a tensor at or just before {latest} has {width} rows, not {expected}"
        );
        Ok(())
    }

    fn expect_runs(&self, run: usize) -> Result<()> {
        let (width, latest) = (self.width, self.graph.latest_weight());
        ensure!(
            width.is_multiple_of(run),
            InvalidModel,
            "the {width} rows of {latest} do not divide into runs of {run}"
        );
        let usable = run.is_multiple_of(Plan::WIDTH_UNIT);
        ensure!(usable, Unsupported, "{latest} has parts of {run} rows; Weft runs multiples of 8");
        Ok(())
    }
}

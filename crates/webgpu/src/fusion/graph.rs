//! A plan in static single assignment form: op number `n` makes `Value(n)`, and no value is ever changed.

use weft_core::error::{Result, ensure};
use weft_core::plan::{Activation, ExpertProduct, Op, Plan, Projection, Value, Weight};

/// Workgroup memory holds four queries of this size.
pub const MAX_HEAD_SIZE: usize = 512;

/// Which rows an op works on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowSet {
    Entries,
    /// Those that are left after `KeepOutputs`.
    Outputs,
    /// The outputs whose logits are being computed.
    Projected,
}

pub struct Graph {
    /// An op's `target` is only read, and its `out` means nothing. The projection follows as ops of its own.
    pub plan: Plan,
    /// A *plain* graph has `None`, and lacks the ends of layers, which would each take a dispatch. Any other can be steered and
    /// probed, and has adapters on these matrices.
    pub adapted: Option<Vec<Weight>>,
    /// For each value of the original plan, what it holds at the end.
    latest: Vec<Value>,
    readers: Vec<Vec<Value>>,
    /// The number of `KeepOutputs`.
    cut: usize,
    /// The number of the projection's first op, which gathers the rows to project.
    pub gather: usize,
}

impl Graph {
    pub fn new(original: &Plan, adapted: Option<Vec<Weight>>) -> Result<Self> {
        let size = original.kv_layers.iter().map(|layer| layer.head_size).max().unwrap_or(0);
        ensure!(
            size <= MAX_HEAD_SIZE,
            Unsupported,
            "the model has heads of size {size}; WebGPU runs up to {MAX_HEAD_SIZE}"
        );
        let mut plan = original.clone();
        plan.ops.retain(|op| adapted.is_some() || !matches!(op, Op::EndLayer { .. }));
        let mut cut = plan.ops.iter().position(|op| matches!(op, Op::KeepOutputs { .. })).unwrap_or(0);
        // The last layer attends for all entries, so that its kernel can store their keys as in any other layer.
        if let Some(Op::Attention { .. }) = plan.ops.get(cut + 1) {
            plan.ops.swap(cut, cut + 1);
            cut += 1;
        }
        let gather = plan.ops.len();
        original.projection.into_iter().for_each(|projection| add_projection(&mut plan, projection));

        let mut latest = vec![Value(0); plan.widths.len()];
        let (mut readers, mut widths) = (vec![Vec::new(); plan.ops.len()], Vec::new());
        for (index, op) in plan.ops.iter_mut().enumerate() {
            let result = op.result();
            if let Op::KeepOutputs { targets } = op {
                targets.clear();
            }
            for input in op.operands_mut().0 {
                *input = latest[input.0];
                readers[input.0].push(Value(index));
            }
            widths.push(result.map_or(0, |result| plan.widths[result.0]));
            result.into_iter().for_each(|result| latest[result.0] = Value(index));
        }
        (plan.widths, plan.hidden) = (widths, latest[plan.hidden.0]);
        plan.kept.iter_mut().for_each(|value| *value = latest[value.0]);
        plan.projection.iter_mut().for_each(|projection| projection.input = latest[projection.input.0]);
        Ok(Self { plan, adapted, latest, readers, cut, gather })
    }

    pub fn op(&self, Value(value): Value) -> &Op {
        &self.plan.ops[value]
    }

    /// The matrix that an op multiplies by, if it does.
    pub fn multiplier(&self, value: Value) -> Option<Weight> {
        match *self.op(value) {
            Op::MatMul { weight, .. } | Op::ExpertMatMul(ExpertProduct { weight, .. }) => Some(weight),
            _ => None,
        }
    }

    /// Whether adapters may add to an op's product.
    pub fn is_adapted(&self, value: Value) -> bool {
        self.multiplier(value).zip(self.adapted.as_ref()).is_some_and(|(weight, adapted)| adapted.contains(&weight))
    }

    pub fn expert_product(&self, value: Value) -> Option<ExpertProduct> {
        if let Op::ExpertMatMul(product) = *self.op(value) { Some(product) } else { None }
    }

    /// Whether an op's kernel can go on to compute other values from its result.
    pub fn has_epilogue(&self, value: Value) -> bool {
        matches!(self.op(value), Op::Embed { .. } | Op::MatMul { .. } | Op::ExpertMatMul(_) | Op::Convolve { .. })
    }

    pub fn inputs(&self, value: Value) -> Vec<Value> {
        self.op(value).inputs()
    }

    pub fn readers(&self, Value(value): Value) -> &[Value] {
        &self.readers[value]
    }

    pub fn width(&self, Value(value): Value) -> usize {
        self.plan.widths[value]
    }

    /// What a value of the original plan has become.
    pub fn renamed(&self, Value(value): Value) -> Value {
        self.latest[value]
    }

    pub fn is_result(&self, value: Value) -> bool {
        self.plan.results().any(|result| result == value)
    }

    pub fn is_logits(&self, Value(value): Value) -> bool {
        value >= self.gather && value + 1 == self.plan.ops.len()
    }

    pub fn row_set(&self, Value(value): Value) -> RowSet {
        match value {
            _ if value < self.cut => RowSet::Entries,
            _ if value < self.gather => RowSet::Outputs,
            _ => RowSet::Projected,
        }
    }
}

fn add_projection(plan: &mut Plan, Projection { input, weight, bias, scale, cap, size, .. }: Projection) {
    let (width, gathered, target) = (plan.widths[input.0], Value(plan.widths.len()), Value(plan.widths.len() + 1));
    plan.widths.extend([width, size.next_multiple_of(4)]);
    plan.ops.extend([
        Op::Slice { input, first: 0, run: width, stride: width, out: gathered },
        Op::MatMul { input: gathered, weight, bias, out: target },
        Op::Scale { target, factor: scale / cap.unwrap_or(1.0) },
    ]);
    if let Some(factor) = cap {
        plan.ops
            .extend([Op::Activate { target, function: Activation::Tanh, factor: None }, Op::Scale { target, factor }]);
    }
}

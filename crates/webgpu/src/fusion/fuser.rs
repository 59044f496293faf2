//! Walks a graph, and decides for each value whether it is stored, or computed by the kernel that needs it.

use super::graph::{Graph, RowSet};
use crate::weights::Gpu;
use weft_core::plan::{Op, Point, Value};

/// A mat-mul has four storage bindings left for weights.
const MAX_PRODUCTS: usize = 4;

/// The ops that one kernel does.
pub struct FusedOp {
    pub row_set: RowSet,
    /// The ops that need a kernel: mat-muls of one input, a store and the attention after it, or one other. If there is
    /// none, it only computes its prologue.
    pub cores: Vec<Value>,
    /// The values that it reads from memory. `KeepOutputs` moves these.
    pub loaded: Vec<Value>,
    /// The values that it computes from those, on the way to the inputs of its cores.
    pub prologue: Vec<Value>,
    /// Those of them that it also stores, since later kernels read them.
    pub kept: Vec<Value>,
    /// The values that it computes from the results of its cores.
    pub epilogue: Vec<Value>,
    pub branches: Vec<Branch>,
}

/// A value that a kernel stores at its end, and the one or two cores that it comes from.
pub struct Branch {
    pub cores: Vec<Value>,
    pub result: Value,
}

impl FusedOp {
    pub fn stored(&self) -> impl Iterator<Item = Value> {
        self.kept.iter().copied().chain(self.branches.iter().map(|branch| branch.result))
    }

    /// The input of its mat-muls, if it has any.
    pub fn multiplied(&self, graph: &Graph) -> Option<Value> {
        if let Op::MatMul { input, .. } = *graph.op(*self.cores.first()?) { Some(input) } else { None }
    }

    /// The point that can be probed once it has run, and the op that has that.
    pub fn point(&self, graph: &Graph) -> Option<(Point, Value)> {
        let last = *self.cores.last().or(self.kept.first())?;
        Some((graph.op(last).point()?, last))
    }

    /// How many columns the norms of its prologue span, if it has any.
    pub fn span(&self, graph: &Graph) -> Option<usize> {
        span_of(graph, &self.prologue)
    }
}

fn span_of(graph: &Graph, values: &[Value]) -> Option<usize> {
    values.iter().find_map(|&value| if let Op::Norm { norm, .. } = graph.op(value) { Some(norm.size) } else { None })
}

pub fn fuse(graph: &Graph, gpu: &Gpu) -> Vec<FusedOp> {
    let count = graph.plan.ops.len();
    let (is_stored, is_done) = (vec![false; count], vec![false; count]);
    let mut fuser = Fuser { graph, gpu, is_stored, is_done, row_set: RowSet::Entries, fused_ops: Vec::new() };
    for value in (0..count).map(Value) {
        fuser.row_set = graph.row_set(value);
        if !fuser.is_done[value.0] {
            fuser.visit(value);
        }
        if value.0 + 1 == graph.gather {
            graph.plan.results().for_each(|result| fuser.store(result));
        }
    }
    find_moved(graph, &mut fuser.fused_ops);
    fuser.fused_ops
}

/// Tells `KeepOutputs` which values were stored before it and are read after it.
fn find_moved(graph: &Graph, fused_ops: &mut [FusedOp]) {
    let cut = fused_ops.partition_point(|fused_op| fused_op.row_set == RowSet::Entries);
    let (before, [keep_outputs, after @ ..]) = fused_ops.split_at_mut(cut) else { return };
    let is_read = |value: &Value| graph.is_result(*value) || after.iter().any(|op| op.loaded.contains(value));
    keep_outputs.loaded = before.iter().flat_map(FusedOp::stored).filter(is_read).collect();
}

struct Fuser<'a> {
    graph: &'a Graph,
    gpu: &'a Gpu,
    is_stored: Vec<bool>,
    /// Whether an earlier kernel has taken the op.
    is_done: Vec<bool>,
    row_set: RowSet,
    fused_ops: Vec<FusedOp>,
}

impl Fuser<'_> {
    fn visit(&mut self, value: Value) {
        let (graph, inputs) = (self.graph, self.graph.inputs(value));
        match *graph.op(value) {
            // These are put off. The norms within one expression must all span the same columns.
            Op::Scale { .. } | Op::Clamp { .. } | Op::Slice { .. } | Op::Shuffle { .. } | Op::Concat { .. } => {}
            Op::Norm { input, norm, .. } => self.limit_span(input, Some(norm.size)),
            Op::Rope { target, rope } => self.limit_span(target, Some(graph.plan.ropes[rope].head_size)),
            Op::Add { .. } | Op::Activate { .. } => {
                if let ([_, second], span @ Some(_)) = (&inputs[..], self.span(inputs[0])) {
                    self.limit_span(*second, span);
                }
            }

            // Each workgroup of a later mat-vec would otherwise read all slots.
            Op::InsertVectors { .. } | Op::ReadVectors { .. } | Op::Mix { .. } => self.store(value),
            // Probes copy it from memory.
            Op::EndLayer { .. } => self.store(value),
            Op::ExpertMatMul(product) => {
                self.store(product.input);
                self.emit(self.products(value, product.input));
            }
            Op::MatMul { input, .. } => {
                self.limit_span(input, Some(graph.width(input)));
                self.emit(self.products(value, input));
            }
            Op::Store { kv_layer, .. } | Op::Attention { kv_layer, .. } => {
                let attends = |op: &Op| matches!(*op, Op::Attention { kv_layer: its, .. } if its == kv_layer);
                let is_followed = !attends(graph.op(value)) && graph.plan.ops.get(value.0 + 1).is_some_and(attends);
                let cores = Vec::from_iter((value.0..=value.0 + usize::from(is_followed)).map(Value));
                self.emit_without_kept(cores, Some(graph.plan.kv_layers[kv_layer].head_size));
            }
            Op::Convolve { .. } => self.emit_without_kept(vec![value], None),
            Op::Embed { .. } | Op::Route(_) | Op::DeltaRule(_) | Op::SelectiveScan(_) | Op::KeepOutputs { .. } => {
                inputs.into_iter().for_each(|input| self.store(input));
                self.emit(vec![value]);
            }
        }
        // These move columns, so what they read must be in memory.
        let moves = |op: &Op| matches!(op, Op::Slice { .. } | Op::Shuffle { .. } | Op::Concat { .. } | Op::Mix { .. });
        if graph.readers(value).iter().any(|&reader| moves(graph.op(reader))) {
            self.store(value);
        }
    }

    /// The values that must be computed to get these.
    fn pending(&self, mut open: Vec<Value>) -> Vec<Value> {
        let mut pending = Vec::new();
        while let Some(value) = open.pop() {
            if !self.is_stored[value.0] && !pending.contains(&value) {
                pending.push(value);
                open.extend(self.graph.inputs(value));
            }
        }
        pending
    }

    fn inputs_of(&self, values: &[Value]) -> Vec<Value> {
        values.iter().flat_map(|&value| self.graph.inputs(value)).collect()
    }

    fn span(&self, value: Value) -> Option<usize> {
        span_of(self.graph, &self.pending(vec![value]))
    }

    /// Stores a value, unless it can be computed where norms span `allowed` columns.
    fn limit_span(&mut self, value: Value, allowed: Option<usize>) {
        if self.span(value).is_some_and(|span| Some(span) != allowed) {
            self.store(value);
        }
    }

    /// Those of a prologue that other ops read too. A slice costs nothing, so each reader takes it anew.
    fn shared(&self, prologue: &[Value], cores: &[Value]) -> Vec<Value> {
        let is_outside = |reader| !prologue.contains(reader) && !cores.contains(reader);
        let is_shared =
            |&value: &Value| self.graph.is_result(value) || self.graph.readers(value).iter().any(is_outside);
        prologue.iter().copied().filter(is_shared).filter(|&value| !self.is_slice(value)).collect()
    }

    fn is_slice(&self, value: Value) -> bool {
        matches!(self.graph.op(value), Op::Slice { .. })
    }

    /// Gives a value that was put off a kernel of its own.
    fn store(&mut self, value: Value) {
        if !self.is_stored[value.0] {
            let prologue = self.pending(vec![value]);
            let kept = [vec![value], self.shared(&prologue[1..], &[value])].concat();
            self.push(Vec::new(), prologue, kept);
        }
    }

    /// The mat-muls of `input`, from `first` on, that can share a kernel.
    fn products(&self, first: Value, input: Value) -> Vec<Value> {
        // Only quantised matrices can take packed dot products, so they do not mix with others.
        let kind = |value| {
            let matrix = self.gpu.matrix(self.graph.multiplier(value)?);
            let experts = self.graph.expert_product(value).map(|of| (of.route, of.stride, of.rows));
            matrix.can_share_kernel().then_some((matrix.layout.kind.is_float(), self.graph.row_set(value), experts))
        };
        let is_alike = |other: &Value| other.0 > first.0 && kind(first).is_some() && kind(*other) == kind(first);
        let others = self.graph.readers(input).iter().copied().filter(is_alike);
        // The members of experts take a binding.
        let most = MAX_PRODUCTS - usize::from(self.graph.expert_product(first).is_some());
        [first].into_iter().chain(others).take(most).collect()
    }

    /// For a kernel that does not go through whole rows, and so can store nothing of its prologue.
    fn emit_without_kept(&mut self, cores: Vec<Value>, span: Option<usize>) {
        self.inputs_of(&cores).into_iter().for_each(|input| self.limit_span(input, span));
        while let Some(&shared) = self.shared(&self.pending(self.inputs_of(&cores)), &cores).first() {
            self.store(shared);
        }
        self.emit(cores);
    }

    fn emit(&mut self, cores: Vec<Value>) {
        let prologue = self.pending(self.inputs_of(&cores));
        let kept = self.shared(&prologue, &cores);
        self.push(cores, prologue, kept);
    }

    fn push(&mut self, cores: Vec<Value>, prologue: Vec<Value>, kept: Vec<Value>) {
        let (mut epilogue, mut branches) = (Vec::new(), Vec::new());
        for &core in &cores {
            if !std::mem::replace(&mut self.is_done[core.0], true) && self.graph.width(core) > 0 {
                branches.push(self.branch(core, &cores, &mut epilogue));
            }
        }
        let own = [&cores[..], &prologue, &epilogue].concat();
        let mut loaded = Vec::new();
        for input in self.inputs_of(&own) {
            if !own.contains(&input) && !loaded.contains(&input) {
                loaded.push(input);
            }
        }
        let fused_op = FusedOp { row_set: self.row_set, cores, loaded, prologue, kept, epilogue, branches };
        fused_op.stored().for_each(|value| self.is_stored[value.0] = true);
        self.fused_ops.push(fused_op);
    }

    /// Follows a core's result for as long as one op reads it that the kernel can do too, and adds those to `epilogue`.
    fn branch(&mut self, core: Value, siblings: &[Value], epilogue: &mut Vec<Value>) -> Branch {
        let (graph, mut branch) = (self.graph, Branch { cores: vec![core], result: core });
        let only_reader = |value| match *graph.readers(value) {
            [reader] if !graph.is_result(value) && graph.row_set(reader) == graph.row_set(core) => Some(reader),
            _ => None,
        };
        while let Some(reader) = only_reader(branch.result).filter(|_| graph.has_epilogue(core)) {
            match (graph.op(reader), graph.op(core)) {
                (Op::Add { .. } | Op::Activate { .. } | Op::Scale { .. }, _) => {}
                (Op::InsertVectors { .. }, Op::Embed { .. }) => {}
                _ => break,
            }
            let is_free = |other: Value| siblings.contains(&other) && !self.is_done[other.0];
            match graph.inputs(reader).into_iter().find(|&input| input != branch.result) {
                None => {}
                Some(other) if branch.cores.len() == 1 && is_free(other) && only_reader(other).is_some() => {
                    self.is_done[other.0] = true;
                    branch.cores.push(other);
                }
                // A kernel for experts loads nothing but its input.
                Some(_) if graph.expert_product(core).is_some() => break,
                Some(other) if self.is_stored[other.0] => {}
                Some(other) if self.is_slice(other) && self.is_stored[graph.inputs(other)[0].0] => epilogue.push(other),
                Some(_) => break,
            }
            self.is_done[reader.0] = true;
            epilogue.push(reader);
            branch.result = reader;
        }
        branch
    }
}

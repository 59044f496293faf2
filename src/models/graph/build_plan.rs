//! Runs a family's forward pass on a graph, and checks and finishes the plan that it wrote.

use super::builder::{Constants, Graph};
use super::pooled_head::PooledHead;
use super::registry::TensorUsage;
use super::tensor::Tensor;
use weft_core::error::{Result, ensure};
use weft_core::plan::{Op, Plan, Value};
use weft_formats::Manifest;
use weft_formats::keys::TIED_OUTPUT;

/// A family's forward pass. It writes its layers to the graph, and returns the final hidden state.
pub type Forward = for<'g> fn(&'g Graph<'g>) -> Result<Tensor<'g>>;

/// Writes what a family does to a pooled vector, if this model has such a head.
pub type PooledForward = for<'g> fn(&'g Graph<'g>) -> Result<Option<Tensor<'g>>>;

/// All that a family writes.
#[derive(Clone, Copy)]
pub struct Passes {
    pub forward: Forward,
    /// That of its multi-token head, which some of its files have.
    pub multi_token_head: Option<Forward>,
    pub pooled_head: Option<PooledForward>,
    /// A transcriber's encoder: its first convolution, and all the rest.
    pub audio_encoder: &'static [Forward],
}

/// What a family's forward passes make of a manifest.
#[derive(Default)]
pub struct Plans {
    pub model: Plan,
    pub multi_token_head: Option<Plan>,
    pub pooled_head: Option<PooledHead>,
    pub audio_encoder: Vec<Plan>,
    /// What each tensor of the manifest is used for.
    pub usages: Vec<TensorUsage>,
}

pub fn build_plan(
    Passes { forward, multi_token_head, pooled_head, audio_encoder }: Passes,
    manifest: &Manifest,
    vocab_size: usize,
    constants: &Constants,
) -> Result<Plans> {
    let mut graph = Graph::new(manifest, vocab_size, constants)?;
    graph.marks_layers = true;
    graph.registry.borrow_mut().expect_duplicate(TIED_OUTPUT);
    let is_causal = graph.setting("attention.causal")?;
    graph.plan.borrow_mut().bidirectional = is_causal == Some(false);
    let hidden = forward(&graph)?.value;
    let mut plan = Plan { hidden, ..graph.plan.take() };
    let (architecture, can_rewind) = (graph.architecture, plan.can_rewind());
    let agrees = is_causal.is_none_or(|is_causal| is_causal != plan.bidirectional);
    ensure!(agrees, Unsupported, "the model sets attention.causal, but Weft's {architecture} is bidirectional");
    ensure!(
        !plan.bidirectional || can_rewind && (plan.window.is_none() || graph.is_encoder.get()),
        Unsupported,
        "the model is bidirectional (is_causal or attention.causal is false), which is not supported with a sliding \
         window or recurrent layers"
    );
    ensure!(can_rewind || plan.long_above.is_none(), Unsupported, "LongRoPE is not supported with recurrent layers");
    keep_outputs(&mut plan);
    let pooled_head = build_pooled_head(pooled_head, &graph)?;
    let multi_token_head =
        multi_token_head.filter(|_| plan.projection.is_some()).and_then(|head| build_head(head, &graph));
    let mut encoder = Vec::new();
    for forward in audio_encoder {
        graph.in_audio_encoder.set(true);
        graph.make_bidirectional();
        encoder.push(graph.finish_with(&[forward(&graph)?]));
    }
    graph.ignore_rest_of_checkpoint()?;
    let usages = graph.registry.borrow().usages(graph.architecture)?;
    graph.refuse_unread_settings(&plan)?;
    Ok(Plans { model: plan, multi_token_head, pooled_head, audio_encoder: encoder, usages })
}

/// The family's own head, and then any Dense modules.
fn build_pooled_head<'g>(forward: Option<PooledForward>, graph: &'g Graph<'g>) -> Result<Option<PooledHead>> {
    let mut x = forward.map_or(Ok(None), |forward| forward(graph))?;
    let (classifies, dense) = (graph.is_classifier(), graph.dense_modules()?);
    ensure!(!classifies || dense.is_empty(), Unsupported, "Dense modules are not supported in a classifier");
    for (module, activation) in dense {
        x = Some(x.map_or_else(|| graph.pooled(), Ok)?.dense(&module)?.activate(activation));
    }
    Ok(x.map(|Tensor { value, width, .. }| {
        graph.push(Op::KeepOutputs { targets: vec![value] });
        let plan = Plan { hidden: value, vocab_size: graph.vocab_size, ..graph.plan.take() };
        PooledHead { plan: plan.into(), size: width, classifies }
    }))
}

/// `None` if the file has no whole head. The model answers the same without one, so that is no reason to refuse it.
fn build_head<'g>(forward: Forward, graph: &'g Graph<'g>) -> Option<Plan> {
    let without_head = graph.registry.borrow().clone();
    graph.registry.borrow_mut().only_drafts = true;
    graph.plan.borrow_mut().vocab_size = graph.vocab_size;
    let hidden = forward(graph).inspect_err(|_| *graph.registry.borrow_mut() = without_head);
    graph.layer.set(None);
    let hidden = hidden.ok()?.value;
    let mut plan = Plan { hidden, ..graph.plan.take() };
    keep_outputs(&mut plan);
    Some(plan)
}

/// Inserts [`Op::KeepOutputs`]. Later tokens depend on an entry only through its keys, values and recurrent state. So
/// after the last operation that writes those, only the entries that asked for an output need to go on.
fn keep_outputs(plan: &mut Plan) {
    let writes_state = |op: &Op| matches!(op, Op::Store { .. }) || op.state().is_some();
    let cut = 1 + plan.ops.iter().rposition(writes_state).unwrap_or(0);
    let (before, after) = plan.ops.split_at(cut);
    // Values are numbered in the order in which they are made.
    let made = before.iter().flat_map(Op::values).map(|Value(value)| value + 1).max().unwrap_or(0);
    let mut is_used_later = vec![false; plan.widths.len()];
    after.iter().flat_map(Op::values).for_each(|Value(value)| is_used_later[value] = true);
    let targets = (0..made).filter(|&value| is_used_later[value]).map(Value).collect();
    plan.ops.insert(cut, Op::KeepOutputs { targets });
}

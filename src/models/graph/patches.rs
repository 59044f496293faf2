//! The parts of an image encoder that a text model lacks.
//!
//! An encoder is two plans. The first has an entry for each patch of a tile, whose vector holds its pixels and then the
//! embedding of its position. The second is the *projector*, and has an entry for each square of patches that is merged.

use super::attention::AttentionConfig;
use super::builder::{Constants, Graph, Merge};
use super::registry::{TensorRole, TensorUsage};
use super::rope::{Reordering, Rotation};
use super::tensor::Tensor;
use weft_core::error::{Result, ensure};
use weft_core::plan::{Activation, Axis, Op, Pairing, Plan, Rope};
use weft_formats::Manifest;

/// The table of the positions' embeddings. It stays with the engine, which resamples it for each tile.
pub const POSITION_TABLE: &str = "position_embd.weight";
/// The kernels are fastest on whole blocks of so many columns. SigLIP's 4,304 are no multiple of any block.
const BLOCK_COLUMNS: usize = 128;

/// The sizes that an encoder's forward pass is given.
#[derive(Clone, Copy)]
pub struct Patching {
    /// The numbers in a patch's pixels.
    pub numbers: usize,
    /// The side of a square of patches that is merged.
    pub merge_size: usize,
}

/// An encoder's forward pass. It returns the parts of each vector that the text model gets.
pub type EncoderForward = for<'g> fn(&'g Graph<'g>, Patching) -> Result<Vec<Tensor<'g>>>;

pub struct EncoderPlans {
    pub patches: Plan,
    pub merge: Merge,
    pub projector: Plan,
    pub usages: Vec<TensorUsage>,
}

pub fn build_encoder(
    forward: EncoderForward,
    patching: Patching,
    manifest: &Manifest,
    constants: &Constants,
) -> Result<EncoderPlans> {
    let graph = Graph::new(manifest, 1, constants)?;
    graph.make_bidirectional();
    let projector = graph.finish_with(&forward(&graph, patching)?);
    let (patches, merge) = graph.before_merge.take().expect("each family merges its patches");
    graph.ignore_rest_of_checkpoint()?;
    let usages = graph.registry.borrow().usages("image encoder")?;
    graph.refuse_unread_settings(&patches)?;
    Ok(EncoderPlans { patches, merge, projector, usages })
}

impl<'g> Graph<'g> {
    /// Projects each patch's pixels, and adds the embedding of its position.
    pub fn embed_patches(&'g self, Patching { numbers, .. }: Patching) -> Result<Tensor<'g>> {
        let pixels = self.read_vectors(0, numbers.next_multiple_of(Plan::WIDTH_UNIT))?;
        let project = |module| pixels.linear_with_zeros(module, TensorRole::SmallMatrix, numbers, 1);
        let mut x = project("patch_embd")?.0;
        // Qwen's patches span two frames of a video, and GGUF has a matrix for each. A picture serves as both.
        if self.has("patch_embd_1.weight") {
            x.add_in_place(project("patch_embd_1")?.0)?;
        }
        self.registry.borrow_mut().take(POSITION_TABLE, TensorRole::Constant, x.width, None)?;
        x.add_in_place(self.read_vectors(pixels.width, x.width)?)?;
        Ok(x)
    }

    /// Attention with a RoPE whose first half of pairs goes by one axis, and whose second by the other. With
    /// `pairs_within_halves`, each of those halves is one half of a head.
    pub fn attention_2d(&self, axes: [Axis; 2], usual_base: f32, pairs_within_halves: bool) -> Result<AttentionConfig> {
        let attention @ AttentionConfig { head_size, .. } = self.attention()?;
        let (base, each) = (f64::from(self.setting("rope.freq_base")?.unwrap_or(usual_base)), head_size / 4);
        ensure!(base > 1.0, InvalidModel, "the RoPE base is {base}");
        let rotation = self.add_rope(Rope {
            head_size,
            pairing: Pairing::Halves,
            frequencies: (0..2 * each).map(|pair| base.powf(-((pair % each) as f64) / each as f64)).collect(),
            axes: (0..2 * each).map(|pair| axes[pair / each]).collect(),
            long_frequencies: None,
            magnitude: 1.0,
            temperature: None,
        })?;
        let reordering = pairs_within_halves.then_some(Reordering::Quarters);
        Ok(AttentionConfig { rope: Some(Rotation { reordering, ..rotation }), ..attention })
    }

    /// Ends the first plan with these states, and begins the projector. Returns each state as the projector has it.
    pub fn merge_patches(&'g self, states: &[Tensor<'g>], merge: Merge, patching: Patching) -> Result<Vec<Tensor<'g>>> {
        self.before_merge.replace(Some((self.finish_with(states), merge)));
        let width = states[0].width * if merge == Merge::Stack { patching.merge_size.pow(2) } else { 1 };
        (0..states.len()).map(|nth| self.read_vectors(nth * width, width)).collect()
    }

    /// Takes the plan so far, of which every entry is an output.
    pub(super) fn finish_with(&self, results: &[Tensor<'_>]) -> Plan {
        let targets = Vec::from_iter(results.iter().map(|result| result.value));
        self.push(Op::KeepOutputs { targets: targets.clone() });
        Plan { hidden: targets[0], kept: targets[1..].into(), vocab_size: 1, ..self.plan.take() }
    }
}

impl<'g> Tensor<'g> {
    /// Like [`Self::merge_patches`](Graph::merge_patches), for an encoder with one result.
    pub fn merged(self, merge: Merge, patching: Patching) -> Result<Self> {
        Ok(self.graph.merge_patches(&[self], merge, patching)?.remove(0))
    }

    /// Like [`Self::feed_forward`], with as many more inner columns as make whole blocks. Their weights are zeros.
    pub fn feed_forward_in_blocks(&self, function: Activation) -> Result<Self> {
        let (inner, used) = self.linear_with_zeros("ffn_up", TensorRole::Matrix, self.width, BLOCK_COLUMNS)?;
        Ok(inner.activate(function).linear_with_zeros("ffn_down", TensorRole::Matrix, used, 1)?.0)
    }

    /// Multiplies by a matrix that the file has with only so many columns, and whose rows are filled up to a multiple of
    /// `unit`. Also returns the rows that the file has.
    fn linear_with_zeros(&self, module: &str, role: TensorRole, columns: usize, unit: usize) -> Result<(Self, usize)> {
        let (graph, [weight_name, bias_name]) = (self.graph, ["weight", "bias"].map(|end| format!("{module}.{end}")));
        let (weight, rows) = graph.weight(&weight_name, role, columns, None)?;
        let (bias, width) = (graph.bias(module, rows)?, rows.next_multiple_of(unit));
        graph.registry.borrow_mut().pad(&graph.full_name(&weight_name), [self.width - columns, width - rows]);
        if bias.is_some() {
            graph.registry.borrow_mut().pad(&graph.full_name(&bias_name), [width - rows, 0]);
        }
        Ok((graph.produce(width, |out| Op::MatMul { input: self.value, weight, bias, out })?, rows))
    }

    /// Like [`Self::linear`], within the bounds that the module has for its input and its output, if it has any.
    pub fn clamped_linear(&self, module: &str) -> Result<Self> {
        if !self.graph.has(&format!("{module}.input_min")) {
            return self.linear(module);
        }
        self.clamp(&format!("{module}.input"))?.linear(module)?.clamp(&format!("{module}.output"))
    }

    fn clamp(&self, name: &str) -> Result<Self> {
        let bound = |end, unread: f32| {
            let read = self.graph.read_constants(&format!("{name}_{end}"), TensorRole::Bound, 1);
            read.map(|read| read.map_or(unread, |numbers| numbers[0].clamp(f32::MIN, f32::MAX)))
        };
        let range = [bound("min", -1.0)?, bound("max", 1.0)?];
        ensure!(range[0] <= range[1], InvalidModel, "tensor {} is damaged", self.graph.latest_weight());
        self.graph.produce(self.width, |out| Op::Clamp { input: self.value, range, out })
    }
}

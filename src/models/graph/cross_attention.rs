//! What joins an audio encoder to its decoder.
//!
//! The encoder is two plans, each of which starts with a convolution over time. The second ends by storing the keys and
//! values that each layer of the decoder attends to.

use super::attention::AttentionConfig;
use super::builder::Graph;
use super::registry::TensorRole;
use super::tensor::Tensor;
use weft_core::error::Result;
use weft_core::plan::{KvLayer, Mask, Op};

/// The frames that a convolution spans.
pub const TAPS: usize = 3;

impl<'g> Graph<'g> {
    /// Adds a KV layer of so many cells for each of the decoder's layers. An encoder and its decoder both do this first.
    pub fn add_cross_layers(&self, attention: AttentionConfig, cells: usize) -> Result<()> {
        let (layer, count) = (KvLayer { is_cross: true, ..self.kv_layer(attention)? }, self.required("block_count")?);
        let mut plan = self.plan.borrow_mut();
        (plan.kv_layers, plan.cross_cells) = (vec![layer; count], cells);
        Ok(())
    }

    /// A convolution, as a mat-mul. Each entry's vector holds its frames as `[channel][TAPS]`.
    pub fn convolve_frames(&'g self, module: &str, channels: usize) -> Result<Tensor<'g>> {
        let frames = self.read_vectors(0, channels.saturating_mul(TAPS))?;
        // The first reads the spectrogram itself, and is too small to be worth quantising.
        let role = if self.plan.borrow().cross_cells == 0 { TensorRole::SmallMatrix } else { TensorRole::Matrix };
        let (op, rows) = frames.product(module, role, Some(self.required("embedding_length")?))?;
        self.produce(rows, op)
    }
}

impl Tensor<'_> {
    /// Ends an encoder, whose result this is.
    pub fn store_for_cross_attention(self) -> Result<Self> {
        let graph = self.graph;
        graph.in_audio_encoder.set(false);
        for kv_layer in 0..graph.layer_count()? {
            graph.layer.set(Some(kv_layer));
            let [keys, values] =
                [self.linear_of_same_width("cross_attn_k")?, self.linear_of_same_width("cross_attn_v")?];
            graph.push(Op::Store { keys: keys.value, values: values.value, kv_layer });
        }
        graph.layer.set(None);
        Ok(self)
    }

    /// A decoder's attention to its encoder, from the projection of the queries to the output matrix.
    pub fn cross_attention(&self, AttentionConfig { scores, .. }: AttentionConfig) -> Result<Self> {
        let (graph, queries) = (self.graph, self.linear_of_same_width("cross_attn_q")?.value);
        let (kv_layer, mask) = (graph.layer.get().unwrap_or(0), Mask::Cross(graph.plan.borrow().cross_cells));
        let attend = |out| Op::Attention { queries, kv_layer, scores, mask, layer: kv_layer as u32, out };
        graph.produce(self.width, attend)?.linear("cross_attn_o")
    }

    fn linear_of_same_width(&self, module: &str) -> Result<Self> {
        let (op, rows) = self.product(module, TensorRole::Matrix, Some(self.width))?;
        self.graph.produce(rows, op)
    }
}

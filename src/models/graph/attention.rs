//! Attention layers: their settings, their projections and their layers of the KV cache.

use super::builder::Graph;
use super::registry::TensorRole;
use super::rope::Rotation;
use super::tensor::Tensor;
use weft_core::error::{Result, ensure, error};
use weft_core::plan::{Activation, KvLayer, Mask, Op, Pairing, Plan, Scores, Value};
use weft_formats::keys::INTERLEAVES_HEADS;

const MAX_HEAD_SIZE: usize = 1024;
const MAX_HEADS: usize = 1024;

/// The number of query heads, the number of key and value heads, and the size of each head.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
}

/// How a layer attends. Families start from [`Graph::attention`] and change what differs.
#[derive(Clone, Copy)]
pub struct AttentionConfig {
    pub head_size: usize,
    pub rope: Option<Rotation>,
    pub scores: Scores,
    /// The size of the layer's sliding window. All windowed layers of a model must have the same size.
    pub window: Option<u32>,
    pub qk_norm: QkNorm,
}

/// The RMS norm of queries and keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QkNorm {
    None,
    EachHead,
    /// One norm over all heads together.
    AllHeads,
    /// Like `EachHead`, which comes before RoPE.
    AfterRope,
}

impl AttentionConfig {
    pub fn with_qk_norm(self, qk_norm: QkNorm) -> Self {
        Self { qk_norm, ..self }
    }

    pub fn with_window(self, window: Option<u32>) -> Self {
        Self { window, ..self }
    }
}

impl<'g> Graph<'g> {
    /// Attention over the whole sequence, without RoPE.
    pub fn attention(&self) -> Result<AttentionConfig> {
        let default_size = self.required::<usize>("embedding_length")? / self.query_heads()?;
        let head_size = self.head_size("attention.key_length", default_size)?;
        let scale = self.nonzero_setting("attention.scale")?.unwrap_or((head_size as f32).sqrt().recip());
        Ok(AttentionConfig {
            head_size,
            rope: None,
            scores: Scores::scaled(scale),
            window: None,
            qk_norm: QkNorm::None,
        })
    }

    /// Attention over the whole sequence, with the model's RoPE.
    pub fn rotary_attention(&self, pairing: Pairing) -> Result<AttentionConfig> {
        let attention = self.attention()?;
        Ok(AttentionConfig { rope: Some(self.rope(attention.head_size, pairing)?), ..attention })
    }

    /// The size of the model's sliding window, or `default` if its file states none. 0 stands for no window. An encoder
    /// states both sides together.
    pub fn sliding_window(&self, default: u32) -> Result<Option<u32>> {
        let size = Some(self.setting("attention.sliding_window")?.unwrap_or(default)).filter(|&size| size > 0);
        Ok(size.map(|size| if self.is_encoder.get() { size / 2 + 1 } else { size }))
    }

    /// Whether the current layer has the sliding window. The file has a flag for each layer, or a number n for "every nth
    /// layer is global", in which 0 stands for none. `period` is the family's usual n.
    pub fn is_windowed(&self, period: usize) -> Result<bool> {
        self.is_windowed_from(1, period)
    }

    /// Like [`Self::is_windowed`], with the layers counted from `first`.
    pub fn is_windowed_from(&self, first: usize, period: usize) -> Result<bool> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        Ok(match self.listed_for_layer(PATTERN)? {
            Some(flag) => flag != 0,
            None => {
                (first + self.layer.get().unwrap_or(0)).checked_rem(self.setting(PATTERN)?.unwrap_or(period)) != Some(0)
            }
        })
    }

    /// Gives each head of the current layer an attention sink.
    pub fn with_sinks(&self, attention: AttentionConfig) -> Result<AttentionConfig> {
        let sinks = Some(self.vector("attn_sinks.weight", self.query_heads()?)?);
        Ok(AttentionConfig { scores: Scores { sinks, ..attention.scores }, ..attention })
    }

    /// Adds the model's one table of biases by distance to the scores.
    pub fn with_relative_bias(&self, attention: AttentionConfig) -> Result<AttentionConfig> {
        let (table, _) =
            self.weight("attn_rel_b.weight", TensorRole::Vector, self.query_heads()?, Some(Scores::BUCKETS))?;
        Ok(AttentionConfig { scores: Scores { relative_bias: Some(table), ..attention.scores }, ..attention })
    }

    /// The attention of windowed layers that have their own head size and RoPE, as Gemma 3's do. It is `global` if the
    /// model has no window.
    pub fn windowed_attention(&self, global: AttentionConfig, pairing: Pairing) -> Result<AttentionConfig> {
        let window @ Some(_) = self.sliding_window(0)? else { return Ok(global) };
        let head_size = self.head_size("attention.key_length_swa", global.head_size)?;
        Ok(AttentionConfig { head_size, rope: Some(self.window_rope(head_size, pairing)?), window, ..global })
    }

    pub(super) fn head_size(&self, key: &str, default: usize) -> Result<usize> {
        check_head_size(self.setting(key)?.unwrap_or(default))
    }

    pub fn query_heads(&self) -> Result<usize> {
        let missing =
            || error!(InvalidModel, "the model does not state its {}.attention.head_count", self.architecture);
        let count = self.per_layer("attention.head_count")?.ok_or_else(missing)?;
        Ok(Heads::new(count, count, 0)?.queries)
    }

    /// The current layer's heads.
    pub fn heads(&self, attention: AttentionConfig) -> Result<Heads> {
        let queries = self.query_heads()?;
        Heads::new(queries, self.per_layer("attention.head_count_kv")?.unwrap_or(queries), attention.head_size)
    }

    /// Whether the current layer attends at all. In a hybrid model, those with no key heads are recurrent.
    pub fn attends(&self) -> Result<bool> {
        Ok(self.per_layer("attention.head_count_kv")? != Some(0))
    }

    pub(super) fn kv_layer(&self, attention: AttentionConfig) -> Result<KvLayer> {
        let rope = attention.rope.map(|rotation| rotation.keys);
        Ok(KvLayer {
            heads: self.heads(attention)?.keys,
            head_size: attention.head_size,
            rope,
            is_windowed: attention.window.is_some(),
            is_cross: false,
        })
    }

    /// Adds a layer to the KV cache, and returns its index.
    pub fn add_kv_layer(&self, attention: AttentionConfig) -> Result<usize> {
        let kv_layer = self.kv_layer(attention)?;
        let kv_layers = &mut self.plan.borrow_mut().kv_layers;
        // An encoder needs no keys or values after their layer, so its layers share one where they can.
        let shared = kv_layers.iter().position(|&other| other == kv_layer).filter(|_| self.is_encoder.get());
        kv_layers.extend(shared.is_none().then_some(kv_layer));
        Ok(shared.unwrap_or(kv_layers.len() - 1))
    }
}

pub(super) fn check_head_size(size: usize) -> Result<usize> {
    let usable = (1..=MAX_HEAD_SIZE).contains(&size) && size.is_multiple_of(Plan::WIDTH_UNIT);
    ensure!(usable, Unsupported, "the model has heads of size {size}; Weft runs multiples of 8 up to {MAX_HEAD_SIZE}");
    Ok(size)
}

impl Heads {
    pub(super) fn new(queries: usize, keys: usize, size: usize) -> Result<Self> {
        let usable = (1..=MAX_HEADS).contains(&queries);
        ensure!(usable, InvalidModel, "the model has {queries} heads; Weft runs 1 to {MAX_HEADS}");
        ensure!(
            queries.is_multiple_of(keys),
            InvalidModel,
            "{queries} query heads cannot share {keys} key heads evenly"
        );
        Ok(Self { queries, keys, size })
    }
}

impl<'g> Tensor<'g> {
    /// A whole attention layer, from the projections of queries, keys and values to the output matrix.
    pub fn attention(&self, attention: AttentionConfig) -> Result<Self> {
        self.attended(attention)?.linear("attn_output")
    }

    /// Like [`Self::attention`], without the output matrix.
    pub fn attended(&self, attention: AttentionConfig) -> Result<Self> {
        let [queries, keys, values] = self.queries_keys_values(self.graph.heads(attention)?)?;
        queries.attend(Some([keys, values]), self.graph.add_kv_layer(attention)?, attention)
    }

    /// Multiplies each head by the sigmoid of one number, which a module projects from `control`.
    pub fn gate_heads(&self, control: &Self, module: &str, head_size: usize) -> Result<Self> {
        let heads = self.width / head_size;
        let gates = control.linear_padded(module, TensorRole::SmallMatrix, Some(heads))?;
        let spread =
            gates.shuffle((0..self.width).map(|column| column / head_size).collect(), heads.next_multiple_of(4))?;
        spread.gate(Activation::Sigmoid, self)
    }

    /// Projects to queries, keys and values, by three matrices or by one fused `attn_qkv`.
    pub fn queries_keys_values(&self, heads: Heads) -> Result<[Self; 3]> {
        if !self.graph.has("attn_qkv.weight") {
            return Ok([self.linear("attn_q")?, self.linear("attn_k")?, self.linear("attn_v")?]);
        }
        let [queries, keys] = [heads.queries, heads.keys].map(|count| count * heads.size);
        let all = self.linear("attn_qkv")?;
        all.expect_width(queries + 2 * keys)?;
        if self.graph.is_set(INTERLEAVES_HEADS)? {
            return all.deinterleave(heads.size);
        }
        Ok([all.columns(0, queries)?, all.columns(queries, keys)?, all.columns(queries + keys, keys)?])
    }

    /// Attends with `self` as the queries, after the norms and RoPE of `attention`. The keys and values are first
    /// stored in `kv_layer`. A layer that shares an earlier layer's passes none.
    pub fn attend(
        self,
        keys_and_values: Option<[Self; 2]>,
        kv_layer: usize,
        attention: AttentionConfig,
    ) -> Result<Self> {
        let (graph, AttentionConfig { scores, window, rope, .. }) = (self.graph, attention);
        let (heads, stored) = (graph.heads(attention)?, graph.plan.borrow().kv_layers[kv_layer]);
        ensure!(
            stored == graph.kv_layer(attention)?,
            InvalidModel,
            "the layer of {} shares the keys and values of a layer with other heads",
            graph.latest_weight()
        );

        let width = self.width;
        let queries = self.norm_and_rotate(heads.queries, "attn_q_norm", rope.map(|rope| rope.queries), attention)?;
        if let Some([keys, values]) = keys_and_values {
            let keys = keys.norm_and_rotate(heads.keys, "attn_k_norm", stored.rope, attention)?;
            values.expect_width(heads.keys * heads.size)?;
            graph.push(Op::Store { keys, values: values.value, kv_layer });
        }
        if window.is_some() {
            graph.plan.borrow_mut().window = window;
        }
        let (mask, layer) = (window.map_or(Mask::Sequence, |_| Mask::Window), graph.layer.get().unwrap_or(0) as u32);
        graph.produce(width, |out| Op::Attention { queries, kv_layer, scores, mask, layer, out })
    }

    fn norm_and_rotate(
        mut self,
        heads: usize,
        norm: &str,
        rope: Option<usize>,
        attention: AttentionConfig,
    ) -> Result<Value> {
        let (graph, size) = (self.graph, attention.head_size);
        self.expect_width(heads * size)?;
        match attention.qk_norm {
            QkNorm::EachHead => self = self.rms_norm_each(size, Some(norm))?,
            QkNorm::AllHeads => self = self.rms_norm(norm)?,
            QkNorm::None | QkNorm::AfterRope => {}
        }
        // A score is the same in any order of the dimensions, as long as queries and keys agree on it.
        if let Some(reordering) = attention.rope.and_then(|rotation| rotation.reordering) {
            let is_usable = attention.qk_norm != QkNorm::AfterRope;
            ensure!(is_usable, Unsupported, "RoPE on this part of a head is not supported before a norm");
            self = self.shuffle(reordering.pattern(size), size)?;
        }
        rope.into_iter().for_each(|rope| graph.push(Op::Rope { target: self.value, rope }));
        if attention.qk_norm == QkNorm::AfterRope {
            graph.plan.borrow_mut().norms_rotated_keys = true;
            self = self.rms_norm_each(size, Some(norm))?;
        }
        Ok(self.value)
    }
}

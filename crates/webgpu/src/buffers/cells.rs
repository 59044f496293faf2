//! The KV cache on the GPU. A cell has two fields for each KV layer: its keys and its values.
//!
//! A head is F16 numbers or, in a quantised cache, bytes and then their scale, in eight bytes of its own.

use super::records::{FieldShape, HeadShard, ShardedRecords};
use crate::device::Device;
use bytemuck::cast_slice;
use half::f16;
use std::ops::Range;
use weft_core::backend::{ByteScale, Cache, KvFormat, KvType, Limits};
use weft_core::error::Result;
use weft_core::plan::{KvLayer, Plan};

/// So many cells are allocated at first.
const FIRST_CELLS: usize = 512;

pub struct Cells {
    pub format: KvFormat,
    layers: Vec<KvLayer>,
    /// Those of each [`Cache`]. The other caches' layers have no heads in them.
    pub records: [ShardedRecords; 3],
}

fn head_bytes(kv_type: KvType, head_size: usize) -> usize {
    if kv_type == KvType::Q8 { head_size + 8 } else { 2 * head_size }
}

impl Cells {
    pub fn new(device: &Device, plan: &Plan, Limits { kv_format: format, cells, .. }: Limits) -> Result<Self> {
        let layers = &plan.kv_layers[..];
        let records = |cache, first, most| {
            let fields = |layer: &KvLayer| {
                let heads = if format.cache_of(layer) == cache { layer.heads } else { 0 };
                [FieldShape { heads, head_words: head_bytes(format.kv_type, layer.head_size) / 4 }; 2]
            };
            ShardedRecords::new(device, &Vec::from_iter(layers.iter().flat_map(fields)), first, most, "the context")
        };
        let (main, swa) = (records(Cache::Main, FIRST_CELLS, cells)?, records(Cache::Swa, FIRST_CELLS, cells)?);
        // An encoder borrows its decoder's, and so never needs memory for its own.
        let cross = records(Cache::Cross, 1, plan.cross_cells)?;
        Ok(Self { format, layers: layers.into(), records: [main, swa, cross] })
    }

    pub fn cache_of(&self, kv_layer: usize) -> Cache {
        self.format.cache_of(&self.layers[kv_layer])
    }

    /// The shards of a layer's keys, and those of its values.
    pub fn shards(&self, kv_layer: usize) -> [&[HeadShard]; 2] {
        [0, 1].map(|field| self.records[self.cache_of(kv_layer) as usize].shards(2 * kv_layer + field))
    }

    /// For each head of a cache: its numbers in a whole cell, and its bytes in a record.
    fn heads(&self, cache: Cache) -> impl Iterator<Item = [Range<usize>; 2]> {
        let (heads, mut number, mut byte) =
            (self.layers.iter().flat_map(|layer| std::iter::repeat_n(layer, 2 * layer.heads)), 0, 0);
        heads.filter_map(move |layer| {
            let (is_here, bytes) =
                (self.format.cache_of(layer) == cache, head_bytes(self.format.kv_type, layer.head_size));
            (number, byte) = (number + layer.head_size, byte + usize::from(is_here) * bytes);
            is_here.then(|| [number - layer.head_size..number, byte - bytes..byte])
        })
    }

    /// Turns a record into its part of a whole cell.
    pub fn decode(&self, cache: Cache, record: &[u8], out: &mut [f32]) {
        for [numbers, bytes] in self.heads(cache) {
            let (out, head) = (&mut out[numbers], &record[bytes]);
            if self.format.kv_type == KvType::F16 {
                out.iter_mut()
                    .zip(head.as_chunks().0)
                    .for_each(|(out, &half)| *out = f16::from_le_bytes(half).to_f32());
                continue;
            }
            let scale: f32 = bytemuck::pod_read_unaligned(&head[out.len()..][..4]);
            out.iter_mut().zip(head).for_each(|(out, &byte)| *out = scale * f32::from(byte as i8));
        }
    }

    pub fn write(&self, cache: Cache, cell: usize, whole: &[f32]) {
        let mut record = Vec::new();
        for [numbers, _] in self.heads(cache) {
            let head = &whole[numbers];
            if self.format.kv_type == KvType::F16 {
                record.extend(head.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()));
                continue;
            }
            let rounding = ByteScale::new(head.iter().fold(0.0, |largest, x| x.abs().max(largest)));
            record.extend(head.iter().map(|&x| rounding.byte_of(x) as u8));
            record.extend_from_slice(cast_slice(&[rounding.scale; 2]));
        }
        self.records[cache as usize].write(cell, 0, &record);
    }
}

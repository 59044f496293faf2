//! The steering and the adapters of a session's recent passes, in one buffer of `vec4u`. Each is uploaded when a pass first
//! needs it.
//!
//! ```text
//! interventions   (adapters, layers) | for each adapter: (its place, its scale) | for each layer: (its vector's place, or 0) | vectors
//! adapter         for each weight: (its first update, their end) | for each update: (A, B, rank / 16, is_narrow) | matrices
//! ```
//!
//! Place 0 holds interventions that are empty.

use crate::device::{Buffer, Device};
use std::sync::{Arc, Weak};
use weft_core::backend::PassEntry;
use weft_core::error::Result;
use weft_core::{Adapter, Interventions, LowRank};

const UNIT: u64 = size_of::<[u32; 4]>() as u64;
/// Steering may change with each token. Only when so many bytes of it have piled up is all uploaded anew.
const SPARE_BYTES: u64 = 4 << 20;

pub struct InterventionBuffer {
    pub buffer: Buffer,
    /// The hash and the place of all that it holds.
    places: Vec<(u64, u32)>,
    end: u32,
    /// The adapters that it has held, and their bytes. It keeps room for those that live, so that they can take turns.
    adapters: Vec<(Weak<Adapter>, u64)>,
}

fn layers_of(interventions: &Interventions) -> usize {
    interventions.steering.iter().map(|&(layer, _)| layer as usize + 1).fold(0, usize::max)
}

impl InterventionBuffer {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { buffer: device.buffer(UNIT, "a pass")?, places: Vec::new(), end: 1, adapters: Vec::new() })
    }

    pub fn place_of(&self, hash: u64) -> Option<u32> {
        self.places.iter().rev().find(|&&(its_hash, _)| its_hash == hash).map(|&(_, place)| place)
    }

    /// Uploads what the entries need, for a model of so many weights. Returns false if the buffer is too full for that.
    pub fn upload(&mut self, entries: &[PassEntry], weights: usize) -> bool {
        entries.iter().filter_map(|entry| entry.interventions.as_ref()).all(|one| self.put(one, weights).is_some())
    }

    /// Replaces the buffer with an empty one, in which [`Self::upload`] then succeeds.
    pub async fn renew(&mut self, device: &Device, entries: &[PassEntry], weights: usize) -> Result<()> {
        let (mut seen, mut needed, mut for_adapters) = (Vec::new(), UNIT, 0);
        let mut is_new = |hash| !seen.contains(&hash) && (seen.push(hash), true).1;
        for interventions in entries.iter().filter_map(|entry| entry.interventions.as_ref()) {
            needed += if is_new(interventions.hash) { bytes_of_own(interventions) } else { 0 };
            for (adapter, _) in interventions.adapters.iter().filter(|(adapter, _)| is_new(adapter.hash)) {
                for_adapters += bytes_of_adapter(adapter, weights);
                self.adapters.retain(|(other, _)| other.upgrade().is_some_and(|other| other.hash != adapter.hash));
                self.adapters.push((Arc::downgrade(adapter), bytes_of_adapter(adapter, weights)));
            }
        }
        let ample = needed + SPARE_BYTES + self.adapters.iter().map(|(_, bytes)| bytes).sum::<u64>();
        let bytes = ample.min(device.binding_bytes.get()).max(needed + for_adapters);
        self.buffer = device.attempt(|| device.buffer(bytes, "the adapters")).await?;
        (self.places, self.end) = (Vec::new(), 1);
        Ok(())
    }

    /// Takes so many bytes at the end, if they fit.
    fn claim(&mut self, hash: u64, bytes: u64) -> Option<u32> {
        let (place, end) = (self.end, u64::from(self.end) + bytes / UNIT);
        self.end = (UNIT * end <= self.buffer.bytes).then_some(end as u32)?;
        self.places.push((hash, place));
        Some(place)
    }

    /// Writes at `at`, moves that on, and returns where it was.
    fn append(&self, at: &mut u32, bytes: &[u8]) -> u32 {
        self.buffer.write(UNIT * u64::from(*at), bytes);
        std::mem::replace(at, *at + (bytes.len() as u64 / UNIT) as u32)
    }

    fn put(&mut self, interventions: &Interventions, weights: usize) -> Option<u32> {
        if let Some(place) = self.place_of(interventions.hash) {
            return Some(place);
        }
        let (count, layers) = (interventions.adapters.len(), layers_of(interventions));
        let mut table = vec![[0; 4]; 1 + count + layers];
        table[0] = [count as u32, layers as u32, 0, 0];
        for (item, (adapter, scale)) in table[1..].iter_mut().zip(&interventions.adapters) {
            *item = [self.put_adapter(adapter, weights)?, scale.to_bits(), 0, 0];
        }
        let mut place = self.claim(interventions.hash, bytes_of_own(interventions))?;
        let mut at = place + table.len() as u32;
        for (layer, vector) in &*interventions.steering {
            table[1 + count + *layer as usize][0] = self.append(&mut at, bytemuck::cast_slice(vector));
        }
        Some(self.append(&mut place, bytemuck::cast_slice(&table)))
    }

    fn put_adapter(&mut self, adapter: &Adapter, weights: usize) -> Option<u32> {
        if let Some(place) = self.place_of(adapter.hash) {
            return Some(place);
        }
        let mut place = self.claim(adapter.hash, bytes_of_adapter(adapter, weights))?;
        let (mut table, mut at) = (vec![[0; 4]; weights], place + (weights + adapter.updates.len()) as u32);
        for LowRank { weight, a, b } in &adapter.updates {
            let number = place + table.len() as u32;
            let [first, end, ..] = &mut table[weight.0];
            (*first, *end) = (if *end == 0 { number } else { *first }, number + 1);
            let [at_a, at_b] = [a, b].map(|matrix| self.append(&mut at, bytemuck::cast_slice(&matrix.words)));
            table.push([at_a, at_b, a.blocks[0] as u32, a.is_narrow.into()]);
        }
        Some(self.append(&mut place, bytemuck::cast_slice(&table)))
    }
}

/// Without those of its adapters.
fn bytes_of_own(interventions: &Interventions) -> u64 {
    let vectors = interventions.steering.iter().map(|(_, vector)| size_of_val(&**vector) as u64);
    UNIT * (1 + interventions.adapters.len() + layers_of(interventions)) as u64 + vectors.sum::<u64>()
}

fn bytes_of_adapter(adapter: &Adapter, weights: usize) -> u64 {
    let matrices = adapter.updates.iter().map(|LowRank { a, b, .. }| UNIT + 8 * (a.words.len() + b.words.len()) as u64);
    UNIT * weights as u64 + matrices.sum::<u64>()
}

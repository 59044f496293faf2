//! Numbered *records* on the GPU, such as the cells of the KV cache or the recurrent states.
//!
//! Each *field* of a record, such as one layer's keys, has a buffer of its own, `[record][head][head_words]`, since a
//! kernel binds only what it needs. Where one buffer could not hold a field of all records, its heads are divided among
//! several *shards*.

use crate::device::{Buffer, Device};
use std::ops::Range;
use weft_core::error::{Code, Result};
use weft_core::heap::zeroed;

/// Records grow in so many rounds. Only the old buffers of one round take memory beside the new ones.
const ROUNDS: usize = 8;

/// The size of a field, in 32-bit words. A field that cannot be divided counts as one head.
#[derive(Clone, Copy)]
pub struct FieldShape {
    pub heads: usize,
    pub head_words: usize,
}

/// Some heads of one field, for all records.
pub struct HeadShard {
    pub buffer: Buffer,
    pub heads: Range<usize>,
    /// Which words of a whole record it holds.
    pub words: Range<usize>,
    field: usize,
}

pub struct ShardedRecords {
    shards: Vec<HeadShard>,
    capacity: usize,
    limit: usize,
    purpose: &'static str,
}

fn bytes(records: usize, words: usize) -> u64 {
    4 * records as u64 * words as u64
}

impl ShardedRecords {
    /// Allocates `capacity` records now. They can grow to `limit`.
    pub fn new(
        device: &Device,
        fields: &[FieldShape],
        capacity: usize,
        limit: usize,
        purpose: &'static str,
    ) -> Result<Self> {
        let capacity = capacity.min(limit);
        let (mut shards, mut start) = (Vec::new(), 0);
        for (field, &FieldShape { heads, head_words }) in fields.iter().enumerate() {
            let per_shard = (device.binding_bytes.get() / bytes(limit.max(1), head_words)).max(1) as usize;
            for first in (0..heads).step_by(per_shard) {
                let heads = first..heads.min(first + per_shard);
                let words = start..start + heads.len() * head_words;
                start = words.end;
                shards.push(HeadShard {
                    buffer: device.buffer(bytes(capacity, words.len()), purpose)?,
                    heads,
                    words,
                    field,
                });
            }
        }
        Ok(Self { shards, capacity, limit, purpose })
    }

    pub fn shards(&self, field: usize) -> &[HeadShard] {
        let start_of = |field| self.shards.partition_point(|shard| shard.field < field);
        &self.shards[start_of(field)..start_of(field + 1)]
    }

    /// The shards of the field that starts at this word of a record.
    pub fn shards_at(&self, word: usize) -> &[HeadShard] {
        self.shards(self.shards[self.shards.partition_point(|shard| shard.words.start < word)].field)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn record_words(&self) -> usize {
        self.shards.last().map_or(0, |shard| shard.words.end)
    }

    /// Makes room for at least `count` records, and for twice as many as before if the GPU has the memory. After a failure
    /// it holds what it held before.
    pub async fn grow(&mut self, device: &Device, count: usize) -> Result<()> {
        let widest = self.shards.iter().map(|shard| shard.words.len()).max().unwrap_or(1);
        let most = self.limit.min((device.binding_bytes.get() / bytes(1, widest)) as usize);
        let [ample, snug] = [2 * self.capacity, count + count / 16].map(|wanted| wanted.min(most).max(count));
        let (round, mut capacity) = (self.shards.len().div_ceil(ROUNDS).max(1), ample);
        // If memory ran out half way, the larger buffers would hold on to what others need. So it is first asked for.
        while let Err(error) = device.attempt(|| self.probe(device, capacity, round)).await {
            if error.code != Code::OutOfMemory || capacity <= snug {
                return Err(error);
            }
            capacity = snug;
        }
        for shards in self.shards.chunks_mut(round) {
            // The GPU gives memory back only once it has caught up, which a read waits for.
            shards[0].buffer.read(0, &mut [0; 4]).await?;
            let larger = |shard: &HeadShard| device.buffer(bytes(capacity, shard.words.len()), self.purpose);
            let buffers = device.attempt(|| shards.iter().map(larger).collect::<Result<Vec<_>>>()).await?;
            for (shard, buffer) in shards.iter_mut().zip(buffers) {
                shard.buffer.copy_to(0, &buffer, 0, bytes(self.capacity, shard.words.len()));
                shard.buffer = buffer;
            }
        }
        self.capacity = capacity;
        Ok(())
    }

    /// Allocates the most that growing to `capacity` will add, with `round` shards at a time.
    fn probe(&self, device: &Device, capacity: usize, round: usize) -> Result<Vec<Buffer>> {
        let added = self.shards.iter().enumerate().map(|(index, shard)| {
            let freed = if index + round < self.shards.len() { shard.buffer.bytes } else { 0 };
            device.buffer(bytes(capacity, shard.words.len()).saturating_sub(freed), self.purpose)
        });
        added.collect()
    }

    /// Writes a record's words from `first` on.
    pub fn write(&self, record: usize, first: usize, data: &[u8]) {
        for HeadShard { buffer, words, .. } in &self.shards {
            let (start, end) = (words.start.max(first), words.end.min(first + data.len() / 4));
            if start < end {
                let offset = bytes(record, words.len()) + bytes(1, start - words.start);
                buffer.write(offset, &data[4 * (start - first)..4 * (end - first)]);
            }
        }
    }

    /// Reads some words of the first records, which must be whole fields, with a round trip for each shard.
    pub async fn read(&self, count: usize, fields: Range<usize>) -> Result<Vec<Vec<u32>>> {
        let mut records = vec![Vec::new(); count];
        for HeadShard { buffer, words, .. } in self.shards.iter().filter(|shard| fields.contains(&shard.words.start)) {
            let mut all = vec![0; count * words.len()];
            buffer.read(0, bytemuck::cast_slice_mut(&mut all)).await?;
            records.iter_mut().zip(all.chunks(words.len())).for_each(|(record, part)| record.extend(part));
        }
        Ok(records)
    }

    /// Reads some records with as few round trips as the size of a buffer allows.
    pub async fn fetch(&self, device: &Device, records: Range<usize>) -> Result<Fetched> {
        let total = bytes(records.len(), self.record_words());
        let mut words = zeroed::<u32>(total / 4, self.purpose)?;
        let gathered = device.attempt(|| device.buffer(total.min(device.binding_bytes.get()), self.purpose)).await?;
        let mut rest = &self.shards[..];
        while let Some(first) = rest.first() {
            let offset = |word: usize| bytes(records.len(), word - first.words.start);
            let fitting;
            (fitting, rest) = rest.split_at(rest.partition_point(|shard| offset(shard.words.end) <= gathered.bytes));
            for HeadShard { buffer, words, .. } in fitting {
                let [from, size] = [records.start, records.len()].map(|count| bytes(count, words.len()));
                buffer.copy_to(from, &gathered, offset(words.start), size);
            }
            let end = fitting[fitting.len() - 1].words.end;
            let out = &mut words[records.len() * first.words.start..records.len() * end];
            gathered.read(0, bytemuck::cast_slice_mut(out)).await?;
        }
        Ok(Fetched { records, words })
    }

    /// Copies one of the fetched records.
    pub fn pick(&self, Fetched { records, words: fetched }: &Fetched, record: usize, out: &mut [u8]) {
        for HeadShard { words, .. } in &self.shards {
            let start = records.len() * words.start + (record - records.start) * words.len();
            out[4 * words.start..4 * words.end].copy_from_slice(bytemuck::cast_slice(&fetched[start..][..words.len()]));
        }
    }
}

/// Records that were read back.
#[derive(Default)]
pub struct Fetched {
    pub records: Range<usize>,
    /// `[shard][record][word]`. If there is only one record, these are its words in order.
    pub words: Box<[u32]>,
}

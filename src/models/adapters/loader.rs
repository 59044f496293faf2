//! Checks an adapter by its header, and packs each pair as soon as both of its matrices have arrived.

use super::pairs::{AdapterFile, Pair};
use super::peft::Targets;
use super::placement::{Placement, Placer};
use super::stream::TensorStream;
use super::{gguf, peft};
use crate::models::Model;
use weft_core::error::{Result, ensure};
use weft_core::{Adapter, BlockMatrix, LowRank};
use weft_formats::Manifest;
use weft_formats::checkpoint::Shard;

pub struct AdapterLoader {
    pub stream: TensorStream,
    pub base_model: Option<String>,
    pairs: Vec<(Pair, Vec<Placement>)>,
    /// The numbers of each tensor that waits for its partner.
    waiting: Vec<Box<[f32]>>,
    is_narrow: bool,
    updates: Vec<LowRank>,
}

impl AdapterLoader {
    pub fn from_gguf<B>(manifest: Manifest, model: &Model<B>) -> Result<Self> {
        Self::new(gguf::read(manifest, model)?, None, model)
    }

    pub fn from_peft<B>(settings: &[u8], shard: Shard, model: &Model<B>) -> Result<Self> {
        let (file, targets) = peft::read(settings, shard)?;
        Self::new(file, Some(targets), model)
    }

    fn new<B>(file: AdapterFile, targets: Option<Targets>, model: &Model<B>) -> Result<Self> {
        model.traits().require_text()?;
        let placer = Placer::new(model, &file);
        let placements = file.pairs.iter().map(|pair| placer.place(pair)).collect::<Result<Vec<_>>>()?;
        let has_effect = placements.iter().any(|places| !places.is_empty());
        ensure!(has_effect, InvalidModel, "the adapter changes none of the model's matrices");
        targets.iter().try_for_each(|targets| placer.require_all_layers(targets))?;
        Ok(Self {
            waiting: vec![Box::default(); file.tensors.len()],
            stream: TensorStream::new(file.tensors)?,
            base_model: file.base_model,
            pairs: file.pairs.into_iter().zip(placements).collect(),
            // Beside quantised weights, bytes lose nothing that could be noticed, and are twice as quick to read.
            is_narrow: !["F16", "BF16", "F32"].iter().any(|float| model.quantization.starts_with(float)),
            updates: Vec::new(),
        })
    }

    /// The highest rank of its pairs.
    pub fn rank(&self) -> usize {
        self.pairs.iter().map(|(pair, _)| pair.rank).fold(0, usize::max)
    }

    /// Takes the file's next piece.
    pub fn write(&mut self, piece: &[u8]) -> Result<()> {
        let Self { stream, pairs, waiting, is_narrow, updates, .. } = self;
        stream.write(piece, &mut |index, numbers| {
            waiting[index] = numbers;
            let is_whole = |pair: &Pair| {
                pair.matrices.contains(&index) && pair.matrices.iter().all(|&one| !waiting[one].is_empty())
            };
            let Some((pair, placements)) = pairs.iter().find(|(pair, _)| is_whole(pair)) else { return Ok(()) };
            let [a, b] = pair.matrices.map(|one| std::mem::take(&mut waiting[one]));
            for placement in placements {
                let update = pack(pair, placement, [&a, &b], *is_narrow)?;
                updates.insert(updates.partition_point(|other| other.weight.0 <= update.weight.0), update);
            }
            Ok(())
        })
    }

    pub fn finish(self) -> Result<Adapter> {
        self.stream.require_whole()?;
        let mut hash = self.stream.hash;
        // The settings decide which of the file's pairs count, and how much.
        for (Pair { path, scale, .. }, _) in &self.pairs {
            hash.update(path.as_bytes());
            hash.update(&scale.to_le_bytes());
        }
        Ok(Adapter { hash: hash.digest(), updates: self.updates, ..Adapter::default() })
    }
}

/// `a` is `[rank][column]`, and `b` is `[row][rank]`.
fn pack(
    &Pair { rank, scale, .. }: &Pair,
    placement: &Placement,
    [a, b]: [&[f32]; 2],
    is_narrow: bool,
) -> Result<LowRank> {
    let Placement { matrix, rows, first, order } = placement;
    let source = |index, of_columns| {
        order.filter(|order| order.of_columns == of_columns).map_or(index, |order| order.source(index))
    };
    let of_a = |row, column| scale * a[row * matrix.columns + source(column, true)];
    let of_b = |row, column| {
        let within = rows.contains(&row).then(|| source(row - rows.start, false));
        within.and_then(|row| b.get((first + row) * rank + column)).copied().unwrap_or(0.0)
    };
    Ok(LowRank {
        weight: matrix.weight,
        a: BlockMatrix::new([rank, matrix.columns], is_narrow, &of_a)?,
        b: BlockMatrix::new([matrix.rows, rank], is_narrow, &of_b)?,
    })
}

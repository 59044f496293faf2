//! Turns requests for hidden states and attention weights into probes, and finds how far each entry must go for them.

use crate::batch::{Batch, Entry};
use weft_core::backend::{PassEntry, Probe};
use weft_core::error::{Result, bail, ensure};
use weft_core::heap;
use weft_core::plan::{Op, Plan, Point, Reading};

pub struct Prober {
    /// Each point of the plan, ascending, with the numbers that it gives: for an entry, or for each key that an entry sees.
    points: Vec<(Point, usize)>,
    /// The first point that only outputs reach.
    first_kept: Option<Point>,
    keeps_nothing: bool,
    cross_cells: usize,
}

impl Prober {
    pub fn new(plan: &Plan) -> Self {
        let size_of = |op: &Op| match *op {
            Op::Attention { kv_layer, out, .. } => plan.widths[out.0] / plan.kv_layers[kv_layer].head_size,
            _ => plan.embedding_size(),
        };
        Self {
            points: plan.ops.iter().filter_map(|op| Some((op.point()?, size_of(op)))).collect(),
            first_kept: plan.ops.iter().skip_while(|op| !matches!(op, Op::KeepOutputs { .. })).find_map(Op::point),
            keeps_nothing: plan.bidirectional,
            cross_cells: plan.cross_cells,
        }
    }

    fn index_of(&self, point: Point) -> Option<usize> {
        self.points.binary_search_by_key(&point, |&(point, _)| point).ok()
    }

    /// Refuses what the model has no point for, and returns the bytes of all readings.
    pub fn check(&self, batch: &Batch, placed: &[PassEntry]) -> Result<u64> {
        let (last, mut bytes) = (self.points.last().map_or(0, |(point, _)| point.layer), 0);
        for (index, (entry, placed)) in batch.entries().zip(placed).enumerate() {
            for point @ Point { layer, reading } in entry.requests.iter().filter_map(|request| request.point()) {
                ensure!(
                    layer <= last,
                    InvalidBatch,
                    "entry {index} asks for layer {layer}, but layers run from 0 to {last}"
                );
                let Some(found) = self.index_of(point) else {
                    ensure!(reading == Reading::Attention, Unsupported, "only a transcriber has cross-attention");
                    bail!(
                        Unsupported,
                        "entry {index} asks for the attention of layer {layer}, which is recurrent and has none; \
                         info.attentionLayers lists those that do"
                    )
                };
                let keys = match reading {
                    Reading::Attention => placed.keys(),
                    Reading::CrossAttention => self.cross_cells,
                    Reading::HiddenState => 1,
                };
                bytes += 4 * self.points[found].1 as u64 * keys as u64;
            }
        }
        Ok(bytes)
    }

    fn is_after_cut(&self, point: Point) -> bool {
        self.first_kept.is_some_and(|first| point >= first)
    }

    /// Whether an entry must go on once its keys and values are stored.
    pub fn is_output(&self, entry: &Entry<'_>) -> bool {
        entry.requests.iter().any(|request| request.point().is_none_or(|point| self.is_after_cut(point)))
    }

    /// The probes of a pass's entries, and the point after which nothing is left to do, if that is not the plan's end.
    pub fn probes_of<'a>(&self, entries: impl Iterator<Item = Entry<'a>>) -> Result<(Vec<Probe>, Option<Point>)> {
        let (mut by_point, mut needs_end) = (Vec::<Vec<Probe>>::new(), false);
        for (entry, Entry { requests, .. }) in (0..).zip(entries) {
            for request in requests {
                let Some(point) = request.point() else {
                    needs_end = true;
                    continue;
                };
                by_point.resize_with(self.points.len(), Vec::new);
                let list = &mut by_point[self.index_of(point).expect("the batch was checked")];
                // This covers the other lists too, which grow about as fast, and their concatenation.
                heap::require_growth(self.points.len() as u64 * heap::growth(list, 1), "the batch")?;
                list.push(Probe { point, entry });
            }
        }
        let wanted = by_point.concat();
        let last = wanted.last().map(|probe| probe.point);
        Ok((wanted, last.filter(|&last| !needs_end && (self.keeps_nothing || self.is_after_cut(last)))))
    }
}

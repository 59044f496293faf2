//! Reading what happens inside of a pass. Readings are handed over as they are made, so their number never grows the heap.

use crate::error::Result;
use crate::plan::Point;

/// One entry's wish for what there is to read at one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    pub point: Point,
    /// An index into the pass's entries.
    pub entry: u32,
}

/// Takes a probe's numbers: a hidden state, or attention weights as `[head][PassEntry::keys_under]`.
pub type TakeReading<'a> = &'a mut dyn FnMut(Probe, &[f32]) -> Result<()>;

#[derive(Default)]
pub struct Probes<'a> {
    /// In ascending order. An entry with a probe after [`Op::KeepOutputs`](crate::plan::Op::KeepOutputs) is an output.
    pub wanted: &'a [Probe],
    /// If nothing after some point is needed, the pass ends there.
    pub last: Option<Point>,
    pub take: Option<TakeReading<'a>>,
}

impl<'a> Probes<'a> {
    pub fn at(&self, point: Point) -> &'a [Probe] {
        let rest = &self.wanted[self.wanted.partition_point(|probe| probe.point < point)..];
        &rest[..rest.partition_point(|probe| probe.point == point)]
    }

    pub fn put(&mut self, probe: Probe, numbers: &[f32]) -> Result<()> {
        self.take.as_mut().map_or(Ok(()), |take| take(probe, numbers))
    }
}

impl Probe {
    /// Its entry's row: among all entries or, if those are given, among the pass's outputs.
    pub fn row(self, outputs: Option<&[u32]>) -> usize {
        outputs.map_or(self.entry as usize, |outputs| outputs.partition_point(|&entry| entry < self.entry))
    }
}

//! Gathers what probes have read, so that many come back from the GPU in one round trip.

use crate::device::{Buffer, Device};
use weft_core::backend::{Probe, Probes};
use weft_core::error::Result;
use weft_core::heap::zeroed;

/// The most probes of attention in one dispatch.
pub const MAX_PROBES: usize = 128;
/// The least that is gathered before a round trip.
pub const GATHERED_BYTES: u64 = 8 << 20;

pub struct Readings {
    /// It is tiny until a pass has a probe.
    pub buffer: Buffer,
    /// `probed` in `attention_weights.wgsl`.
    pub probed: Buffer,
    /// The probes whose numbers it holds, one after the other, and how many each has.
    held: Vec<(Probe, usize)>,
    end: usize,
}

impl Readings {
    pub fn new(device: &Device) -> Result<Self> {
        let probed = device.buffer(16 * MAX_PROBES as u64, "a pass")?;
        Ok(Self { buffer: device.buffer(0, "a pass")?, probed, held: Vec::new(), end: 0 })
    }

    pub fn clear(&mut self) {
        (self.held, self.end) = Default::default();
    }

    /// Finds a place for a probe's numbers, unless the buffer is full.
    pub fn claim(&mut self, probe: Probe, len: usize) -> Option<usize> {
        let (place, end) = (self.end, self.end + len);
        self.end = (4 * end as u64 <= self.buffer.bytes).then_some(end)?;
        self.held.push((probe, len));
        Some(place)
    }

    /// Waits for all that has been recorded, hands over the readings, and empties the buffer.
    pub async fn flush(&mut self, probes: &mut Probes<'_>) -> Result<()> {
        let mut numbers = zeroed::<f32>(self.end.max(1) as u64, "the outputs")?;
        self.buffer.read(0, bytemuck::cast_slice_mut(&mut numbers)).await?;
        let mut start = 0;
        for &(probe, len) in &self.held {
            probes.put(probe, &numbers[start..][..len])?;
            start += len;
        }
        self.clear();
        Ok(())
    }
}

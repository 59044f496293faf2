//! How far a kernel that is right can be from the CPU. A tolerance bounds the root mean square of the differences,
//! relative to that of the values.

use weft_core::error::{Result, ensure};

/// No single difference may be larger than so many tolerances. Rounding errors are about normal, so none comes near.
const PEAK: f32 = 8.0;

/// For keys and values. A last digit that differs can round one to its other neighbour in F16, 2⁻¹⁰ away, and the CPU
/// drops as much of the small ones.
pub const HALVES: f32 = 2.0 / 1024.0 / PEAK;

/// For attention whose scores are about so large. The CPU rounds queries and softmax weights to integers of 12 bits or more,
/// and an error in a score becomes a relative one in its weight.
pub fn of_attention(scores: f32) -> f32 {
    (1.0 + scores) / 4096.0
}

/// For sums of so many terms in f32. Their rounding errors add up like a random walk, and the unsigned codes of quantised
/// weights make terms several times as large as the sum. The rest is for WGSL's `exp`, which may be 3 + 2|x| ULP off.
pub fn of_sums(terms: usize) -> f32 {
    f32::EPSILON * (64.0 + 4.0 * (terms as f32).sqrt())
}

/// Rounds rows to bytes, as `quantized.wgsl` does. An activation half way between two codes may round the other way on
/// the GPU, so this returns the tolerance for two such in each row.
pub fn round_to_bytes(rows: &mut [f32], width: usize) -> f32 {
    let (size, mut largest_step) = (root_mean_square(rows), 0f32);
    for block in rows.chunks_exact_mut(32) {
        let step = block.iter().fold(1e-30, |largest: f32, x| largest.max(x.abs())) / 127.0;
        block.iter_mut().for_each(|x| *x = (*x / step).round_ties_even() * step);
        largest_step = largest_step.max(step);
    }
    2.0 * largest_step / (size * (width as f32).sqrt())
}

fn root_mean_square(numbers: &[f32]) -> f32 {
    (numbers.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / numbers.len() as f64).sqrt() as f32
}

/// Fails with "internal" if the numbers of the kernel `name` are too far off, or are not numbers.
pub fn compare(name: &str, mut actual: Vec<f32>, expected: &[f32], tolerance: f32) -> Result<()> {
    let (size, mut peak) = (root_mean_square(expected).max(f32::MIN_POSITIVE), 0f32);
    for (x, expected) in actual.iter_mut().zip(expected) {
        *x = (*x - expected) / size;
        // A number that is far larger than the others has a larger error too.
        peak = peak.max(x.abs() / (1.0 + expected.abs() / size));
    }
    let typical = root_mean_square(&actual);
    let excess = (if peak / PEAK > typical { peak / PEAK } else { typical }) / tolerance;
    ensure!(excess <= 1.0, Internal, "its kernel {name} is off by {excess:.1} times what rounding explains");
    Ok(())
}

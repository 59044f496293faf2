//! The frequencies of rotary position embedding (RoPE), and their scaling for long contexts: linear, YaRN, LongRoPE, or
//! by a list of divisors.

use super::builder::Graph;
use std::f64::consts::TAU;
use weft_core::error::{Result, bail, ensure};
use weft_core::plan::{Axis, Pairing, Plan, Rope};
use weft_formats::keys::{FROM_CHECKPOINT, ROPE_DIVISORS, ROPE_LONG_DIVISORS, ROTATES_HALVES};

/// How a layer rotates its heads.
#[derive(Clone, Copy)]
pub struct Rotation {
    /// The RoPE of its keys and that of its queries, as indices into the plan's list.
    pub(super) keys: usize,
    pub(super) queries: usize,
    pub(super) reordering: Option<Reordering>,
}

/// How a head's dimensions are rearranged before RoPE, where back ends could not pair them as they lie.
#[derive(Clone, Copy)]
pub(super) enum Reordering {
    /// Back ends rotate whole vectors of four pairs. Where a head's halves have another number of pairs, which is this, its
    /// dimensions are put side by side, and the last vector is filled with pairs that do not turn.
    SideBySide(usize),
    /// Each half of a head is paired within itself, so the second quarter changes places with the third.
    Quarters,
}

impl Reordering {
    pub(super) fn pattern(self, size: usize) -> Vec<usize> {
        let source = |at: usize| match self {
            Self::SideBySide(pairs) if at < 2 * pairs => at / 2 + at % 2 * pairs,
            Self::SideBySide(_) => at,
            Self::Quarters => [0, 2, 1, 3][at / (size / 4)] * (size / 4) + at % (size / 4),
        };
        (0..size).map(source).collect()
    }
}

impl Graph<'_> {
    /// Adds the model's RoPE to the plan, with the scaling that its settings ask for.
    pub(super) fn rope(&self, head_size: usize, pairing: Pairing) -> Result<Rotation> {
        let (mut rope, base) = self.plain_rope(head_size, pairing, "")?;
        let pairs = rope.frequencies.len();
        let trained = self.required("context_length")?;
        let original: usize = self.setting("rope.scaling.original_context_length")?.unwrap_or(trained);
        let [divisors, long_divisors] = self.divisors(pairs)?;
        let divide = |divisors: Vec<f32>, frequencies: &[f64]| {
            let usable = divisors.len() == pairs && divisors.iter().all(|&divisor| divisor > 0.0);
            ensure!(usable, InvalidModel, "the model's RoPE factors are not {pairs} positive numbers");
            Ok(frequencies.iter().zip(divisors).map(|(frequency, by)| frequency / f64::from(by)).collect())
        };
        rope.magnitude = self.nonzero_setting("rope.scaling.attn_factor")?.map_or(1.0, f64::from);

        let factor = self
            .nonzero_setting("rope.scaling.factor")?
            .or(self.nonzero_setting("rope.scale_linear")?)
            .map_or(1.0, f64::from);
        ensure!(factor > 0.0, InvalidModel, "the RoPE scaling factor is {factor}");
        match self.setting("rope.scaling.type")?.unwrap_or("linear") {
            "none" => {}
            "linear" | "longrope" => rope.frequencies.iter_mut().for_each(|frequency| *frequency /= factor),
            "yarn" => {
                // Pairs that rotate many times within the original context keep their frequency. Slow pairs are divided
                // by the whole factor, and those in between by part of it.
                let pair_for_rotations = |key, default| {
                    let rotations = self.nonzero_setting(key)?.map_or(default, f64::from);
                    Ok::<_, weft_core::error::Error>(
                        pairs as f64 * (original as f64 / (TAU * rotations)).ln() / base.ln(),
                    )
                };
                let low = pair_for_rotations("rope.scaling.yarn_beta_fast", 32.0)?;
                let high = pair_for_rotations("rope.scaling.yarn_beta_slow", 1.0)?;
                let truncates = self.setting("rope.scaling.yarn_truncate")?.unwrap_or(true);
                let (low, high) = if truncates { (low.floor(), high.ceil()) } else { (low, high) };
                let (low, high) = (low.max(0.0), high.min(2.0 * pairs as f64 - 1.0));
                for (pair, frequency) in rope.frequencies.iter_mut().enumerate() {
                    let stretched = ((pair as f64 - low) / (high - low).max(0.001)).clamp(0.0, 1.0);
                    *frequency *= 1.0 - stretched + stretched / factor;
                }
                rope.magnitude *= self.yarn_magnitude(factor)?;
            }
            other => bail!(Unsupported, "RoPE scaling of type \"{other}\" is not supported"),
        }
        if let Some(divisors) = long_divisors {
            rope.long_frequencies = Some(divide(divisors, &rope.frequencies)?);
            self.plan.borrow_mut().long_above = Some(original);
        }
        if let Some(divisors) = divisors {
            rope.frequencies = divide(divisors, &rope.frequencies)?;
        }
        let temperature = self.nonzero_setting("attention.temperature_scale")?;
        let usable = temperature.is_none() || 2 * pairs == head_size && original > 0;
        ensure!(usable, Unsupported, "attention.temperature_scale needs RoPE on whole heads, and an original context");
        let mut rotation = self.add_rope(rope.clone())?;
        if let Some(scale) = temperature {
            rotation.queries = self.add_rope(Rope { temperature: Some((scale.into(), original as u32)), ..rope })?.keys;
        }
        Ok(rotation)
    }

    /// Makes the model's RoPE into Qwen's M-RoPE. Its pairs go by time, row and column in turn, each until its section is used up.
    pub fn make_mrope(&self, usual: &'static [i32]) -> Result<()> {
        let sections = self.setting("rope.dimension_sections")?.unwrap_or(usual);
        let axis = |pair: usize| match sections.get(pair % 3) {
            Some(&section) if (pair / 3) < section.max(0) as usize => [Axis::Time, Axis::Row, Axis::Column][pair % 3],
            _ => Axis::Time,
        };
        for rope in &mut self.plan.borrow_mut().ropes {
            rope.axes = (0..rope.frequencies.len()).map(axis).collect();
        }
        Ok(())
    }

    /// Refuses a GGUF file without the divisors that all of its family's models have.
    pub fn require_rope_divisors(&self) -> Result<()> {
        let is_whole = self.has("rope_freqs.weight") || self.is_set(FROM_CHECKPOINT)?;
        ensure!(is_whole, InvalidModel, "tensor rope_freqs.weight is missing");
        Ok(())
    }

    /// YaRN's factor on queries and keys. llama.cpp's converter writes two different settings under `yarn_attn_factor`.
    /// `attention_factor` replaces YaRN's own factor. `attn_factor` is ignored, as `transformers` ignores it, and is
    /// recognised by being the inverse of YaRN's own.
    fn yarn_magnitude(&self, factor: f64) -> Result<f64> {
        let own = 1.0 + 0.1 * factor.max(1.0).ln();
        let stated = self.nonzero_setting("rope.scaling.yarn_attn_factor")?.map(f64::from);
        // This is `mscale_all_dim` in `transformers`.
        let multiplier = self.nonzero_setting("rope.scaling.yarn_log_multiplier")?.map_or(0.0, f64::from);
        let divided = own / (1.0 + multiplier * (own - 1.0));
        Ok(stated.filter(|stated| (stated * own - 1.0).abs() > 1e-6).unwrap_or(divided))
    }

    /// Adds the RoPE of windowed layers. They never look far back, so it is not scaled.
    pub(super) fn window_rope(&self, head_size: usize, pairing: Pairing) -> Result<Rotation> {
        self.add_rope(self.plain_rope(head_size, pairing, "_swa")?.0)
    }

    /// A RoPE without scaling, and its base frequency. `suffix` ends the keys of its settings.
    fn plain_rope(&self, head_size: usize, pairing: Pairing, suffix: &str) -> Result<(Rope, f64)> {
        let dimensions = self.setting(&format!("rope.dimension_count{suffix}"))?.unwrap_or(head_size);
        let usable = (1..=head_size).contains(&dimensions) && dimensions.is_multiple_of(2);
        ensure!(usable, Unsupported, "RoPE on {dimensions} of a head's {head_size} dimensions is not supported");
        let base = self.setting::<f32>(&format!("rope.freq_base{suffix}"))?.map_or(1e4, f64::from);
        ensure!(base > 1.0, InvalidModel, "the RoPE base is {base}");
        let rope = Rope {
            head_size,
            pairing: if self.is_set(ROTATES_HALVES)? { Pairing::Halves } else { pairing },
            frequencies: (0..dimensions / 2).map(|pair| base.powf(-2.0 * pair as f64 / dimensions as f64)).collect(),
            axes: Vec::new(),
            long_frequencies: None,
            magnitude: 1.0,
            temperature: None,
        };
        Ok((rope, base))
    }

    /// The divisors of the frequencies: the usual ones, and those that LongRoPE takes for long sequences.
    fn divisors(&self, pairs: usize) -> Result<[Option<Vec<f32>>; 2]> {
        let long = self.constants("rope_factors_long.weight", pairs)?;
        let short = self.constants("rope_factors_short.weight", pairs)?;
        ensure!(
            long.is_some() == short.is_some(),
            InvalidModel,
            "the model has only one of its two sets of RoPE factors"
        );
        if long.is_some() {
            return Ok([short, long]);
        }
        let stated = |key| self.manifest.metadata.get::<&[f32]>(key).map(|stated| stated.map(<[f32]>::to_vec));
        Ok([self.constants("rope_freqs.weight", pairs)?.or(stated(ROPE_DIVISORS)?), stated(ROPE_LONG_DIVISORS)?])
    }

    pub(super) fn add_rope(&self, mut rope: Rope) -> Result<Rotation> {
        let (pairs, mut reordering) = (rope.frequencies.len(), None);
        let whole = pairs.next_multiple_of(Plan::WIDTH_UNIT / 2);
        if whole != pairs {
            let usable = rope.magnitude == 1.0 && rope.long_frequencies.is_none();
            ensure!(usable, Unsupported, "RoPE on {} dimensions is not supported with this scaling", 2 * pairs);
            reordering = (std::mem::replace(&mut rope.pairing, Pairing::Adjacent) == Pairing::Halves)
                .then_some(Reordering::SideBySide(pairs));
            rope.frequencies.resize(whole, 0.0);
        }
        let ropes = &mut self.plan.borrow_mut().ropes;
        ropes.push(rope);
        Ok(Rotation { keys: ropes.len() - 1, queries: ropes.len() - 1, reordering })
    }
}

//! A model's weights as f32, and products with them.

use weft_core::backend::WeightShape;
use weft_core::plan::Weight;

/// `[row][column]`
pub type Rows = Vec<Vec<f32>>;

#[derive(Default)]
pub struct Reference {
    pub(crate) shapes: Vec<WeightShape>,
    pub(crate) weights: Vec<Rows>,
    /// Otherwise keys and values are rounded to F16, as on a GPU.
    keeps_floats: bool,
}

pub fn dot(a: impl IntoIterator<Item = f32>, b: &[f32]) -> f64 {
    a.into_iter().zip(b).map(|(a, &b)| f64::from(a) * f64::from(b)).sum()
}

impl Reference {
    /// One that does not round keys and values, for comparisons with the CPU.
    pub fn exact() -> Self {
        Self { keeps_floats: true, ..Self::default() }
    }

    pub(crate) fn as_stored(&self, number: f32) -> f32 {
        if self.keeps_floats { number } else { half::f16::from_f32(number).to_f32() }
    }

    pub(crate) fn vector(&self, weight: Weight) -> &[f32] {
        &self.weights[weight.0][0]
    }

    pub(crate) fn multiply(&self, weight: Weight, bias: Option<Weight>, input: &[f32]) -> Vec<f32> {
        let rows = self.weights[weight.0].iter().enumerate();
        rows.map(|(i, row)| dot(row.iter().copied(), input) as f32 + bias.map_or(0.0, |x| self.vector(x)[i])).collect()
    }
}

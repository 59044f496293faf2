//! A plain scalar back end in double precision, for the tests to compare with. It is not shipped.

mod dequantize;

pub use dequantize::dequantize;

use super::{Allocations, Backend, InputSquares, Limits, Op, Pass, Plan, Rope, Session, Weight, WeightShape};
use crate::error::Result;
use half::f16;
use std::rc::Rc;

type Rows = Vec<Vec<f32>>;

#[derive(Default)]
pub struct Reference {
    shapes: Vec<WeightShape>,
    weights: Vec<Rows>,
}

impl Backend for Reference {
    type Session = ReferenceSession;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        *self = Self { shapes: weights.to_vec(), weights: vec![Rows::new(); weights.len()] };
        Ok(())
    }

    fn write_rows(&mut self, Weight(weight): Weight, _: usize, bytes: &[u8]) {
        let WeightShape { kind, columns, .. } = self.shapes[weight];
        self.weights[weight].extend(dequantize(kind, bytes).chunks(columns).map(<[f32]>::to_vec));
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, _: Limits, _: &mut Allocations) -> Result<ReferenceSession> {
        let values = vec![Rows::new(); plan.widths.len()];
        Ok(ReferenceSession { model: self, plan, values, cells: Vec::new(), logits: Rows::new(), squares: None })
    }
}

pub struct ReferenceSession {
    model: Rc<Reference>,
    plan: Rc<Plan>,
    values: Vec<Rows>,
    /// By cell and cache: keys, then values.
    cells: Vec<Vec<Vec<f16>>>,
    logits: Rows,
    /// By weight.
    squares: Option<Vec<InputSquares>>,
}

fn dot(a: impl IntoIterator<Item = f32>, b: &[f32]) -> f64 {
    a.into_iter().zip(b).map(|(a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn multiply(matrix: &Rows, input: &[f32]) -> Vec<f32> {
    matrix.iter().map(|row| dot(row.iter().copied(), input) as f32).collect()
}

fn rotate(rope: &Rope, positions: f64, heads: &mut [f32]) {
    for head in heads.chunks_mut(rope.head_size) {
        for (pair, frequency) in rope.frequencies.iter().enumerate() {
            let ((sin, cos), (i, j)) = ((positions * frequency).sin_cos(), rope.dimensions_of(pair));
            let (x, y) = (f64::from(head[i]), f64::from(head[j]));
            (head[i], head[j]) = ((x * cos - y * sin) as f32, (x * sin + y * cos) as f32);
        }
    }
}

fn combine(target: &Rows, other: &Rows, combine: impl Fn(f32, f32) -> f32) -> Rows {
    target.iter().zip(other).map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect()).collect()
}

impl ReferenceSession {
    fn attend(&self, queries: &[f32], cells: &[u32], cache: usize, scale: f32) -> Vec<f32> {
        let super::Cache { heads, head_size, .. } = self.plan.caches[cache];
        let group = queries.len() / head_size / heads;
        let stored = |cell: u32, head: usize| {
            self.cells[cell as usize][cache][head * head_size..][..head_size].iter().map(|x| x.to_f32())
        };
        let mut out = Vec::new();
        for (head, query) in queries.chunks(head_size).enumerate() {
            let scores: Vec<_> =
                cells.iter().map(|&cell| dot(stored(cell, head / group), query) * f64::from(scale)).collect();
            let highest = scores.iter().copied().fold(f64::MIN, f64::max);
            let total: f64 = scores.iter().map(|score| (score - highest).exp()).sum();
            let mut sums = vec![0.0; head_size];
            for (&cell, score) in cells.iter().zip(scores) {
                let weight = (score - highest).exp() / total;
                sums.iter_mut()
                    .zip(stored(cell, heads + head / group))
                    .for_each(|(sum, x)| *sum += weight * f64::from(x));
            }
            out.extend(sums.into_iter().map(|sum| sum as f32));
        }
        out
    }

    fn apply(&mut self, op: &Op, pass: &Pass<'_>) {
        let (weights, values) = (&self.model.weights, &mut self.values);
        match *op {
            Op::Embed { table, out } => {
                values[out.0] =
                    pass.entries.iter().map(|entry| weights[table.0][entry.token as usize].clone()).collect();
            }
            Op::RmsNorm { input, gain, epsilon, out } => {
                let norm = |row: &Vec<f32>| {
                    let rms = (dot(row.iter().copied(), row) / row.len() as f64 + f64::from(epsilon)).sqrt() as f32;
                    row.iter().zip(&weights[gain.0][0]).map(|(x, gain)| x / rms * gain).collect()
                };
                values[out.0] = values[input.0].iter().map(norm).collect();
            }
            Op::MatMul { input, weight, out } => {
                if let Some(squares) = &mut self.squares {
                    values[input.0].iter().for_each(|row| squares[weight.0].add(row));
                }
                values[out.0] = values[input.0].iter().map(|row| multiply(&weights[weight.0], row)).collect();
            }
            Op::Rope { target, rope } => {
                for (row, entry) in values[target.0].iter_mut().zip(pass.entries) {
                    rotate(&self.plan.ropes[rope], entry.position.into(), row);
                }
            }
            Op::Attention { queries, keys, values: new_values, cache, scale, out } => {
                for (row, entry) in pass.entries.iter().enumerate() {
                    let floats = values[keys.0][row].iter().chain(&values[new_values.0][row]);
                    self.cells[pass.own_cell(entry) as usize][cache] = floats.copied().map(f16::from_f32).collect();
                }
                let rows = self.values[queries.0].iter().zip(pass.entries);
                self.values[out.0] =
                    rows.map(|(row, entry)| self.attend(row, pass.visible_cells(entry), cache, scale)).collect();
            }
            Op::SwiGlu { target, up } => {
                values[target.0] = combine(&values[target.0], &values[up.0], |x, up| x / (1.0 + (-x).exp()) * up);
            }
            Op::Add { target, addend } => {
                values[target.0] = combine(&values[target.0], &values[addend.0], |a, b| a + b)
            }
            Op::KeepOutputs { ref targets } => {
                for target in targets {
                    values[target.0] = pass.outputs.iter().map(|&row| values[target.0][row as usize].clone()).collect();
                }
            }
        }
    }
}

impl Session for ReferenceSession {
    fn commit_cells(&mut self, count: usize) -> Result<()> {
        let empty = self.plan.caches.iter().map(|cache| vec![f16::ZERO; 2 * cache.heads * cache.head_size]);
        self.cells.resize(count.max(self.cells.len()), empty.collect());
        Ok(())
    }

    async fn run(&mut self, pass: &Pass<'_>) -> Result<()> {
        self.plan.clone().ops.iter().for_each(|op| self.apply(op, pass));
        Ok(())
    }

    async fn hidden(&mut self, output: usize) -> Result<&[f32]> {
        Ok(&self.values[self.plan.hidden.0][output])
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        let (matrix, hidden) = (&self.model.weights[self.plan.projection.0], &self.values[self.plan.hidden.0]);
        self.logits = outputs.iter().map(|&output| multiply(matrix, &hidden[output as usize])).collect();
        Ok(self.logits.iter().map(Vec::as_slice))
    }

    fn shift_cell(&mut self, source: u32, target: u32, delta: i32) {
        self.cells[target as usize] = self.cells[source as usize].clone();
        for (stored, cache) in self.cells[target as usize].iter_mut().zip(&self.plan.caches) {
            let mut keys: Vec<_> = stored[..stored.len() / 2].iter().map(|x| x.to_f32()).collect();
            rotate(&self.plan.ropes[cache.rope], delta.into(), &mut keys);
            stored.iter_mut().zip(keys).for_each(|(stored, key)| *stored = f16::from_f32(key));
        }
    }

    async fn read_cell(&mut self, cell: u32, out: &mut [f16]) -> Result<()> {
        out.copy_from_slice(&self.cells[cell as usize].concat());
        Ok(())
    }

    fn write_cell(&mut self, cell: u32, data: &[f16]) {
        self.cells[cell as usize].iter_mut().flatten().zip(data).for_each(|(stored, &x)| *stored = x);
    }

    fn tap_inputs(&mut self) {
        self.squares = Some(vec![InputSquares::default(); self.model.weights.len()]);
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        let all = self.squares.iter().flatten().cloned().enumerate();
        Ok(all.filter(|(_, squares)| squares.rows > 0).map(|(weight, squares)| (Weight(weight), squares)).collect())
    }
}

//! A session's state, and each op on it as its definition reads.

use crate::experts;
use crate::weights::{Reference, Rows, dot};
use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::ops::Range;
use std::rc::Rc;
use weft_core::Patch;
use weft_core::backend::{InputSquares, Pass, PassEntry, Transition};
use weft_core::plan::{Activation, DeltaRule, KvLayer, Mask, Norm, Op, Plan, Rope, Scores, SelectiveScan};

pub fn rotate(
    rope: &Rope,
    long_rope: bool,
    (positions, patch): (f64, Option<Patch>),
    magnitude: f64,
    heads: &mut [f32],
) {
    for head in heads.chunks_mut(rope.head_size) {
        for (pair, frequency) in rope.frequencies_for(long_rope).iter().enumerate() {
            let ((sin, cos), (i, j)) =
                (((positions + rope.offset(pair, patch)) * frequency).sin_cos(), rope.dimensions_of(pair));
            let (x, y) = (magnitude * f64::from(head[i]), magnitude * f64::from(head[j]));
            (head[i], head[j]) = ((x * cos - y * sin) as f32, (x * sin + y * cos) as f32);
        }
    }
}

fn activate(function: Activation, x: f32) -> f32 {
    let x = f64::from(x);
    (match function {
        Activation::Identity => x,
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        Activation::Relu => {
            if x < 0.0 {
                0.0
            } else {
                x
            }
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::ClampedSwiglu => {
            let x = x.clamp(f64::MIN, 7.0);
            x / (1.0 + (-1.702 * x).exp())
        }
        Activation::Gelu => x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Activation::ExactGelu => {
            // Φ(x) = 1/2 + φ(x) (x + x³/3 + x⁵/(3·5) + …)
            let at = x.clamp(-7.0, 7.0);
            let terms = (0..100).scan(1.0 / at, |term, n| {
                *term *= at * at / f64::from(2 * n + 1);
                Some(*term)
            });
            if x == 0.0 { 0.0 } else { x * (0.5 + (-at * at / 2.0).exp() / (2.0 * PI).sqrt() * terms.sum::<f64>()) }
        }
    }) as f32
}

fn map(rows: &Rows, each: impl Fn(usize, usize, f32) -> f32) -> Rows {
    rows.iter().enumerate().map(|(row, xs)| xs.iter().enumerate().map(|(i, &x)| each(row, i, x)).collect()).collect()
}

/// The cell that holds one of the keys which an entry sees.
fn cell_of(pass: &Pass<'_>, entry: &PassEntry, mask: Mask, key: usize) -> u32 {
    if let Mask::Cross(_) = mask { key as u32 } else { pass.sequences[entry.sequence][key] }
}

pub struct ReferenceSession {
    pub(crate) model: Rc<Reference>,
    pub(crate) plan: Rc<Plan>,
    /// `[value][entry][width]`
    pub(crate) values: Vec<Rows>,
    /// `[cell][kv_layer][keys, values][head][head_size]`, with the last three flattened.
    pub(crate) cells: Vec<Rows>,
    /// `[state][state_size]`
    pub(crate) states: Rows,
    pub(crate) logits: Rows,
    /// The squares of each weight's inputs, by expert, once they are being collected.
    pub(crate) squares: Option<Vec<BTreeMap<usize, InputSquares>>>,
}

impl ReferenceSession {
    fn normalise(&self, Norm { size, centred, epsilon, gain, bias }: Norm, row: &[f32]) -> Vec<f32> {
        let mut out = Vec::new();
        for run in row.chunks(size) {
            let mean = if centred { run.iter().copied().map(f64::from).sum::<f64>() / size as f64 } else { 0.0 };
            let variance = run.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / size as f64;
            for (i, &x) in run.iter().enumerate() {
                let unit = ((f64::from(x) - mean) / (variance + f64::from(epsilon)).sqrt()) as f32;
                let [gain, bias] = [gain, bias].map(|weight| weight.map(|weight| self.model.vector(weight)[i]));
                out.push(unit * gain.unwrap_or(1.0) + bias.unwrap_or(0.0));
            }
        }
        out
    }

    /// One head of a cell. The values' heads follow those of the keys.
    fn stored(&self, cell: u32, kv_layer: usize, head: usize) -> impl Iterator<Item = f32> {
        let size = self.plan.kv_layers[kv_layer].head_size;
        self.cells[cell as usize][kv_layer][head * size..][..size].iter().copied()
    }

    /// The weights of one entry in an [`Op::Attention`]: `[head][key]`.
    pub(crate) fn attention_weights(&self, op: &Op, pass: &Pass<'_>, row: usize) -> Vec<Vec<f64>> {
        let Op::Attention { queries, kv_layer, scores, mask, .. } = *op else { unreachable!("it attends") };
        let (Scores { scale, cap, relative_bias, sinks }, entry) = (scores, &pass.entries[row]);
        let (KvLayer { heads, head_size, .. }, queries) = (self.plan.kv_layers[kv_layer], &self.values[queries.0][row]);
        let group = queries.len() / head_size / heads;
        let of_head = |(head, query): (usize, &[f32])| {
            let score = |key: usize| {
                if !entry.attended(mask).contains(&key) {
                    return f64::NEG_INFINITY;
                }
                let cell = cell_of(pass, entry, mask, key);
                let scaled = dot(self.stored(cell, kv_layer, head / group), query) * f64::from(scale);
                let bias = |table| self.model.vector(table)[Scores::bucket(entry.index, key) * heads * group + head];
                cap.map(f64::from).map_or(scaled, |cap| cap * (scaled / cap).tanh())
                    + f64::from(relative_bias.map_or(0.0, bias))
            };
            let sink = sinks.map(|sinks| f64::from(self.model.vector(sinks)[head]));
            let scores: Vec<_> = (0..entry.keys_under(mask)).map(score).chain(sink).collect();
            let highest = scores.iter().copied().fold(f64::MIN, f64::max);
            let total: f64 = scores.iter().map(|score| (score - highest).exp()).sum();
            scores[..entry.keys_under(mask)].iter().map(|score| (score - highest).exp() / total).collect()
        };
        queries.chunks(head_size).enumerate().map(of_head).collect()
    }

    /// Each head's weighted sum of the values in `cells`: `[head][head_size]`.
    fn attend(&self, weights: &[Vec<f64>], cells: &[u32], kv_layer: usize) -> Vec<f32> {
        let KvLayer { heads, head_size, .. } = self.plan.kv_layers[kv_layer];
        let (group, mut sums) = (weights.len() / heads, vec![0.0; weights.len() * head_size]);
        for (head, (sums, weights)) in sums.chunks_mut(head_size).zip(weights).enumerate() {
            for (&cell, weight) in cells.iter().zip(weights).filter(|&(_, &weight)| weight != 0.0) {
                let values = self.stored(cell, kv_layer, heads + head / group);
                sums.iter_mut().zip(values).for_each(|(sum, x)| *sum += weight * f64::from(x));
            }
        }
        sums.into_iter().map(|sum| sum as f32).collect()
    }

    /// Copies part of the state that an entry continues to the one that it writes, and returns that part.
    fn state(&mut self, Transition { from, to }: Transition, part: Range<usize>) -> &mut [f32] {
        let old = from.map_or(vec![0.0; part.len()], |from| self.states[from as usize][part.clone()].to_vec());
        let state = &mut self.states[to as usize][part];
        state.copy_from_slice(&old);
        state
    }

    fn delta_rule(&mut self, rule: &DeltaRule, row: usize, transition: Transition) -> Vec<f32> {
        let (model, size, mut out) = (self.model.clone(), rule.head_size, Vec::new());
        let [input, beta, decay] = [rule.input, rule.beta, rule.decay].map(|x| self.values[x.0][row].clone());
        let head = |index: usize| &input[index * size..][..size];
        let unit = |x: &[f32]| {
            let length = (dot(x.iter().copied(), x) + f64::from(rule.epsilon)).sqrt() as f32;
            x.iter().map(|x| x / length).collect::<Vec<_>>()
        };
        let state = self.state(transition, rule.state..rule.state + rule.value_heads * size * size);
        for (h, matrix) in state.chunks_mut(size * size).enumerate() {
            let [query, key] = [0, rule.key_heads].map(|first| unit(head(first + rule.key_head(h))));
            let softplus = f64::from(decay[h] + model.vector(rule.decay_bias)[h]).exp().ln_1p() as f32;
            for (row, value) in matrix.chunks_mut(size).zip(head(2 * rule.key_heads + h)) {
                row.iter_mut().for_each(|x| *x *= (model.vector(rule.rates)[h] * softplus).exp());
                let delta = activate(Activation::Sigmoid, beta[h]) * (value - dot(row.iter().copied(), &key) as f32);
                row.iter_mut().zip(&key).for_each(|(x, key)| *x += delta * key);
                out.push((dot(row.iter().copied(), &query) / (size as f64).sqrt()) as f32);
            }
        }
        out
    }

    fn selective_scan(&mut self, scan: &SelectiveScan, row: usize, transition: Transition) -> Vec<f32> {
        let (model, size, channels) = (self.model.clone(), scan.state_size, scan.heads * scan.head_size);
        let [input, steps] = [scan.input, scan.steps].map(|x| self.values[x.0][row].clone());
        let state = self.state(transition, scan.state..scan.state + channels * size);
        let output = |channel: usize| {
            let (head, x) = (channel / scan.head_size, input[channel]);
            let [step_bias, rate, skip] = [scan.step_bias, scan.rates, scan.skip].map(|of| model.vector(of)[head]);
            let (step, mut sum) = (f64::from(steps[head] + step_bias).exp().ln_1p() as f32, f64::from(skip * x));
            for n in 0..size {
                let number = &mut state[(channel / 8 * size + n) * 8 + channel % 8];
                *number = (rate * step).exp() * *number + step * x * input[channels + n];
                sum += f64::from(*number * input[channels + size + n]);
            }
            sum as f32
        };
        (0..channels).map(output).collect()
    }

    pub(crate) fn apply(&mut self, op: &Op, pass: &Pass<'_>) {
        let (model, entries) = (self.model.clone(), pass.entries.iter().enumerate());
        match *op {
            Op::Embed { table, by, out } => {
                let (table, width) = (&model.weights[table.0], self.plan.widths[out.0]);
                self.values[out.0] = entries.map(|(_, entry)| table[entry.row(by)][..width].to_vec()).collect();
            }
            Op::InsertVectors { target } => {
                for (row, vector) in entries.filter_map(|(row, entry)| Some((row, entry.input.vector()?))) {
                    self.values[target.0][row] = vector[..self.plan.widths[target.0]].to_vec();
                }
            }
            Op::ReadVectors { first, out } => {
                let number = |entry: &PassEntry, column: usize| entry.input.vector()?.get(first + column).copied();
                let row = |entry| (0..self.plan.widths[out.0]).map(|i| number(entry, i).unwrap_or(0.0)).collect();
                self.values[out.0] = pass.entries.iter().map(row).collect();
            }
            Op::Clamp { input, range: [least, most], out } => {
                self.values[out.0] = map(&self.values[input.0], |_, _, x| x.max(least).min(most));
            }
            Op::Norm { input, norm, out } => {
                self.values[out.0] = self.values[input.0].iter().map(|row| self.normalise(norm, row)).collect();
            }
            Op::MatMul { input, weight, bias, out } => {
                if let Some(squares) = &mut self.squares {
                    self.values[input.0].iter().for_each(|row| squares[weight.0].entry(0).or_default().add(row));
                }
                let rows = self.values[input.0].iter().zip(pass.entries).map(|(row, entry)| {
                    let mut sums = model.multiply(weight, bias, row);
                    entry.interventions.iter().for_each(|interventions| interventions.adapt(weight, row, &mut sums));
                    sums
                });
                self.values[out.0] = rows.collect();
            }
            Op::Route(ref route) => {
                let rows = self.values[route.logits.0].iter();
                self.values[route.out.0] = rows.map(|logits| experts::route(&model, route, logits)).collect();
            }
            Op::ExpertMatMul(ref product) => {
                let rows = self.values[product.input.0].iter().zip(&self.values[product.route.0]);
                let mut squares = self.squares.as_mut().map(|all| &mut all[product.weight.0]);
                self.values[product.out.0] = rows
                    .map(|(input, route)| experts::multiply(&model, product, input, route, squares.as_deref_mut()))
                    .collect();
            }
            Op::Mix { input, route, out } => {
                let (rows, width) = (self.values[input.0].iter().zip(&self.values[route.0]), self.plan.widths[out.0]);
                self.values[out.0] = rows.map(|(slots, route)| experts::mix(slots, route, width)).collect();
            }
            Op::Shuffle { input, ref pattern, stride, out } => {
                let columns =
                    (0..self.plan.widths[out.0]).map(|i| i / pattern.len() * stride + pattern[i % pattern.len()]);
                self.values[out.0] = self.values[input.0]
                    .iter()
                    .map(|row| columns.clone().map(|column| row[column]).collect())
                    .collect();
            }
            Op::SelectiveScan(ref scan) => {
                self.values[scan.out.0] =
                    entries.map(|(row, entry)| self.selective_scan(scan, row, entry.state)).collect();
            }
            Op::Slice { input, first, run, stride, out } => {
                let columns = (0..self.plan.widths[out.0]).map(|i| first + i / run * stride + i % run);
                let slice = |row: &Vec<f32>| columns.clone().map(|column| row[column]).collect();
                self.values[out.0] = self.values[input.0].iter().map(slice).collect();
            }
            Op::Concat { parts: [first, second], out } => {
                let rows = self.values[first.0].iter().zip(&self.values[second.0]);
                self.values[out.0] = rows.map(|(first, second)| [&first[..], second].concat()).collect();
            }
            Op::Rope { target, rope } => {
                let rope = &self.plan.ropes[rope];
                for (row, entry) in entries {
                    rotate(
                        rope,
                        entry.long_rope,
                        (entry.rotary_position.into(), entry.input.patch()),
                        rope.magnitude_at(entry.rotary_position),
                        &mut self.values[target.0][row],
                    );
                }
            }
            Op::Store { keys, values, kv_layer } => {
                for (row, entry) in entries {
                    let floats = self.values[keys.0][row].iter().chain(&self.values[values.0][row]);
                    self.cells[pass.own_cell(entry) as usize][kv_layer] =
                        floats.map(|&x| self.model.as_stored(x)).collect();
                }
            }
            Op::Attention { kv_layer, mask, out, .. } => {
                let rows = entries.map(|(row, entry)| {
                    let cells = Vec::from_iter((0..entry.keys_under(mask)).map(|key| cell_of(pass, entry, mask, key)));
                    self.attend(&self.attention_weights(op, pass, row), &cells, kv_layer)
                });
                self.values[out.0] = rows.collect();
            }
            Op::Convolve { input, kernel, bias, taps, state, out } => {
                let rows = entries.map(|(row, entry)| {
                    let (newest, width) = (self.values[input.0][row].clone(), self.plan.widths[input.0]);
                    let older = self.state(entry.state, state..state + (taps - 1) * width);
                    let inputs = [&*older, &newest].concat();
                    older.copy_from_slice(&inputs[width..]);
                    let product = |i: usize| model.vector(kernel)[i] * inputs[i];
                    let sum = |column| (column..inputs.len()).step_by(width).map(product).sum::<f32>();
                    (0..width).map(|column| sum(column) + bias.map_or(0.0, |bias| model.vector(bias)[column])).collect()
                });
                self.values[out.0] = rows.collect();
            }
            Op::DeltaRule(ref rule) => {
                self.values[rule.out.0] = entries.map(|(row, entry)| self.delta_rule(rule, row, entry.state)).collect();
            }
            Op::Activate { target, function, factor } => {
                let factor = |row: usize, i: usize| factor.map_or(1.0, |factor| self.values[factor.0][row][i]);
                let factor = |row, i| match function {
                    Activation::ClampedSwiglu => factor(row, i).clamp(-7.0, 7.0) + 1.0,
                    _ => factor(row, i),
                };
                self.values[target.0] = map(&self.values[target.0], |row, i, x| activate(function, x) * factor(row, i));
            }
            Op::Add { target, addend } => {
                self.values[target.0] = map(&self.values[target.0], |row, i, x| x + self.values[addend.0][row][i]);
            }
            Op::Scale { target, factor } => self.values[target.0] = map(&self.values[target.0], |_, _, x| x * factor),
            Op::EndLayer { target, layer } => {
                let steering = |row: usize| pass.entries[row].interventions.as_ref()?.steering_after(layer);
                self.values[target.0] =
                    map(&self.values[target.0], |row, i, x| x + steering(row).map_or(0.0, |v| v[i]));
            }
            Op::KeepOutputs { ref targets } => {
                for target in targets {
                    let kept = pass.outputs.iter().map(|&row| self.values[target.0][row as usize].clone());
                    self.values[target.0] = kept.collect();
                }
            }
        }
    }
}

//! The two traits of a back end, over plain nested vectors.

use crate::dequantize::dequantize;
use crate::ops::{ReferenceSession, rotate};
use crate::weights::{Reference, Rows};
use std::rc::Rc;
use weft_core::backend::{
    Allocations, Backend, Cache, InputSquares, KvFormat, Limits, Pass, Probes, Session, WeightShape,
};
use weft_core::error::Result;
use weft_core::plan::{Op, Plan, Projection, Value, Weight};

impl Backend for Reference {
    type Session = ReferenceSession;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        self.shapes = weights.to_vec();
        self.weights = weights.iter().map(|shape| vec![Vec::new(); shape.rows]).collect();
        Ok(())
    }

    fn write_rows(&mut self, Weight(weight): Weight, first_row: usize, bytes: &[u8]) {
        let WeightShape { kind, columns, .. } = self.shapes[weight];
        for (row, numbers) in self.weights[weight][first_row..].iter_mut().zip(dequantize(kind, bytes).chunks(columns))
        {
            *row = numbers.into();
        }
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, _: &mut Allocations) -> Result<ReferenceSession> {
        assert_eq!(limits.kv_format, KvFormat::default(), "the reference has one cache of F16");
        let values = vec![Rows::new(); plan.widths.len()];
        Ok(ReferenceSession {
            model: self,
            plan,
            values,
            cells: Vec::new(),
            states: Rows::new(),
            logits: Rows::new(),
            squares: None,
        })
    }
}

impl Session for ReferenceSession {
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()> {
        let empty = self.plan.kv_layers.iter().map(|layer| vec![0.0; 2 * layer.heads * layer.head_size]);
        self.cells.resize(cells.max(self.plan.cross_cells).max(self.cells.len()), empty.collect());
        self.states.resize(states.max(self.states.len()), vec![0.0; self.plan.state_size]);
        Ok(())
    }

    async fn reserve_swa(&mut self, _: usize) -> Result<()> {
        unreachable!("it has one cache")
    }

    /// Both kinds of layer lie in the same cells here, so this copies.
    async fn swap_cross_cache(&mut self, other: &mut Self) -> Result<()> {
        self.reserve(0, 0).await?;
        other.reserve(0, 0).await?;
        let layers = self.plan.kv_layers.iter().filter(|layer| layer.is_cross).count();
        for (own, other) in self.cells.iter_mut().zip(&mut other.cells) {
            own[..layers].swap_with_slice(&mut other[..layers]);
        }
        Ok(())
    }

    async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()> {
        let outputs: Vec<_> = pass.outputs.iter().map(|&entry| pass.entries[entry as usize].clone()).collect();
        let (mut pass, mut kept) = (*pass, None);
        for op in &self.plan.clone().ops {
            self.apply(op, &pass);
            if matches!(op, Op::KeepOutputs { .. }) {
                (pass.entries, kept) = (&outputs, Some(pass.outputs));
            }
            for &probe in op.point().map_or(&[][..], |point| probes.at(point)) {
                let numbers = match *op {
                    Op::EndLayer { target, .. } => self.values[target.0][probe.row(kept)].clone(),
                    _ => {
                        self.attention_weights(op, &pass, probe.row(kept)).concat().iter().map(|&x| x as f32).collect()
                    }
                };
                probes.put(probe, &numbers)?;
            }
        }
        Ok(())
    }

    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]> {
        Ok(&self.values[value.0][output])
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        let Projection { input, weight, bias, scale, cap, .. } = self.plan.projection.expect("a projection");
        let finish = |logit: f32| cap.map_or(scale * logit, |cap| cap * (scale * logit / cap).tanh());
        let row = |&output: &u32| self.model.multiply(weight, bias, &self.values[input.0][output as usize]);
        self.logits = outputs.iter().map(|output| row(output).into_iter().map(finish).collect()).collect();
        Ok(self.logits.iter().map(Vec::as_slice))
    }

    fn shift_cell(&mut self, _: Cache, source: u32, target: u32, delta: i32, long_rope: bool) {
        self.cells[target as usize] = self.cells[source as usize].clone();
        for (stored, kv_layer) in self.cells[target as usize].iter_mut().zip(&self.plan.kv_layers) {
            let mut keys = stored[..stored.len() / 2].to_vec();
            kv_layer
                .rope
                .into_iter()
                .for_each(|rope| rotate(&self.plan.ropes[rope], long_rope, (delta.into(), None), 1.0, &mut keys));
            stored.iter_mut().zip(keys).for_each(|(stored, key)| *stored = self.model.as_stored(key));
        }
    }

    async fn read_cell(&mut self, _: Cache, cell: u32, out: &mut [f32]) -> Result<()> {
        out.copy_from_slice(&self.cells[cell as usize].concat());
        Ok(())
    }

    fn write_cell(&mut self, _: Cache, cell: u32, data: &[f32]) {
        self.cells[cell as usize]
            .iter_mut()
            .flatten()
            .zip(data)
            .for_each(|(stored, &x)| *stored = self.model.as_stored(x));
    }

    async fn read_state(&mut self, state: u32) -> Result<&[f32]> {
        Ok(&self.states[state as usize])
    }

    fn write_state(&mut self, state: u32, first: usize, data: &[f32]) {
        self.states[state as usize][first..][..data.len()].copy_from_slice(data);
    }

    fn collect_input_squares(&mut self) {
        self.squares = Some(vec![Default::default(); self.model.weights.len()]);
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        let all = self.squares.iter().flatten().cloned().enumerate();
        Ok(all.flat_map(|(weight, each)| each.into_values().map(move |squares| (Weight(weight), squares))).collect())
    }
}

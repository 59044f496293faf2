//! Plans that are written operation by operation, with seeded weights.

use fastrand::Rng;
use std::rc::Rc;
use weft_core::TensorType;
use weft_core::TensorType::*;
use weft_core::backend::{WeightUse, *};
use weft_core::error::Result;
use weft_core::plan::*;
use weft_webgpu::seeded;

pub struct TestModel {
    pub plan: Plan,
    /// What attention does to its scores, besides scaling them.
    pub scores: Scores,
    shapes: Vec<WeightShape>,
    weights: Vec<Vec<u8>>,
    rng: Rng,
}

impl TestModel {
    /// Scripts draw their tokens below this.
    pub const TOKENS: usize = 37;

    pub fn new() -> Self {
        Self {
            plan: Plan::default(),
            scores: Scores::scaled(1.0),
            shapes: Vec::new(),
            weights: Vec::new(),
            rng: Rng::with_seed(7),
        }
    }

    pub fn open<B: Backend>(&self, mut backend: B, limits: Limits) -> Result<B::Session> {
        backend.allocate(&self.shapes)?;
        for (index, (shape, bytes)) in self.shapes.iter().zip(&self.weights).enumerate() {
            for (run, rows) in bytes.chunks(ROW_RUN * shape.kind.row_bytes(shape.columns)).enumerate() {
                backend.write_rows(Weight(index), run * ROW_RUN, rows);
            }
        }
        Rc::new(backend).open(Rc::new(self.plan.clone()), limits, &mut Allocations::default())
    }

    fn weight(&mut self, shape: WeightShape, bytes: Vec<u8>) -> Weight {
        self.shapes.push(shape);
        self.weights.push(bytes);
        Weight(self.shapes.len() - 1)
    }

    pub fn vector(&mut self, len: usize, range: std::ops::Range<f32>) -> Weight {
        let mut floats: Vec<_> = (0..len).map(|_| range.start + (range.end - range.start) * self.rng.f32()).collect();
        floats.resize(len.next_multiple_of(4), 0.0);
        let shape = WeightShape { kind: F32, rows: 1, columns: floats.len(), usage: WeightUse::Vector };
        self.weight(shape, bytemuck::cast_slice(&floats).into())
    }

    pub fn matrix(&mut self, kind: TensorType, rows: usize, columns: usize, size: f32) -> Weight {
        let bytes = seeded::weights(kind, rows * columns, size, &mut self.rng);
        self.weight(WeightShape { kind, rows, columns, usage: WeightUse::Matrix }, bytes)
    }

    /// Adds an op that makes a new value. The value that was last made or changed is the plan's result.
    pub fn make(&mut self, width: usize, op: impl FnOnce(Value) -> Op) -> Value {
        self.plan.widths.push(width.next_multiple_of(4));
        let value = Value(self.plan.widths.len() - 1);
        self.change(value, op(value))
    }

    pub fn change(&mut self, target: Value, op: Op) -> Value {
        self.plan.ops.push(op);
        self.plan.hidden = target;
        target
    }

    pub fn width(&self, value: Value) -> usize {
        self.plan.widths[value.0]
    }

    pub fn embed(&mut self, kind: TensorType, by: Lookup, rows: usize, width: usize, size: f32) -> Value {
        let table = self.matrix(kind, rows, width, size);
        self.make(width, |out| Op::Embed { table, by, out })
    }

    pub fn input(&mut self, width: usize, size: f32) -> Value {
        self.embed(F32, Lookup::Token, Self::TOKENS, width, size)
    }

    /// Activations that rounding to bytes leaves as they are: multiples of a step, which reach 127 steps in each block.
    pub fn exact_input(&mut self, width: usize) -> Value {
        let steps = |index: usize| if index % width % 32 == 5 { -127 } else { self.rng.i8(-127..) };
        let floats = (0..Self::TOKENS * width).map(steps).enumerate();
        let bytes =
            floats.flat_map(|(index, steps)| (f32::from(steps) / [64.0, 256.0, 32.0][index / 32 % 3]).to_le_bytes());
        let bytes = bytes.collect();
        let table =
            self.weight(WeightShape { kind: F32, rows: Self::TOKENS, columns: width, usage: WeightUse::Matrix }, bytes);
        self.make(width, |out| Op::Embed { table, by: Lookup::Token, out })
    }

    pub fn linear(&mut self, input: Value, kind: TensorType, rows: usize, has_bias: bool) -> Value {
        let columns = self.width(input);
        let weight = self.matrix(kind, rows, columns, (columns as f32).sqrt().recip());
        let bias = has_bias.then(|| self.vector(rows, -1.0..1.0));
        self.make(rows, |out| Op::MatMul { input, weight, bias, out })
    }

    pub fn norm(&mut self, input: Value, size: usize, centred: bool, has_gain: bool) -> Value {
        let (gain, bias) =
            (has_gain.then(|| self.vector(size, 0.5..1.5)), centred.then(|| self.vector(size, -1.0..1.0)));
        let norm = Norm { size, centred, epsilon: 1e-2, gain, bias };
        self.make(self.width(input), |out| Op::Norm { input, norm, out })
    }

    pub fn activate(&mut self, target: Value, function: Activation, factor: Option<Value>) -> Value {
        self.change(target, Op::Activate { target, function, factor })
    }

    pub fn add(&mut self, target: Value, addend: Value) -> Value {
        self.change(target, Op::Add { target, addend })
    }

    pub fn slice(&mut self, input: Value, first: usize, width: usize) -> Value {
        let stride = self.width(input);
        self.make(width, |out| Op::Slice { input, first, run: width, stride, out })
    }

    pub fn convolve(&mut self, input: Value, taps: usize) -> Value {
        let width = self.width(input);
        let (kernel, state) = (self.vector(taps * width, -1.0..1.0), self.reserve_state((taps - 1) * width));
        let bias = (taps > 2).then(|| self.vector(width, -1.0..1.0));
        self.make(width, |out| Op::Convolve { input, kernel, bias, taps, state, out })
    }

    pub fn rope(&mut self, head_size: usize, rotated: usize, pairing: Pairing) -> usize {
        let frequencies = (0..rotated / 2).map(|pair| 1e4f64.powf(-2.0 * pair as f64 / rotated as f64)).collect();
        let long_frequencies = Some((0..rotated / 2).map(|pair| 0.7f64.powi(pair as i32)).collect());
        self.plan.ropes.push(Rope {
            head_size,
            pairing,
            frequencies,
            axes: (0..rotated / 2).map(|pair| [Axis::Time, Axis::Row, Axis::Column][pair % 3]).collect(),
            long_frequencies,
            magnitude: 1.1,
            temperature: None,
        });
        self.plan.ropes.len() - 1
    }

    /// Stores all keys and values. With `kept`, which are the other values that later ops need, it attends only for the
    /// outputs.
    pub fn attend(
        &mut self,
        [queries, keys, values]: [Value; 3],
        head_size: usize,
        rope: Option<usize>,
        kept: Option<&[Value]>,
    ) -> Value {
        self.plan.kv_layers.push(KvLayer {
            heads: self.width(keys) / head_size,
            head_size,
            rope,
            is_windowed: false,
            is_cross: false,
        });
        let (kv_layer, mask) =
            (self.plan.kv_layers.len() - 1, self.plan.window.map_or(Mask::Sequence, |_| Mask::Window));
        let scores = Scores { scale: 2.0 / (head_size as f32).sqrt(), ..self.scores };
        self.plan.ops.extend(rope.into_iter().flat_map(|rope| [queries, keys].map(|target| Op::Rope { target, rope })));
        self.plan.ops.push(Op::Store { keys, values, kv_layer });
        self.plan.ops.extend(kept.map(|kept| Op::KeepOutputs { targets: [kept, &[queries]].concat() }));
        self.make(self.width(queries), |out| Op::Attention {
            queries,
            kv_layer,
            scores,
            mask,
            layer: kv_layer as u32,
            out,
        })
    }

    pub fn project(&mut self, kind: TensorType, size: usize, has_bias: bool, scale: f32, cap: Option<f32>) {
        let (input, columns) = (self.plan.hidden, self.width(self.plan.hidden));
        let weight = self.matrix(kind, size, columns, (columns as f32).sqrt().recip());
        let bias = has_bias.then(|| self.vector(size, -1.0..1.0));
        self.plan.projection = Some(Projection { input, weight, bias, scale, cap, size, classifies: false });
    }

    pub fn reserve_state(&mut self, len: usize) -> usize {
        self.plan.state_size += len;
        self.plan.state_size - len
    }

    /// Adds the `KeepOutputs` that every plan needs, unless the case has its own.
    pub fn finish(mut self) -> Self {
        if !self.plan.ops.iter().any(|op| matches!(op, Op::KeepOutputs { .. })) {
            self.plan.ops.push(Op::KeepOutputs { targets: vec![self.plan.hidden] });
        }
        self
    }
}

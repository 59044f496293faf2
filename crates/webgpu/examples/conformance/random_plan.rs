//! Plans of ops in a random order, which the fuser must cope with though no family writes them.

use crate::model::TestModel;
use fastrand::Rng;
use weft_core::TensorType::F16;
use weft_core::plan::Activation::{Identity, Tanh};
use weft_core::plan::{Op, Pairing};

const WIDTH: usize = 48;
const HEAD_SIZE: usize = 16;

pub fn write_random_plan(m: &mut TestModel, seed: u64) {
    let (mut rng, mut values) = (Rng::with_seed(seed), vec![m.input(WIDTH, 1.0), m.input(WIDTH, 1.0)]);
    let rope = m.rope(HEAD_SIZE, 8 << (seed % 2), [Pairing::Adjacent, Pairing::Halves][seed as usize / 2 % 2]);
    let (count, cut) = (16, rng.usize(4..16));
    for step in 0..count {
        if step == cut {
            m.plan.ops.push(Op::KeepOutputs { targets: values.clone() });
        }
        // Mostly the latest values, so that chains form.
        let mut pick = || values[values.len() - 1 - rng.usize(..values.len()).min(rng.usize(..3))];
        let (target, other, third) = (pick(), pick(), pick());
        let made = match rng.usize(..if step < cut { 12 } else { 10 }) {
            0 | 1 => m.linear(target, F16, WIDTH, rng.bool()),
            2 => m.norm(target, WIDTH, rng.bool(), rng.bool()),
            3 => m.norm(target, HEAD_SIZE, rng.bool(), rng.bool()),
            4 | 5 if other != target => m.add(target, other),
            6 if other != target => m.activate(target, [Tanh, Identity][rng.usize(..2)], Some(other)),
            7 => m.change(target, Op::Rope { target, rope }),
            8 => {
                let both = m.make(2 * WIDTH, |out| Op::Concat { parts: [target, other], out });
                m.slice(both, 24, WIDTH)
            }
            10 => m.convolve(target, 3),
            11 => m.attend([target, other, third], HEAD_SIZE, None, None),
            _ => m.change(target, Op::Scale { target, factor: -0.8 }),
        };
        if !values.contains(&made) {
            values.push(made);
        }
    }
    // Some values are read again much later.
    let result = m.plan.hidden;
    for value in values.into_iter().filter(|&value| value != result && rng.usize(..3) == 0) {
        m.add(result, value);
    }
}

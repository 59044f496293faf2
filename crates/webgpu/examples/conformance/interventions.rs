//! Seeded steering and adapters for any plan.

use fastrand::Rng;
use std::cell::RefCell;
use std::sync::Arc;
use weft_core::error::Result;
use weft_core::plan::{Op, Plan};
use weft_core::{Adapter, BlockMatrix, Interventions, LowRank};

/// None, one adapter on every other matrix, and steering with two adapters. Their ranks and their integers differ.
pub fn seeded_interventions(plan: &Plan) -> Result<[Option<Arc<Interventions>>; 3]> {
    let rng = RefCell::new(Rng::with_seed(9));
    let number = |size: usize| (2.0 * rng.borrow_mut().f32() - 1.0) / (size as f32).sqrt();
    let adapter = |rank: usize, step: usize, is_narrow| -> Result<Arc<Adapter>> {
        let matrix = |shape: [usize; 2]| BlockMatrix::new(shape, is_narrow, &|_, _| number(shape[1]));
        let mut updates = Vec::new();
        for op in plan.ops.iter().filter(|op| matches!(op, Op::MatMul { .. })).step_by(step) {
            let Op::MatMul { input, weight, out, .. } = *op else { continue };
            updates.push(LowRank {
                weight,
                a: matrix([rank, plan.widths[input.0]])?,
                b: matrix([plan.widths[out.0], rank])?,
            });
        }
        Ok(Adapter { hash: rank as u64, updates, ..Adapter::default() }.into())
    };
    let steering = plan.ops.iter().filter_map(|op| match *op {
        Op::EndLayer { target, layer } => Some((layer, (0..plan.widths[target.0]).map(|_| number(1)).collect())),
        _ => None,
    });
    let (few, all) = (adapter(5, 2, true)?, adapter(37, 1, false)?);
    Ok([
        None,
        Interventions::new([].into(), vec![(few.clone(), 1.0)]),
        Interventions::new(steering.collect(), vec![(all, 0.5), (few, -1.0)]),
    ])
}

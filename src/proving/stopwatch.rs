//! Times passes of a plan. What the weights and the cells hold makes no difference to that.

use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, Pass, PassEntry, Session, Transition};
use weft_core::error::Result;
use weft_core::plan::{Plan, Value};
use weft_core::sampling::{Reductions, SamplerOp};

/// Gives the time in milliseconds.
pub type Clock<'a> = &'a dyn Fn() -> f64;

pub struct Stopwatch<B: Backend> {
    session: B::Session,
    entries: Vec<PassEntry>,
    sequences: [Vec<u32>; 1],
    hidden: Value,
    /// A greedy draw, if the plan has a projection.
    draw: Reductions,
}

impl<B: Backend> Stopwatch<B> {
    /// For passes of `rows` entries after `depth` earlier ones. Only the last entry is an output.
    pub async fn new(backend: &Rc<B>, plan: &Plan, rows: usize, depth: usize) -> Result<Self> {
        let (cells, states, mut draw) = (depth + rows, usize::from(!plan.can_rewind()), Reductions::default());
        let limits = Limits { cells, states, pass_entries: rows, projected_rows: 1, ..Limits::without_memory(1) };
        let mut session = backend.clone().open(plan.clone().into(), limits, &mut Allocations::default())?;
        session.reserve(cells, states).await?;
        if plan.projection.is_some() {
            draw.open(0, false, []);
            draw.push(SamplerOp::TopK, [1]);
            draw.close(1);
        }
        let state = Transition { from: Some(0), to: 0 };
        let entry = |index| PassEntry { index, visible: index + 1, state, ..PassEntry::default() };
        let (entries, sequences) = ((depth..cells).map(entry).collect(), [(0..cells as u32).collect()]);
        Ok(Self { session, entries, sequences, hidden: plan.hidden, draw })
    }

    /// The milliseconds for so many passes, and for waiting until the last has its result.
    pub async fn time(&mut self, passes: usize, clock: Clock<'_>) -> Result<f64> {
        let (start, outputs) = (clock(), [self.entries.len() as u32 - 1]);
        for _ in 0..passes {
            self.session.run(&Pass::new(&self.entries, &outputs, &self.sequences)).await?;
        }
        if self.draw.all.is_empty() {
            self.session.read_value(self.hidden, 0).await?;
        } else {
            self.session.reduce(&self.draw, 0).await?;
            self.session.read_reduced(&self.draw).await?;
        }
        Ok(clock() - start)
    }
}

//! One of two back ends, chosen at run time. The engine is generic over its back end, and is thus compiled only once.

use super::{Allocations, Backend, Cache, InputSquares, Limits, Pass, Probes, Session, WeightShape};
use crate::error::Result;
use crate::plan::{Plan, Value, Weight};
use crate::sampling::{Reductions, Shortlist};
use either::{Either, for_both};
use std::rc::Rc;

pub type EitherBackend<L, R> = Either<Rc<L>, Rc<R>>;

fn unshared<B>(backend: &mut Rc<B>) -> &mut B {
    Rc::get_mut(backend).expect("sessions are opened after loading")
}

impl<L: Backend, R: Backend> Backend for EitherBackend<L, R> {
    type Session = Either<L::Session, R::Session>;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        for_both!(self, backend => unshared(backend).allocate(weights))
    }

    fn write_rows(&mut self, weight: Weight, first_row: usize, bytes: &[u8]) {
        for_both!(self, backend => unshared(backend).write_rows(weight, first_row, bytes))
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<Self::Session> {
        match &*self {
            Either::Left(backend) => backend.clone().open(plan, limits, outputs).map(Either::Left),
            Either::Right(backend) => backend.clone().open(plan, limits, outputs).map(Either::Right),
        }
    }

    fn micro_batch_size(&self, plan: &Plan, cells: usize) -> usize {
        for_both!(self, backend => backend.micro_batch_size(plan, cells))
    }
}

impl<L: Session, R: Session> Session for Either<L, R> {
    async fn reserve(&mut self, cells: usize, states: usize) -> Result<()> {
        for_both!(self, session => session.reserve(cells, states).await)
    }

    async fn reserve_swa(&mut self, cells: usize) -> Result<()> {
        for_both!(self, session => session.reserve_swa(cells).await)
    }

    async fn swap_cross_cache(&mut self, other: &mut Self) -> Result<()> {
        match (self, other) {
            (Either::Left(own), Either::Left(other)) => own.swap_cross_cache(other).await,
            (Either::Right(own), Either::Right(other)) => own.swap_cross_cache(other).await,
            _ => unreachable!("a model has one back end"),
        }
    }

    async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()> {
        for_both!(self, session => session.run_probed(pass, probes).await)
    }

    async fn read_value(&mut self, value: Value, output: usize) -> Result<&[f32]> {
        for_both!(self, session => session.read_value(value, output).await)
    }

    async fn project(&mut self, outputs: &[u32]) -> Result<impl Iterator<Item = &[f32]>> {
        match self {
            Either::Left(session) => session.project(outputs).await.map(Either::Left),
            Either::Right(session) => session.project(outputs).await.map(Either::Right),
        }
    }

    async fn project_shortlist(&mut self, output: u32, shortlist: &Shortlist<'_>) -> Result<&[f32]> {
        for_both!(self, session => session.project_shortlist(output, shortlist).await)
    }

    fn takes_shortlists(&self) -> bool {
        for_both!(self, session => session.takes_shortlists())
    }

    fn reduces_on_device(&self) -> bool {
        for_both!(self, session => session.reduces_on_device())
    }

    async fn reduce(&mut self, reductions: &Reductions, first: usize) -> Result<()> {
        for_both!(self, session => session.reduce(reductions, first).await)
    }

    async fn read_reduced(&mut self, reductions: &Reductions) -> Result<&[u32]> {
        for_both!(self, session => session.read_reduced(reductions).await)
    }

    fn shift_cell(&mut self, cache: Cache, source: u32, target: u32, delta: i32, long_rope: bool) {
        for_both!(self, session => session.shift_cell(cache, source, target, delta, long_rope))
    }

    async fn read_cell(&mut self, cache: Cache, cell: u32, out: &mut [f32]) -> Result<()> {
        for_both!(self, session => session.read_cell(cache, cell, out).await)
    }

    fn write_cell(&mut self, cache: Cache, cell: u32, data: &[f32]) {
        for_both!(self, session => session.write_cell(cache, cell, data))
    }

    async fn read_state(&mut self, state: u32) -> Result<&[f32]> {
        for_both!(self, session => session.read_state(state).await)
    }

    fn write_state(&mut self, state: u32, first: usize, data: &[f32]) {
        for_both!(self, session => session.write_state(state, first, data))
    }

    fn collect_input_squares(&mut self) {
        for_both!(self, session => session.collect_input_squares())
    }

    async fn input_squares(&mut self) -> Result<Vec<(Weight, InputSquares)>> {
        for_both!(self, session => session.input_squares().await)
    }
}

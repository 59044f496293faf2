//! What is done to a session, as data, so that each back end can do the same.

use crate::interventions::seeded_interventions;
use crate::model::TestModel;
use fastrand::Rng;
use weft_core::backend::{Cache, Limits, Pass, PassEntry, PassProgress, Probe, Probes, Session, Transition};
use weft_core::error::Result;
use weft_core::plan::{Op, Plan};
use weft_core::{Input, Patch, Vector};

const SEQUENCES: usize = 12;
const PROJECTED_ROWS: usize = 11;

enum Action {
    Run { entries: Vec<PassEntry>, outputs: Vec<u32>, sequences: Vec<Vec<u32>> },
    Shift { moves: Vec<[u32; 2]>, delta: i32 },
    Fill(u32),
    Read(u32),
    FillState(u32),
    ReadState(u32),
    CollectSquares,
    ReadSquares,
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub tokens: u32,
    pub first_position: u32,
    pub window: usize,
    pub bidirectional: bool,
    /// If given, about half of the inputs are vectors of this size, which are patches.
    pub vector_size: Option<usize>,
    /// If given, passes are run in parts of so many multiply-adds.
    pub part_work: Option<u64>,
    /// Whether entries have steering and adapters by turns, and every other output reads each point of the plan.
    pub intervenes: bool,
}

pub const USUAL: Setting = Setting {
    tokens: TestModel::TOKENS as u32,
    first_position: 0,
    window: usize::MAX,
    bidirectional: false,
    vector_size: None,
    part_work: None,
    intervenes: false,
};

pub struct Script {
    /// Each action, with the numbers of cells and of states that it needs.
    actions: Vec<(Action, usize, usize)>,
    sequences: Vec<Vec<u32>>,
    states: [Option<u32>; SEQUENCES],
    used_cells: u32,
    used_states: u32,
    setting: Setting,
    rng: Rng,
}

impl Script {
    pub fn new() -> Self {
        Self::with(USUAL)
    }

    pub fn with(setting: Setting) -> Self {
        Self {
            actions: Vec::new(),
            sequences: vec![Vec::new(); SEQUENCES],
            states: [None; SEQUENCES],
            used_cells: 0,
            used_states: 0,
            setting,
            rng: Rng::with_seed(3),
        }
    }

    /// One pass of each length, on one sequence.
    pub fn passes(mut self, lengths: &[usize]) -> Self {
        for &length in lengths {
            self = self.run(&vec![0; length], |_| true);
        }
        self
    }

    /// A pass with an entry for each of `sequences`. Each of them begins a new recurrent state in it.
    pub fn run(mut self, sequences: &[usize], is_output: impl Fn(usize) -> bool) -> Self {
        let (first_state, Setting { tokens, first_position, window, bidirectional, vector_size, .. }) =
            (self.used_states, self.setting);
        let entries = sequences.iter().map(|&sequence| {
            let (cell, index, from) = (self.new_cell(), self.sequences[sequence].len(), self.states[sequence]);
            let to = from.filter(|&state| state >= first_state).unwrap_or_else(|| self.new_state());
            self.sequences[sequence].push(cell);
            self.states[sequence] = Some(to);
            let input = match vector_size {
                Some(size) if self.rng.bool() => {
                    let patch = Patch { row: self.rng.u16(..128), column: self.rng.u16(..128) };
                    Vector::new((0..size).map(|_| self.rng.f32() - 0.5).collect())
                        .unwrap()
                        .with_patch(Some(patch))
                        .into()
                }
                _ => Input::Token(if index == 0 { tokens - 1 } else { self.rng.u32(..tokens) }),
            };
            PassEntry {
                long_rope: sequence % 2 == 1,
                input,
                unread_token: None,
                position: first_position + index as u32,
                // The rotary position differs from the position, so that a back end that takes one for the other fails.
                rotary_position: (first_position + index as u32) as i32 - index as i32 / 3,
                token_type: self.rng.u32(..2),
                sequence,
                index,
                visible: index + 1,
                window: (index + 1).saturating_sub(window)..index + 1,
                state: Transition { from, to },
                interventions: None,
            }
        });
        let mut entries: Vec<_> = entries.collect();
        if bidirectional {
            for entry in &mut entries {
                entry.visible = self.sequences[entry.sequence].len();
                entry.window.end = entry.visible.min(entry.index.saturating_add(window));
            }
        }
        let outputs = (0..entries.len()).filter(|&row| is_output(row)).map(|row| row as u32).collect();
        let sequences = self.sequences.clone();
        self.then(Action::Run { entries, outputs, sequences })
    }

    /// Gives the first sequence so many cells and a state, all random, as restoring does.
    pub fn restore(mut self, cells: usize) -> Self {
        for _ in 0..cells {
            let cell = self.new_cell();
            self.sequences[0].push(cell);
            self = self.then(Action::Fill(cell));
        }
        let state = self.new_state();
        self.states[0] = Some(state);
        self.then(Action::FillState(state))
    }

    /// Reads a sequence's cells and its state.
    pub fn save(mut self, sequence: usize) -> Self {
        for cell in self.sequences[sequence].clone() {
            self = self.then(Action::Read(cell));
        }
        let state = self.states[sequence].unwrap();
        self.then(Action::ReadState(state))
    }

    /// All other sequences become copies of the first.
    pub fn fork(mut self) -> Self {
        (self.sequences, self.states) = (vec![self.sequences[0].clone(); SEQUENCES], [self.states[0]; SEQUENCES]);
        self
    }

    pub fn shift(mut self, sequence: usize, delta: i32, in_place: bool) -> Self {
        let mut moves = Vec::new();
        for (index, source) in self.sequences[sequence].clone().into_iter().enumerate() {
            let target = if in_place { source } else { self.new_cell() };
            self.sequences[sequence][index] = target;
            moves.push([source, target]);
        }
        self.then(Action::Shift { moves, delta })
    }

    pub fn collecting_squares(self, passes: impl FnOnce(Self) -> Self) -> Self {
        passes(self.then(Action::CollectSquares)).then(Action::ReadSquares)
    }

    /// Hands out cells in a shuffled order, so that a kernel must follow its sequence's list.
    fn new_cell(&mut self) -> u32 {
        self.used_cells += 1;
        (self.used_cells - 1) ^ 5
    }

    fn new_state(&mut self) -> u32 {
        self.used_states += 1;
        self.used_states - 1
    }

    fn then(mut self, action: Action) -> Self {
        self.actions.push((action, self.used_cells.next_multiple_of(8) as usize, self.used_states as usize));
        self
    }

    pub fn limits(&self) -> Limits {
        let length = |(action, ..): &(Action, usize, usize)| {
            if let Action::Run { entries, .. } = action { entries.len() } else { 0 }
        };
        let pass_entries = self.actions.iter().map(length).max().unwrap();
        Limits {
            cells: 2048,
            states: 64,
            pass_entries,
            projected_rows: PROJECTED_ROWS.min(pass_entries),
            ..Limits::without_memory(1)
        }
    }

    /// Does the actions to a session, and returns all the rows that they read.
    pub async fn play(&self, session: &mut impl Session, plan: &Plan) -> Result<Vec<Vec<f32>>> {
        let (mut read, mut rng) = (Vec::new(), Rng::with_seed(5));
        let mut random = |count: usize| (0..count).map(|_| 4.0 * rng.f32() - 2.0).collect::<Vec<_>>();
        let interventions = if self.setting.intervenes { seeded_interventions(plan)? } else { Default::default() };
        for (action, cells, states) in &self.actions {
            session.reserve(*cells, if plan.can_rewind() { 0 } else { *states }).await?;
            match *action {
                Action::Run { ref entries, ref outputs, ref sequences } => {
                    let progress = self.setting.part_work.map(PassProgress::new);
                    let (mut entries, mut wanted) = (entries.clone(), Vec::new());
                    if self.setting.intervenes {
                        entries
                            .iter_mut()
                            .for_each(|entry| entry.interventions.clone_from(&interventions[entry.index % 3]));
                        let points = plan.ops.iter().filter_map(Op::point);
                        wanted.extend(
                            points
                                .flat_map(|point| outputs.iter().step_by(2).map(move |&entry| Probe { point, entry })),
                        );
                    }
                    let take = &mut |_, numbers: &[f32]| {
                        read.push(numbers.to_vec());
                        Ok(())
                    };
                    let pass = Pass { progress: progress.as_ref(), ..Pass::new(&entries, outputs, sequences) };
                    session.run_probed(&pass, &mut Probes { wanted: &wanted, last: None, take: Some(take) }).await?;
                    for output in 0..outputs.len() {
                        read.push(session.read_value(plan.hidden, output).await?.to_vec());
                    }
                    let projected =
                        (0..outputs.len() as u32).filter(|output| plan.projection.is_some() && output % 7 != 2);
                    for tile in projected.collect::<Vec<_>>().chunks(PROJECTED_ROWS) {
                        read.extend(session.project(tile).await?.map(<[f32]>::to_vec));
                    }
                }
                Action::Shift { ref moves, delta } => {
                    moves.iter().for_each(|&[source, target]| {
                        session.shift_cell(Cache::Main, source, target, delta, source % 2 == 1)
                    });
                }
                Action::Fill(cell) => session.write_cell(Cache::Main, cell, &random(plan.cell_size())),
                Action::Read(cell) => {
                    let mut numbers = vec![0.0; plan.cell_size()];
                    session.read_cell(Cache::Main, cell, &mut numbers).await?;
                    read.push(numbers);
                }
                Action::FillState(_) | Action::ReadState(_) if plan.can_rewind() => {}
                Action::FillState(state) => {
                    for (index, piece) in random(plan.state_size).chunks(100).enumerate() {
                        session.write_state(state, 100 * index, piece);
                    }
                }
                Action::ReadState(state) => read.push(session.read_state(state).await?.to_vec()),
                Action::CollectSquares => session.collect_input_squares(),
                Action::ReadSquares => {
                    let mut all = session.input_squares().await?;
                    all.sort_by_key(|(weight, _)| weight.0);
                    for (weight, squares) in all {
                        read.push(vec![weight.0 as f32, squares.rows as f32]);
                        read.push(squares.sums.iter().map(|&sum| sum as f32).collect());
                    }
                }
            }
        }
        Ok(read)
    }
}

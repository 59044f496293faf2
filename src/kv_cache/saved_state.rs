//! A sequence as bytes. `docs/batches.md` lays out the format.
//!
//! States pass through a piece at a time, so that they never lie whole on the engine's heap.
//!
//! Version 4 has no steering or adapters and only F16 numbers, version 3 no patches, and versions 1 and 2 have neither
//! rotary positions nor vectors. The numbers of version 1 may come from arithmetic that has since been corrected. Its
//! tokens are then kept, and evaluated again.

use super::cache::{Cell, KvCache, Provenance};
use super::saved_cell;
use crate::batch::MAX_POSITION;
use crate::models::Model;
use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use std::sync::Arc;
use weft_core::backend::{Cache, Session};
use weft_core::error::{Result, ensure, error};
use weft_core::heap::{self, zeroed};
use weft_core::plan::Plan;
use weft_core::{Input, Interventions, Patch, Vector};
use xxhash_rust::xxh3::Xxh3Default;

const MAGIC: [u8; 4] = *b"WFSQ";
const VERSION: u32 = 5;
const CHECKSUM_BYTES: u64 = 8;
const PIECE: usize = 1 << 16;
/// This bit of [`Record::token`] marks a vector. The other bits are then its [`Vector::table_row`], unless the word
/// is a [`Patch`].
const IS_VECTOR: u32 = 1 << 31;
/// This bit of [`Record::position`] marks a cell that has zeros for its windowed layers: see [`Provenance::lacks_window`].
const LACKS_WINDOW: u32 = 1 << 31;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: u32,
    /// The model's fingerprint, with all bits flipped if the keys were rotated by LongRoPE's long factors.
    fingerprint: u64,
    /// The 16-bit words of a cell: see [`saved_cell`].
    cell_size: u32,
    cells: u32,
}

/// Comes before each cell's keys and values.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    position: u32,
    token: u32,
    stamp: u64,
}

/// Where the parts of a state start, in bytes. The sums saturate, since a damaged header may state any size.
impl Header {
    fn has_scales(&self) -> bool {
        self.version >= 5
    }

    fn record_at(&self, index: u32) -> u64 {
        let record_bytes = size_of::<Record>() as u64 + 2 * u64::from(self.cell_size);
        u64::from(index).saturating_mul(record_bytes).saturating_add(size_of::<Self>() as u64)
    }

    fn recurrent_state_at(&self) -> u64 {
        self.record_at(self.cells)
    }

    fn rotary_positions_at(&self, plan: &Plan) -> u64 {
        self.recurrent_state_at().saturating_add(if self.cells == 0 { 0 } else { 4 * plan.state_size as u64 })
    }

    fn interventions_at(&self, plan: &Plan) -> u64 {
        self.rotary_positions_at(plan).saturating_add(if self.version < 3 { 0 } else { 4 * u64::from(self.cells) })
    }

    fn vectors_at(&self, plan: &Plan) -> u64 {
        self.interventions_at(plan).saturating_add(if self.version < 5 { 0 } else { 8 * u64::from(self.cells) })
    }

    fn total_bytes(&self, plan: &Plan, vector_numbers: u64) -> u64 {
        self.vectors_at(plan).saturating_add(4 * vector_numbers + CHECKSUM_BYTES)
    }
}

/// Gives the numbers in the vector of a record, by its [`Record::token`].
fn vector_sizes(plan: &Plan) -> impl Fn(u32) -> u64 {
    let [plain, patch] = [plan.embedding_size(), plan.patch_size()].map(|size| size as u64);
    move |word| if Patch::from_word(word).is_some() { patch } else { u64::from(word & IS_VECTOR != 0) * plain }
}

pub trait StateWriter {
    fn allocate(&mut self, bytes: u64) -> Result<()>;
    fn append(&mut self, bytes: &[u8]);
}

pub trait StateReader {
    fn size(&self) -> u64;
    fn read(&self, offset: u64, out: &mut [u8]);
}

impl StateWriter for Vec<u8> {
    fn allocate(&mut self, bytes: u64) -> Result<()> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        self.try_reserve_exact(bytes).map_err(|_| error!(OutOfMemory, "cannot allocate {bytes} bytes for the state"))
    }

    fn append(&mut self, bytes: &[u8]) {
        self.extend(bytes);
    }
}

impl StateReader for [u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, out: &mut [u8]) {
        out.copy_from_slice(&self[offset as usize..][..out.len()]);
    }
}

impl KvCache {
    /// The sequence must have no stale cells: see [`Self::refresh_whole`].
    pub(crate) async fn save<B>(
        &self,
        model: &Model<B>,
        session: &mut impl Session,
        sequence: usize,
        out: &mut impl StateWriter,
    ) -> Result<()> {
        let (numbers, mut data) = (&self.sequences[sequence], vec![0.0; self.plan.cell_size()]);
        let mut words = vec![0; saved_cell::word_count(&self.plan, true)];
        let cells = || numbers.iter().map(|&number| self.cell(number));
        let vectors = || cells().filter_map(|cell| cell.input.vector());
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            fingerprint: if self.is_long(sequence) { !model.fingerprint } else { model.fingerprint },
            cell_size: words.len() as u32,
            cells: numbers.len() as u32,
        };
        out.allocate(header.total_bytes(&self.plan, vectors().map(|vector| vector.len() as u64).sum()))?;
        let mut checksum = Xxh3Default::new();
        let mut append = |bytes: &[u8]| {
            checksum.update(bytes);
            out.append(bytes);
        };
        append(bytes_of(&header));
        for (&number, &Cell { ref input, position, stamp, provenance, .. }) in numbers.iter().zip(cells()) {
            data.fill(0.0);
            session.read_cell(Cache::Main, number, &mut data).await?;
            if let Some(number) = self.swa.as_ref().and_then(|swa| swa.of(number)) {
                session.read_cell(Cache::Swa, number, &mut data).await?;
            }
            let position = if provenance.lacks_window { position | LACKS_WINDOW } else { position };
            let token = input.token().or(input.patch().map(Patch::to_word)).unwrap_or(input.table_row() | IS_VECTOR);
            append(bytes_of(&Record { position, token, stamp }));
            saved_cell::encode(&self.plan, &data, &mut words);
            append(cast_slice(&words));
        }
        if let Some(state) = self.states.of(sequence) {
            append(cast_slice(session.read_state(state).await?));
        }
        cells().for_each(|cell| append(bytes_of(&cell.rotary_position)));
        cells().for_each(|cell| append(bytes_of(&Interventions::hash_of(&cell.interventions))));
        vectors().for_each(|vector| append(cast_slice(vector)));
        out.append(&checksum.digest().to_le_bytes());
        Ok(())
    }

    /// Replaces a sequence, but only once the whole state has proved sound and has the cells and memory that it needs.
    pub async fn restore<B>(
        &mut self,
        model: &Model<B>,
        session: &mut impl Session,
        sequence: usize,
        state: &(impl StateReader + ?Sized),
    ) -> Result<()> {
        let (header, provenance) = verify(model, state)?;
        let released = self.count_unshared(&self.sequences[sequence]);
        let used = self.check_capacity(header.cells as usize, released, "the saved state")?;
        let mut cells = read_cells(&self.plan, state, &header, provenance)?;
        self.states.mark();
        let recurrent = (!cells.is_empty() && !self.plan.can_rewind()).then(|| self.states.unused());
        session.reserve(used, recurrent.map_or(0, |number| number as usize + 1)).await?;
        if let Some(swa) = &mut self.swa {
            cells.iter_mut().rev().skip(swa.reach).for_each(|cell| cell.provenance.lacks_window = true);
            swa.reserve(cells.len().min(swa.reach), session).await?;
        }
        heap::require(self.growth(cells.len(), cells.len()) + 6 * u64::from(header.cell_size), "the saved state")?;

        self.clear(sequence);
        self.states.set(sequence, recurrent);
        let (mut words, mut data) = (vec![0; header.cell_size as usize], vec![0.0; self.plan.cell_size()]);
        for (index, cell) in (0..).zip(cells) {
            let Provenance { outdated, lacks_window, .. } = cell.provenance;
            self.may_be_stale |= outdated || lacks_window;
            let number = self.allocate(cell);
            self.push(sequence, number);
            state.read(header.record_at(index) + size_of::<Record>() as u64, cast_slice_mut(&mut words));
            saved_cell::decode(&self.plan, header.has_scales(), &words, &mut data);
            session.write_cell(Cache::Main, number, &data);
            if let Some(swa) = self.swa.as_mut().filter(|_| !lacks_window) {
                session.write_cell(Cache::Swa, swa.assign(number), &data);
            }
        }
        if let Some(number) = recurrent {
            let (size, mut piece) = (self.plan.state_size, vec![0.0; PIECE]);
            for first in (0..size).step_by(PIECE) {
                piece.truncate(size - first);
                state.read(header.recurrent_state_at() + 4 * first as u64, cast_slice_mut(&mut piece));
                session.write_state(number, first, &piece);
            }
        }
        Ok(())
    }
}

fn read<T: Pod>(state: &(impl StateReader + ?Sized), offset: u64) -> T {
    let mut value = T::zeroed();
    state.read(offset, bytes_of_mut(&mut value));
    value
}

/// Checks that a state is whole and belongs to the model. Returns its header, and how its cells were computed.
fn verify<B>(model: &Model<B>, state: &(impl StateReader + ?Sized)) -> Result<(Header, Provenance)> {
    let (plan, size) = (&model.plan, state.size());
    let header: Header = if size >= size_of::<Header>() as u64 { read(state, 0) } else { Header::zeroed() };
    ensure!(header.magic == MAGIC, InvalidState, "these {size} bytes are not a state that memory.save made");
    let version = header.version;
    ensure!(
        (1..=VERSION).contains(&version),
        InvalidState,
        "the state has format version {version}; this release reads 1 to {VERSION}"
    );
    let fingerprint = if version == 1 { model.first_fingerprint } else { model.fingerprint };
    let long_rope = plan.long_above.is_some() && header.fingerprint == !fingerprint;
    let is_ours = long_rope || header.fingerprint == fingerprint;

    let least = header.recurrent_state_at().saturating_add(CHECKSUM_BYTES);
    ensure!(size >= least, InvalidState, "the state is damaged: it has {size} bytes, and should have {least} or more");
    // The rest of another model's state may have any size.
    if is_ours {
        let words = (0..header.cells).map(|index| read::<Record>(state, header.record_at(index)).token);
        let due = header.total_bytes(plan, words.map(vector_sizes(plan)).sum());
        ensure!(size == due, InvalidState, "the state is damaged: it has {size} bytes, and should have {due}");
    }

    let (mut checksum, mut piece, end) = (Xxh3Default::new(), vec![0; PIECE], size - CHECKSUM_BYTES);
    for offset in (0..end).step_by(piece.len()) {
        piece.truncate((end - offset).min(PIECE as u64) as usize);
        state.read(offset, &mut piece);
        checksum.update(&piece);
    }
    ensure!(checksum.digest() == read::<u64>(state, end), InvalidState, "the state is damaged: its checksum is wrong");
    ensure!(
        is_ours && header.cell_size as usize == saved_cell::word_count(plan, header.has_scales()),
        InvalidState,
        "the state was saved with another model, or another quantisation of this one"
    );
    let can_hold = header.cells == 0 || !plan.bidirectional;
    ensure!(can_hold, InvalidState, "the state was saved as if the model were causal; an encoder keeps no tokens");
    Ok((header, Provenance { long_rope, outdated: fingerprint != model.fingerprint, ..Provenance::default() }))
}

/// Reads all of a verified state's cells but their keys and values.
fn read_cells(
    plan: &Plan,
    state: &(impl StateReader + ?Sized),
    header: &Header,
    provenance: Provenance,
) -> Result<Vec<Cell>> {
    heap::require(
        u64::from(header.cells) * (size_of::<Cell>() + 2 * size_of::<Interventions>()) as u64,
        "the saved state",
    )?;
    let (mut cells, count) = (Vec::with_capacity(header.cells as usize), header.cells);
    let (mut least_position, mut digest, mut is_edited, mut vector_at) = (0, 0u64, false, header.vectors_at(plan));
    let vector_size = vector_sizes(plan);
    for index in 0..count {
        let Record { position, token: marked, stamp } = read(state, header.record_at(index));
        let lacks_window = position & LACKS_WINDOW != 0 && plan.window.is_some();
        let (position, provenance) =
            (position - if lacks_window { LACKS_WINDOW } else { 0 }, Provenance { lacks_window, ..provenance });
        let rotary_at = header.rotary_positions_at(plan) + 4 * u64::from(index);
        let rotary_position = if header.version < 3 { position as i32 } else { read(state, rotary_at) };
        let patch = Patch::from_word(marked);
        let token = if patch.is_some() { 0 } else { marked & !IS_VECTOR };
        let is_sound = (least_position..=MAX_POSITION).contains(&position)
            && (plan.has_mrope() || rotary_position == position as i32)
            && (token as usize) < plan.vocab_size;
        ensure!(
            is_sound,
            InvalidState,
            "the state is damaged: it has token {token} at position {position}, with rotary position {rotary_position}"
        );

        let mut input = Input::Token(token);
        if marked & IS_VECTOR != 0 {
            let mut numbers = zeroed::<f32>(vector_size(marked), "the saved state's vectors")?;
            state.read(vector_at, cast_slice_mut(&mut numbers));
            vector_at += size_of_val(&*numbers) as u64;
            let damaged = |_| error!(InvalidState, "the state is damaged: it has a bad vector at position {position}");
            let mut vector = Vector::new(numbers).map_err(damaged)?.with_patch(patch);
            vector.table_row = token;
            input = vector.into();
        }
        let hash =
            if header.version < 5 { 0 } else { read(state, header.interventions_at(plan) + 8 * u64::from(index)) };
        let interventions = (hash != 0).then(|| Arc::new(Interventions { hash, ..Interventions::default() }));
        let cell = Cell { input, position, rotary_position, interventions, stamp, provenance };
        is_edited |= stamp != cell.stamp_after(digest);
        (least_position, digest) = (position + 1, digest.wrapping_add(stamp));
        cells.push(cell);
    }
    // Version 1 let learned positions be shifted, which left the old ones in the keys.
    if header.version == 1 && is_edited && plan.positions.is_some() {
        cells.iter_mut().for_each(|cell| cell.provenance.outdated = true);
    }
    Ok(cells)
}

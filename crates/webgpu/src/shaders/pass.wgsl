// What nearly every kernel is told of a pass. `buffers/pass.rs` writes it.

struct Header {
  rows: u32,
  // Into how many parts attention cuts each sequence.
  splits: u32,
  // The row of each run from which attention starts.
  first_attending: u32,
}

struct Entry {
  // The entry's rows in the tables by token, by position and by token type, and in those of one row.
  lookups: array<u32, 4>,
  // Where its vector lies among the input vectors of the pass. A token's is empty.
  vector_start: u32,
  vector_end: u32,
  // Its row in the row set before this one. For an entry or an output, that is also its row in a RoPE table.
  row: u32,
  // The cell that takes its keys and values, in the main cache and in that of windowed layers.
  cells: array<u32, 2>,
  // Where its sequence's list of cells starts, for each of those. In that list, its own has this index. It attends to
  // the first `visible` ones or, in a windowed layer, to those from `window_start` to `window_end`.
  lists: array<u32, 2>,
  index: u32,
  window_start: u32,
  window_end: u32,
  visible: u32,
  // The recurrent state that it continues, or NO_STATE, and the one that it writes.
  old_state: u32,
  new_state: u32,
  // Where its steering and adapters lie among the `interventions`. At 0 there are none.
  interventions: u32,
  // These belong to a run and not to the entry: `entries[n]` holds the start and the end of the rows of run n.
  run_start: u32,
  run_end: u32,
}

const NO_STATE = 0xffffffffu;

// These two describe the rows that the kernel works on: all entries, the outputs, or those that get logits.
var<uniform> header: Header;
var<storage> entries: array<Entry>;
// All activations. Each value is [row][width / 4], at a place that the kernel's arguments give.
var<storage, read_write> arena: array<vec4f>;
// The weights that are no matrices, such as gains and biases.
var<storage> vectors: array<vec4f>;

// Which keys an entry attends to, and in which cells those lie.

{% if is_cross %}
fn attended_by_row(row: u32) -> vec2u {
  return vec2u(0u, arguments.cross_keys);
}

fn list_of(row: u32) -> u32 {
  return 0u;
}

fn cell_at(index: u32) -> u32 {
  return index;
}
{% else %}
// The cell numbers of each sequence, one list after the other.
var<storage> cells: array<u32>;

// The start and the end of the keys that a row sees, as indices into its sequence's list of cells.
fn attended_by_row(row: u32) -> vec2u {
  let entry = &entries[row];
  return select(vec2u(0u, (*entry).visible), vec2u((*entry).window_start, (*entry).window_end), arguments.is_windowed == 1u);
}

// Where that list starts.
fn list_of(row: u32) -> u32 {
  return entries[row].lists[arguments.cache];
}

fn cell_at(index: u32) -> u32 {
  return cells[index];
}
{% endif %}

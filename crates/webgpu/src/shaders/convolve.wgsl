// A causal convolution. Each thread takes four columns through all entries in order, so it sees its own writes.

const VECTORS = {{ width // 4 }}u;
// How many earlier inputs a state keeps: one fewer than there are taps.
const KEPT = {{ taps - 1 }}u;

// [state][KEPT][VECTORS], oldest first. The taps in `vectors` are [KEPT + 1][VECTORS], in the same order.
var<storage, read_write> states: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= VECTORS {
    return;
  }
  for (var row = 0u; row < header.rows; row++) {
    let entry = entries[row];
    var newer = value{{ input }}(row, id.x);
    var sum = newer * vectors[arguments.taps + KEPT * VECTORS + id.x];
    for (var age = 1u; age <= KEPT; age++) {
      let own = (KEPT - age) * VECTORS + id.x;
      var older = vec4f();
      if entry.old_state != NO_STATE {
        older = states[entry.old_state * KEPT * VECTORS + own];
      }
      sum += older * vectors[arguments.taps + own];
      states[entry.new_state * KEPT * VECTORS + own] = newer;
      newer = older;
    }
    given{{ own }} = sum;
    store{{ result }}(row, id.x);
  }
}

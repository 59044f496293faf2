// Moves the outputs' rows to the top. Rows only move up, and each thread has its own columns, so it is safe in place.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arguments.length {
    let first = arguments.place + id.x;
    for (var row = 0u; row < header.rows; row++) {
      arena[first + row * arguments.length] = arena[first + entries[row].row * arguments.length];
    }
  }
}

// Adds the squares of each column of a mat-mul's input to its sum, for the importance matrix.

// For each fused op of mat-muls, [column / 4].
var<storage, read_write> squares: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arguments.length {
    var sums = vec4f();
    for (var row = 0u; row < header.rows; row++) {
      let x = arena[arguments.place + row * arguments.length + id.x];
      sums += x * x;
    }
    squares[arguments.first + id.x] += sums;
  }
}

// Puts the rows of two values side by side.

const VECTORS = {{ part_width // 4 }}u;

// [row][VECTORS]
var<storage> first: array<vec4f>;
var<storage> second: array<vec4f>;
// [row][first, second][VECTORS]
var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < VECTORS {
    out[2u * id.y * VECTORS + id.x] = first[id.y * VECTORS + id.x];
    out[(2u * id.y + 1u) * VECTORS + id.x] = second[id.y * VECTORS + id.x];
  }
}

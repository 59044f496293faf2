// Copies cells and rotates their keys further. A workgroup takes one head of one move, and a thread one octet.

// So many vectors of a head are rotated.
const ROTATED = {{ pairs // 2 }}u;

// The source cell and the target cell of each move.
var<storage> cells: array<vec2u>;

// A cell may move to itself, so all of its head is read before any is written.
var<workgroup> head: array<vec4f, HEAD_VECTORS>;

fn shifted(vector: u32) -> vec2u {
  {% if pairs %}
  const APART = {{ "ROTATED / 2u" if pairs_halves else "1u" }};
  if vector < ROTATED {
    let rotation = rotations[arguments.table + {{ "vector % APART" if pairs_halves else "vector / 2u" }}];
    let is_first = vector / APART % 2u == 0u;
    let partner = head[select(vector - APART, vector + APART, is_first)];
    return narrow(rotate(head[vector], partner, is_first, rotation, {{ pairs_halves | lower }}));
  }
  {% endif %}
  return narrow(head[vector]);
}

@compute @workgroup_size(OCTETS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) octet: u32) {
  let source = first_octet(cells[id.y].x, id.x) + octet;
  let destination = first_octet(cells[id.y].y, id.x) + octet;
  head[2u * octet] = widen(keys[source].xy);
  head[2u * octet + 1u] = widen(keys[source].zw);
  workgroupBarrier();
  keys[destination] = vec4u(shifted(2u * octet), shifted(2u * octet + 1u));
  values[destination] = values[source];
}

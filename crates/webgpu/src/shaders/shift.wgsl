// Copies cells and rotates their keys further. A workgroup takes one head of one move, and a thread one octet.

// So many vectors of a head are rotated.
const ROTATED = {{ pairs // 2 }}u;

// The source cell and the target cell of each move.
var<storage> cells: array<vec2u>;

// A cell may move to itself, so all of its head is read before any is written.
var<workgroup> head: array<vec4f, HEAD_VECTORS>;

fn shifted(vector: u32) -> vec4f {
  {% if pairs %}
  const APART = {{ "ROTATED / 2u" if pairs_halves else "1u" }};
  if vector < ROTATED {
    let rotation = rotations[arguments.table + {{ "vector % APART" if pairs_halves else "vector / 2u" }}];
    let is_first = vector / APART % 2u == 0u;
    let partner = head[select(vector - APART, vector + APART, is_first)];
    return rotate(head[vector], partner, is_first, rotation, {{ pairs_halves | lower }});
  }
  {% endif %}
  return head[vector];
}

@compute @workgroup_size(OCTETS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) octet: u32) {
  let source = first_octet(cells[id.y].x, id.x);
  let destination = first_octet(cells[id.y].y, id.x);
  let numbers = read_keys(source, octet);
  head[2u * octet] = numbers[0];
  head[2u * octet + 1u] = numbers[1];
  workgroupBarrier();
  var largest = vec4u();
  {% if is_quantized %}
  storageBarrier();
  for (var vector = 0u; vector < HEAD_VECTORS; vector++) {
    largest = max(largest, magnitudes_of(shifted(vector)));
  }
  if octet == 0u {
    values[destination + OCTETS] = values[source + OCTETS];
  }
  {% endif %}
  write_keys(destination, octet, mat2x4f(shifted(2u * octet), shifted(2u * octet + 1u)), largest);
  values[destination + octet] = values[source + octet];
}

// Writes each entry's keys and values to its cell, before a prompt's attention. Each thread takes one octet.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arguments.heads * OCTETS {
    store_octet(id.y, id.x / OCTETS, id.x % OCTETS);
  }
}

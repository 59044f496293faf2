// Lists the members of one expert in each workgroup. Their order changes no result.

const USED = {{ used }}u;

// [expert][1 + rows]: how many members it has, and then those.
var<storage, read_write> members: array<u32>;
var<workgroup> count: atomic<u32>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first = id.x * (header.rows + 1u);
  for (var row = thread; row < header.rows; row += 64u) {
    for (var slot = 0u; slot < USED; slot++) {
      if arena[arguments.route + row * ((USED + 1u) / 2u) + slot / 2u][slot % 2u * 2u] == f32(id.x) {
        members[first + 1u + atomicAdd(&count, 1u)] = row * USED + slot;
        break;
      }
    }
  }
  workgroupBarrier();
  if thread == 0u {
    members[first] = atomicLoad(&count);
  }
}

// Computes and stores values that no other kernel can compute as it reads them. A workgroup takes the run of columns
// that a norm spans, or else a whole row.
//
// Workgroups: x is the run, and y the row.

const THREADS = {{ threads }}u;
const RUN = {{ run // 4 }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  measure{{ input }}(id.y, id.x * RUN, thread);
  for (var at = id.x * RUN + thread; at < (id.x + 1u) * RUN; at += THREADS) {
    {% for value in kept %}
    store{{ value }}(id.y, at);
    {% endfor %}
  }
}

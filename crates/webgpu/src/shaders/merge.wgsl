// Merges the partial results of attention, where it cut a sequence into parts.
//
// Workgroups: x is the head, and y the row.

const HEAD_VECTORS = {{ head_size // 4 }}u;

// [row][head][part][HEAD_VECTORS + 1]: the weighted values, then the highest score and the sum of the weights.
var<storage> parts: array<vec4f>;

@compute @workgroup_size(HEAD_VECTORS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) vector: u32) {
  let place = id.y * arguments.query_heads + id.x;
  let first = place * header.splits;
  var highest = -1e30;
  for (var part = first; part < first + header.splits; part++) {
    highest = max(highest, parts[part * (HEAD_VECTORS + 1u) + HEAD_VECTORS].x);
  }
  var sums = vec4f();
  var total = 0.0;
  for (var part = first; part < first + header.splits; part++) {
    let softmax = parts[part * (HEAD_VECTORS + 1u) + HEAD_VECTORS];
    let fade = exp(softmax.x - highest);
    sums += fade * parts[part * (HEAD_VECTORS + 1u) + vector];
    total += fade * softmax.y;
  }
  arena[arguments.out + place * HEAD_VECTORS + vector] = sums / (total + sink_weight(id.x, highest));
}

// Merges the partial results of attention, where it cut a sequence into parts.
//
// Workgroups: x is the head, and y the row.

const HEAD_VECTORS = {{ head_size // 4 }}u;

// [row][head][part][HEAD_VECTORS + 1]: the weighted values, then the highest score and the sum of the weights.
var<storage> parts: array<vec4f>;

@compute @workgroup_size(HEAD_VECTORS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) vector: u32) {
  let place = id.y * arguments.query_heads + id.x;
  var highest = -1e30;
  var sums = vec4f();
  var total = 0.0;
  // Eight parts are loaded together, and the last fills up their number.
  for (var first = 0u; first < header.splits; first += 8u) {
    let before = highest;
    {% for nth in range(8) %}
    let at{{ nth }} = (place * header.splits + min(first + {{ nth }}u, header.splits - 1u)) * (HEAD_VECTORS + 1u);
    let softmax{{ nth }} = parts[at{{ nth }} + HEAD_VECTORS];
    let sums{{ nth }} = parts[at{{ nth }} + vector];
    highest = max(highest, softmax{{ nth }}.x);
    {% endfor %}
    sums *= exp(before - highest);
    total *= exp(before - highest);
    {% for nth in range(8) %}
    let fade{{ nth }} = select(0.0, exp(softmax{{ nth }}.x - highest), first + {{ nth }}u < header.splits);
    sums += fade{{ nth }} * sums{{ nth }};
    total += fade{{ nth }} * softmax{{ nth }}.y;
    {% endfor %}
  }
  arena[arguments.out + place * HEAD_VECTORS + vector] = sums / (total + sink_weight(id.x, highest));
}

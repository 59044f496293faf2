// The softmax weights of the rows that ask for them. The kernel that attends never has all of a row's at once.
//
// Workgroups: x is the query head within the shard, and y the probe.

const THREADS = 64u;
const GROUP = {{ group }}u;
const LOWEST = -1e30;

// For each probe: its row, where its weights start in `readings`, and how many keys it has.
var<uniform> probed: array<vec4u, {{ most_probes }}>;
// [probe][query head][key]
var<storage, read_write> readings: array<f32>;

var<workgroup> query: array<vec4f, HEAD_VECTORS>;
var<workgroup> partials: array<vec2f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let probe = probed[id.y];
  let head = arguments.first_head * GROUP + id.x;
  let first = probe.y + head * probe.z;
  let seen = attended_by_row(probe.x);
  for (var at = thread; at < HEAD_VECTORS; at += THREADS) {
    measure{{ queries }}(probe.x, head * HEAD_VECTORS, 0u);
    query[at] = value{{ queries }}(probe.x, head * HEAD_VECTORS + at) * {{ scale }};
  }
  workgroupBarrier();

  // A thread's highest score, and the sum of its weights relative to that.
  var own = vec2f(LOWEST, 0.0);
  for (var key = seen.x + thread; key < seen.y; key += THREADS) {
    let place = first_octet(cell_at(list_of(probe.x) + key), id.x / GROUP);
    var products = vec4f();
    for (var octet = 0u; octet < OCTETS; octet++) {
      let numbers = read_keys(place, octet);
      products += numbers[0] * query[2u * octet] + numbers[1] * query[2u * octet + 1u];
    }
    let score = capped(vec4f(dot(products, vec4f(1.0)))).x + bias_of(probe.x, head, key);
    readings[first + key] = score;
    own = merged(own, vec2f(score, 1.0));
  }
  partials[thread] = own;
  workgroupBarrier();
  storageBarrier();

  var all = partials[0];
  for (var other = 1u; other < THREADS; other++) {
    all = merged(all, partials[other]);
  }
  let total = all.y + sink_weight(head, all.x);
  for (var key = thread; key < probe.z; key += THREADS) {
    readings[first + key] = select(0.0, exp(readings[first + key] - all.x) / total, key >= seen.x && key < seen.y);
  }
}

fn merged(a: vec2f, b: vec2f) -> vec2f {
  let highest = max(a.x, b.x);
  return vec2f(highest, a.y * exp(a.x - highest) + b.y * exp(b.x - highest));
}

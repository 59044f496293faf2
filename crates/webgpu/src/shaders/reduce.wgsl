// Sums across a workgroup, always in the same order. THREADS must be a power of two.

var<workgroup> partials: array<vec4f, THREADS>;
{% if subgroups %}
// The entry point sets this.
var<private> subgroup_size: u32;
{% endif %}

// Gives each thread the sum of `value` over all threads that are a multiple of `stride` away.
fn sum_across(thread: u32, value: vec4f, stride: u32) -> vec4f {
  // First each span of neighbouring threads is summed, into its first `stride` places.
  var own = value;
  {% if subgroups %}
  // This takes a subgroup to be neighbouring threads, in order. WGSL does not promise that, so the check makes sure.
  let span = clamp(subgroup_size, stride, THREADS);
  for (var distance = stride; distance < span; distance *= 2u) {
    own += subgroupShuffleXor(own, distance);
  }
  partials[thread] = own;
  {% else %}
  let span = min(max(8u * stride, 16u), THREADS);
  partials[thread] = own;
  workgroupBarrier();
  if thread % span < stride {
    for (var distance = stride; distance < span; distance += stride) {
      own += partials[thread + distance];
    }
    partials[thread] = own;
  }
  {% endif %}
  workgroupBarrier();
  var total = vec4f();
  for (var other = thread % stride; other < THREADS; other += span) {
    total += partials[other];
  }
  workgroupBarrier();
  return total;
}

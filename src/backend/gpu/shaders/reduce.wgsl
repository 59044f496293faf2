// Combines a vector of each of a workgroup's THREADS, a multiple of 8, and gives all of them the result.

var<workgroup> reduced: array<vec4f, THREADS>;

fn combine(a: vec4f, b: vec4f) -> vec4f {
  return {{ "a + b" if reduction == "Add" else "max(a, b)" }};
}

fn reduce(thread: u32, value: vec4f) -> vec4f {
  {% if subgroups %}
  // The subgroups of a one-dimensional workgroup are runs of its threads.
  let size = subgroupAdd(1u);
  let of_subgroup = subgroup{{ reduction }}(value);
  if thread % size == 0u {
    reduced[thread / size] = of_subgroup;
  }
  let count = THREADS / size;
  {% else %}
  reduced[thread] = value;
  workgroupBarrier();
  let count = 8u;
  if thread < count {
    var own = value;
    for (var other = thread + count; other < THREADS; other += count) {
      own = combine(own, reduced[other]);
    }
    reduced[thread] = own;
  }
  {% endif %}
  workgroupBarrier();
  var result = reduced[0];
  for (var index = 1u; index < count; index++) {
    result = combine(result, reduced[index]);
  }
  workgroupBarrier();
  return result;
}

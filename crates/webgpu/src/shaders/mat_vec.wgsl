// The mat-vec. A workgroup multiplies one token by a tile of 16 or 32 rows. Reading the weights is all that should take
// time, so the input is prepared once in workgroup memory, and each thread takes whole blocks of one quad: its loads are
// wide and independent. The threads are [slice][quad], and each slice takes every SLICES-th block.
//
// Workgroups: x is the token, so that all but the first find a tile in the cache, and y is [branch][tile].

const THREADS = {{ threads }}u;
const QUADS = {{ tile // 4 }}u;
const SLICES = THREADS / QUADS;

{% if packed_dot %}
// So many blocks of the input are staged at a time.
const CHUNK = min(BLOCKS, 128u);
var<workgroup> staged: array<Block, CHUNK>;

fn stage(row: u32, first: u32, count: u32, thread: u32) {
  for (var block = thread; block < count; block += THREADS) {
    staged[block] = quantize(row, first + block);
  }
}
{% else %}
const CHUNK = min(BLOCKS, 64u);
// [CHUNK][9]: the spare vector puts neighbouring slices in different banks.
var<workgroup> staged: array<vec4f, 9u * CHUNK>;

// A vector of the chunk that starts at block `first`, or zeros beyond its end.
fn input_at(row: u32, first: u32, index: u32) -> vec4f {
  const IS_WHOLE = WIDTH % (32u * CHUNK) == 0u && 8u * CHUNK % THREADS == 0u;
  if IS_WHOLE || (index < 8u * CHUNK && 8u * first + index < WIDTH / 4u) {
    return value{{ input }}(row, 8u * first + index);
  }
  return vec4f();
}

// All of a thread's loads are under way before it stores any.
fn stage(row: u32, first: u32, count: u32, thread: u32) {
  {% set steps = range(0, width // 4 if width < 2048 else 512, threads) %}
  {% for step in steps %}
  let x{{ step }} = input_at(row, first, {{ step }}u + thread);
  {% endfor %}
  {% for step in steps %}
  if {{ step }}u + thread < 8u * CHUNK {
    staged[({{ step }}u + thread) * 9u / 8u] = x{{ step }};
  }
  {% endfor %}
}
{% endif %}

{% for layout in matrices %}
{% set n = loop.index0 %}
// The product of one block of a quad with the staged block at `place`.
fn multiply{{ n }}(quad: u32, block: u32, place: u32) -> vec4f {
  {% for group in range(8) %}
  let words{{ group }} = fetch{{ n }}(quad, block, {{ group }}u);
  {% endfor %}
  {% if packed_dot %}
  {% for half in range(2) %}
  let half{{ half }} = Half(
    {% for group in range(4 * half, 4 * half + 4) %}
    codes{{ n }}(words{{ group }}, block, {{ group }}u),
    {% endfor %}
  );
  {% endfor %}
  let scales = array(scales{{ n }}(words0, block, 0u), scales{{ n }}(words0, block, 1u));
  return multiply_bytes(half0, half1, scales, {{ layout.by_halves | lower }}, staged[place]);
  {% else %}
  var sums = vec4f();
  var dots = vec4f();
  var inputs = vec4f();
  {% for group in range(8) %}
  let x{{ group }} = staged[9u * place + {{ group }}u];
  dots = accumulate(dots, columns{{ n }}(words{{ group }}, block, {{ group }}u), x{{ group }});
  inputs += x{{ group }};
  {% if not layout.is_float and (group == 7 or group == 3 and layout.by_halves) %}
  let s{{ group }} = scales{{ n }}(words0, block, {{ group // 4 }}u);
  sums += s{{ group }}.scale * dots + s{{ group }}.offset * dot(inputs, vec4f(1.0));
  dots = vec4f();
  inputs = vec4f();
  {% endif %}
  {% endfor %}
  return {{ "dots" if layout.is_float else "sums" }};
  {% endif %}
}
{% endfor %}

@compute @workgroup_size(THREADS)
fn main(
  @builtin(workgroup_id) id: vec3u,
  @builtin(num_workgroups) workgroups: vec3u,
  @builtin(local_invocation_index) thread: u32,
  {% if subgroups %}
  @builtin(subgroup_size) size: u32,
  {% endif %}
) {
  {% if subgroups %}
  subgroup_size = size;
  {% endif %}
  {% if experts %}
  if !enter_member(id.x, thread) {
    return;
  }
  {% endif %}
  measure{{ input }}(id.x, 0u, thread);
  {% for value in kept %}
  // Later kernels read this value too, and the workgroups share the work of storing it.
  for (var at = id.y * THREADS + thread; at < WIDTH / 4u; at += workgroups.y * THREADS) {
    store{{ value }}(id.x, at);
  }
  {% endfor %}

  let tile = tile_of(id.y);
  let quad = tile.quad + thread % QUADS;
  var sums0 = vec4f();
  var sums1 = vec4f();
  for (var first = 0u; first < BLOCKS; first += CHUNK) {
    let count = min(CHUNK, BLOCKS - first);
    stage(id.x, first, count, thread);
    workgroupBarrier();
    {% for branch in branches %}
    if tile.branch == {{ loop.index0 }}u {
      for (var place = thread / QUADS; place < count; place += SLICES) {
        {% for product in branch.products %}
        sums{{ loop.index0 }} += multiply{{ branch.matrix + loop.index0 }}(quad, first + place, place);
        {% endfor %}
      }
    }
    {% endfor %}
    workgroupBarrier();
  }

  {% if values[input].is_late %}
  let factor = inverseSqrt(total_of(thread, squares) / f32(WIDTH) + {{ values[input].epsilon }});
  {% else %}
  let factor = 1.0;
  {% endif %}
  {% for nth in range(joined) %}
  sums{{ nth }} = factor * sum_across(thread, sums{{ nth }}, QUADS);
  {% endfor %}
  if thread < QUADS {
    finish(tile.branch, id.x, quad, sums0, sums1);
  }
}

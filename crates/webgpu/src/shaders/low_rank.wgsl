// What a row's adapters add to the products of one mat-mul, whose kernel then reads that as it does a bias.
//
// A workgroup takes 16 ranks at a time. It multiplies the row by that part of A, and the result by B. Both lie in blocks,
// as `weft_core::BlockMatrix` has them.
//
// Workgroups: x is the row, y the product, and z a share of its outputs.

const THREADS = {{ threads }}u;
const LENGTH = {{ length }}u;
const BLOCKS = (LENGTH + 3u) / 4u;

// `buffers/interventions.rs` lays it out.
var<storage> interventions: array<vec4u>;
var<workgroup> shrunk: array<vec4f, 4>;

// Multiplies four rows of a block by 16 numbers.
fn multiply_block(matrix: u32, number: u32, is_narrow: bool, quad: u32, x: mat4x4f) -> vec4f {
  let block = matrix + number * select(36u, 20u, is_narrow);
  var sums = vec4f();
{% for step in range(8) %}
  {
    // Each lane has a row's second integer in its top `size` bits, and the first just below.
    var pairs: vec4u;
    var size = 16u;
    if is_narrow {
      let both = interventions[block + {{ 4 + 2 * step }}u + quad / 2u];
      pairs = select(both.xxyy, both.zzww, quad % 2u == 1u) << vec4u(16u, 0u, 16u, 0u);
      size = 8u;
    } else {
      pairs = interventions[block + {{ 4 + 4 * step }}u + quad];
    }
    sums += vec4f(bitcast<vec4i>(pairs << vec4u(size)) >> vec4u(32u - size)) * x[{{ step // 2 }}][{{ step % 2 * 2 }}];
    sums += vec4f(bitcast<vec4i>(pairs) >> vec4u(32u - size)) * x[{{ step // 2 }}][{{ step % 2 * 2 + 1 }}];
  }
{% endfor %}
  return sums * bitcast<vec4f>(interventions[block + quad]);
}

fn input_at(row: u32, at: u32) -> vec4f {
  return select(vec4f(), value{{ input }}(row, min(at, LENGTH - 1u)), at < LENGTH);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) thread: u32) {
  // The product's weight, and the place and the length of its rows of results.
  var product: vec3u;
{% for n in range(products) %}
  if id.y == {{ n }}u {
    product = vec3u(arguments.weight{{ n }}, arguments.results{{ n }}, arguments.quads{{ n }});
  }
{% endfor %}
  let results = product.y + id.x * product.z;
  let own = id.z * THREADS + thread;
  for (var quad = own; quad < product.z; quad += grid.z * THREADS) {
    arena[results + quad] = vec4f();
  }
  let record = entries[id.x].interventions;
  let adapters = interventions[record].x;
  if adapters == 0u || id.z * THREADS >= product.z {
    return;
  }
  measure{{ input }}(id.x, 0u, thread);

  for (var nth = 0u; nth < adapters; nth++) {
    let adapter = interventions[record + 1u + nth];
    let updates = interventions[adapter.x + product.x];
    for (var number = updates.x; number < updates.y; number++) {
      let update = interventions[number];
      for (var ranks = 0u; ranks < update.z; ranks++) {
        var sums = vec4f();
        for (var block = thread / 4u; block < BLOCKS; block += THREADS / 4u) {
          let at = 4u * block;
          let x = mat4x4f(input_at(id.x, at), input_at(id.x, at + 1u), input_at(id.x, at + 2u), input_at(id.x, at + 3u));
          sums += multiply_block(update.x, ranks * BLOCKS + block, update.w == 1u, thread % 4u, x);
        }
        let total = sum_across(thread, sums, 4u) * bitcast<f32>(adapter.y);
        if thread < 4u {
          shrunk[thread] = total;
        }
        workgroupBarrier();
        let x = mat4x4f(shrunk[0], shrunk[1], shrunk[2], shrunk[3]);
        for (var quad = own; quad < product.z; quad += grid.z * THREADS) {
          arena[results + quad] += multiply_block(update.y, quad / 4u * update.z + ranks, update.w == 1u, quad % 4u, x);
        }
      }
    }
  }
}

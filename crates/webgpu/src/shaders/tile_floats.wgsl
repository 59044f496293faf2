// A mat-mul's tiles in f32: each weight is unpacked once for all tokens of a tile. With 64 tokens they fill the 16 KiB
// that every device has.

// [column][QUADS], so that neighbouring threads read neighbouring vectors.
var<workgroup> tile_weights: array<vec4f, 32u * QUADS>;
// [token][group]
var<workgroup> tile_inputs: array<vec4f, TOKENS * 8u>;

{% for layout in matrices %}
fn load_weights{{ loop.index0 }}(quad: u32, block: u32, group: u32) {
  let columns = weights_of{{ loop.index0 }}(quad, block, group);
  {% for column in range(4) %}
  tile_weights[(4u * group + {{ column }}u) * QUADS + quad % QUADS] = columns[{{ column }}];
  {% endfor %}
}
{% endfor %}

fn load_inputs(first_token: u32, tokens: u32, block: u32, thread: u32) {
  let index = 8u * block + thread % 8u;
  for (var token = thread / 8u; token < tokens; token += THREADS / 8u) {
    let x = value{{ input }}(row_of(first_token + token), index);
    tile_inputs[8u * token + thread % 8u] = select(vec4f(), x, index < WIDTH / 4u);
  }
}

fn multiply_tiles(quad: u32, first_token: u32, sums: ptr<function, Sums>) {
  for (var group = 0u; group < 8u; group++) {
    let at = 4u * group * QUADS + quad;
    let columns = mat4x4f(
      tile_weights[at], tile_weights[at + QUADS], tile_weights[at + 2u * QUADS], tile_weights[at + 3u * QUADS],
    );
    {% for token in range(own_tokens) %}
    let x{{ token }} = tile_inputs[8u * (first_token + {{ token }}u) + group];
    (*sums)[{{ token }}] = accumulate((*sums)[{{ token }}], columns, x{{ token }});
    {% endfor %}
  }
}

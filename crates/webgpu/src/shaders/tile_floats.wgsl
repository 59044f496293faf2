// A mat-mul's tiles in f32: each weight is unpacked once for all tokens of a tile. With 64 tokens they fill the 16 KiB
// that every device has.

const DEPTH = 1u;

// [column][QUADS], so that neighbouring threads read neighbouring vectors.
var<workgroup> tile_weights: array<vec4f, 32u * QUADS>;
// [token][group]
var<workgroup> tile_inputs: array<vec4f, TOKENS * 8u>;

const OWN_INPUTS = TOKENS * 8u / THREADS;
alias Inputs = array<vec4f, OWN_INPUTS>;

fn fetch_inputs(first_token: u32, tokens: u32, block: u32, thread: u32) -> Inputs {
  var inputs: Inputs;
  for (var nth = 0u; nth < OWN_INPUTS; nth++) {
    let row = row_of(first_token + min((nth * THREADS + thread) / 8u, tokens - 1u));
    inputs[nth] = value{{ input }}(row, min(8u * block + thread % 8u, WIDTH / 4u - 1u));
  }
  return inputs;
}

fn stage_inputs(inputs: Inputs, block: u32, thread: u32) {
  for (var nth = 0u; nth < OWN_INPUTS; nth++) {
    tile_inputs[nth * THREADS + thread] = select(vec4f(), inputs[nth], 8u * block + thread % 8u < WIDTH / 4u);
  }
}

{% for layout in matrices %}
fn stage_weights{{ loop.index0 }}(words: Words, block: u32, thread: u32) {
  let group = thread / QUADS;
  let columns = weights_of{{ loop.index0 }}(words, block, group);
  {% for column in range(4) %}
  tile_weights[(4u * group + {{ column }}u) * QUADS + thread % QUADS] = columns[{{ column }}];
  {% endfor %}
}
{% endfor %}

fn multiply_tiles(nth: u32, quad: u32, first_token: u32, sums: ptr<function, Sums>) {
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

// A mat-mul's tiles as bytes.

// [token][BLOCKS]
var<storage> quantized: array<Block>;

// [group][QUADS]
var<workgroup> tile_codes: array<vec4u, 8u * QUADS>;
// [half][QUADS]
var<workgroup> tile_scales: array<Scales, 2u * QUADS>;
var<workgroup> tile_inputs: array<Block, TOKENS>;

{% for layout in matrices %}
fn load_weights{{ loop.index0 }}(quad: u32, block: u32, group: u32) {
  tile_codes[group * QUADS + quad % QUADS] = codes{{ loop.index0 }}(quad, block, group);
  if group < 2u {
    tile_scales[group * QUADS + quad % QUADS] = scales{{ loop.index0 }}(quad, block, group);
  }
}
{% endfor %}

fn load_inputs(first_token: u32, tokens: u32, block: u32, thread: u32) {
  if thread < tokens {
    tile_inputs[thread] = quantized[row_of(first_token + thread){{ " / COPIES" if experts }} * BLOCKS + block];
  }
}

fn half_of(quad: u32, half: u32) -> Half {
  let at = 4u * half * QUADS + quad;
  return Half(tile_codes[at], tile_codes[at + QUADS], tile_codes[at + 2u * QUADS], tile_codes[at + 3u * QUADS]);
}

fn multiply_tiles(quad: u32, first_token: u32, sums: ptr<function, Sums>) {
  const BY_HALVES = {{ "true" if matrices | selectattr("by_halves") | list else "false" }};
  let low = half_of(quad, 0u);
  let high = half_of(quad, 1u);
  let scales = array(tile_scales[quad], tile_scales[QUADS + quad]);
  {% for token in range(own_tokens) %}
  (*sums)[{{ token }}] += multiply_bytes(low, high, scales, BY_HALVES, tile_inputs[first_token + {{ token }}u]);
  {% endfor %}
}

// A mat-mul's tiles as bytes.

// So many blocks fit the 16 KiB of workgroup memory that every device has.
const DEPTH = 2u;

// [token][BLOCKS]
var<storage> quantized: array<Block>;

// [DEPTH][group][QUADS]
var<workgroup> tile_codes: array<vec4u, DEPTH * 8u * QUADS>;
// [DEPTH][half][QUADS]
var<workgroup> tile_scales: array<Scales, DEPTH * 2u * QUADS>;
// [token][DEPTH]
var<workgroup> tile_inputs: array<Block, TOKENS * DEPTH>;

alias Inputs = Block;

fn fetch_inputs(first_token: u32, tokens: u32, first: u32, thread: u32) -> Inputs {
  let row = row_of(first_token + min(thread / DEPTH, tokens - 1u)){{ " / COPIES" if experts }};
  return quantized[row * BLOCKS + min(first + thread % DEPTH, BLOCKS - 1u)];
}

fn stage_inputs(inputs: Inputs, first: u32, thread: u32) {
  if thread < TOKENS * DEPTH {
    tile_inputs[thread] = inputs;
  }
}

{% for layout in matrices %}
fn stage_weights{{ loop.index0 }}(words: Words, block: u32, thread: u32) {
  let group = thread / QUADS;
  tile_codes[block % DEPTH * 8u * QUADS + thread] = codes{{ loop.index0 }}(words, block, group);
  if group < 2u {
    tile_scales[block % DEPTH * 2u * QUADS + thread] = scales{{ loop.index0 }}(words, block, group);
  }
}
{% endfor %}

fn half_of(quad: u32, half: u32) -> Half {
  let at = 4u * half * QUADS + quad;
  return Half(tile_codes[at], tile_codes[at + QUADS], tile_codes[at + 2u * QUADS], tile_codes[at + 3u * QUADS]);
}

fn multiply_tiles(nth: u32, quad: u32, first_token: u32, sums: ptr<function, Sums>) {
  const BY_HALVES = {{ "true" if matrices | selectattr("by_halves") | list else "false" }};
  let low = half_of(quad, 2u * nth);
  let high = half_of(quad, 2u * nth + 1u);
  let at = 2u * nth * QUADS + quad;
  let scales = array(tile_scales[at], tile_scales[at + QUADS]);
  {% for token in range(own_tokens) %}
  (*sums)[{{ token }}] += multiply_bytes(low, high, scales, BY_HALVES, tile_inputs[(first_token + {{ token }}u) * DEPTH + nth]);
  {% endfor %}
}

// The tiled mat-mul. A workgroup multiplies a tile of tokens by 64 rows, a block of columns at a time, through workgroup
// memory. Each thread keeps the sums of one quad and a few tokens in registers. `tile_floats.wgsl` or `tile_bytes.wgsl`
// loads and multiplies the tiles.
//
// Workgroups: x is the tile of tokens, y is [branch][tile of rows], and z the expert if there are any.

const THREADS = {{ threads }}u;
const TOKENS = {{ tile }}u;
const QUADS = 16u;
const OWN_TOKENS = {{ own_tokens }}u;

// [token], with a lane for each row of the quad. It stays in registers as long as only constants index it.
alias Sums = array<vec4f, OWN_TOKENS>;

fn multiply(matrix: u32, quad: u32, first_token: u32, tokens: u32, thread: u32) -> Sums {
  var sums = Sums();
  for (var block = 0u; block < BLOCKS; block++) {
    {% for layout in matrices %}
    if matrix == {{ loop.index0 }}u && thread < 8u * QUADS {
      load_weights{{ loop.index0 }}(quad, block, thread / QUADS);
    }
    {% endfor %}
    load_inputs(first_token, tokens, block, thread);
    workgroupBarrier();
    // A short prompt leaves whole subgroups with nothing to do.
    if thread / QUADS * OWN_TOKENS < tokens {
      multiply_tiles(thread % QUADS, thread / QUADS * OWN_TOKENS, &sums);
    }
    workgroupBarrier();
  }
  return sums;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let tile = tile_of(id.y);
  let quad = tile.quad + thread % QUADS;
  let first_token = id.x * TOKENS;
  let all_tokens = {{ "enter_expert(id.z)" if experts else "header.rows" }};
  if first_token >= all_tokens {
    return;
  }
  let tokens = min(TOKENS, all_tokens - first_token);

  var results: array<Sums, {{ joined }}>;
  for (var nth = 0u; nth < tile.matrices; nth++) {
    results[nth] = multiply(tile.matrix + nth, quad, first_token, tokens, thread);
  }
  let own = thread / QUADS * OWN_TOKENS;
  for (var nth = 0u; nth < OWN_TOKENS && own + nth < tokens; nth++) {
    finish(tile.branch, row_of(first_token + own + nth), quad, results[0][nth], results[{{ joined - 1 }}][nth]);
  }
}

// The tiled mat-mul. A workgroup multiplies a tile of tokens by 64 rows, through workgroup memory, which takes DEPTH blocks
// of columns a turn. Each thread keeps the sums of one quad and a few tokens in registers. `tile_floats.wgsl` or
// `tile_bytes.wgsl` stages and multiplies the tiles.
//
// Workgroups: x is the tile of tokens, y is [branch][tile of rows], and z the expert if there are any.

const THREADS = {{ threads }}u;
const TOKENS = {{ tile }}u;
const QUADS = 16u;
const OWN_TOKENS = {{ own_tokens }}u;

// [token], with a lane for each row of the quad. It stays in registers as long as only constants index it.
alias Sums = array<vec4f, OWN_TOKENS>;

// What a thread brings into workgroup memory for one turn. The first 128 threads each bring one group of a quad.
struct Fetched {
  weights: array<Words, DEPTH>,
  inputs: Inputs,
}

fn fetch(matrix: u32, quad: u32, first_token: u32, tokens: u32, first: u32, thread: u32) -> Fetched {
  var fetched: Fetched;
  {% for layout in matrices %}
  {% set n = loop.index0 %}
  if matrix == {{ n }}u && thread < 8u * QUADS {
    for (var nth = 0u; nth < DEPTH; nth++) {
      fetched.weights[nth] = fetch{{ n }}(quad, min(first + nth, BLOCKS - 1u), thread / QUADS);
    }
  }
  {% endfor %}
  fetched.inputs = fetch_inputs(first_token, tokens, first, thread);
  return fetched;
}

fn multiply(matrix: u32, quad: u32, first_token: u32, tokens: u32, thread: u32) -> Sums {
  var sums = Sums();
  var fetched = fetch(matrix, quad, first_token, tokens, 0u, thread);
  for (var turn = 0u; turn < (BLOCKS + DEPTH - 1u) / DEPTH; turn++) {
    let first = turn * DEPTH;
    {% for layout in matrices %}
    {% set n = loop.index0 %}
    if matrix == {{ n }}u && thread < 8u * QUADS {
      for (var nth = 0u; nth < DEPTH; nth++) {
        stage_weights{{ n }}(fetched.weights[nth], first + nth, thread);
      }
    }
    {% endfor %}
    stage_inputs(fetched.inputs, first, thread);
    workgroupBarrier();
    // The next blocks arrive while these are multiplied.
    fetched = fetch(matrix, quad, first_token, tokens, first + DEPTH, thread);
    // A short prompt leaves whole subgroups with nothing to do.
    if thread / QUADS * OWN_TOKENS < tokens {
      for (var nth = 0u; nth < DEPTH; nth++) {
        if BLOCKS % DEPTH == 0u || first + nth < BLOCKS {
          multiply_tiles(nth, thread % QUADS, thread / QUADS * OWN_TOKENS, &sums);
        }
      }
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

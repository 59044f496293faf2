// Ends a mat-vec or a mat-mul. A branch is one product, or two that its result joins, as a gated network's do. The
// workgroups take the tiles of one branch after the other.

struct Tile {
  branch: u32,
  // The number of the branch's first matrix, and how many it has.
  matrix: u32,
  matrices: u32,
  // The tile's first quad within those matrices.
  quad: u32,
}

fn tile_of(workgroup_y: u32) -> Tile {
  var tile: Tile;
  {% for branch in branches %}
  {% set n = loop.index0 %}
  if workgroup_y >= arguments.first_tile{{ n }} {
    let quad = (workgroup_y - arguments.first_tile{{ n }}) * QUADS;
    tile = Tile({{ n }}u, {{ branch.matrix }}u, {{ branch.products | length }}u, quad);
  }
  {% endfor %}
  return tile;
}

// Computes and stores a branch's result from the sums of one quad.
fn finish(branch: u32, row: u32, quad: u32, first: vec4f, second: vec4f) {
  {% for branch in branches %}
  if branch == {{ loop.index0 }}u && quad < arguments.quads{{ loop.index0 }}{{ " && is_in_piece(quad)" if experts }} {
    {% for product in branch.products %}
    given{{ product }} = {{ "first" if loop.first else "second" }};
    {% endfor %}
    store{{ branch.result }}(row, arguments.first_quad + quad);
  }
  {% endfor %}
}

// Dequantises each entry's row of a table, if that row lies in this piece of the table. The result may be narrower.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let row = entries[id.y].lookups[arguments.lookup] - arguments.first_row;
  if id.x < arguments.length && row < arguments.rows {
    var rows = transpose(weights_of0(fetch0(row / 4u, id.x / 8u, id.x % 8u), id.x / 8u, id.x % 8u));
    given{{ own }} = rows[row % 4u];
    store{{ result }}(id.y, id.x);
  }
}

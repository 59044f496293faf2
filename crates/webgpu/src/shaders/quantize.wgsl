// Rounds activations to eight bits for `tile_bytes.wgsl`. Each thread takes one block.

// [row][block]
var<storage, read_write> quantized: array<Block>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arguments.blocks {
    quantized[id.y * arguments.blocks + id.x] = quantize(id.y, id.x);
  }
}

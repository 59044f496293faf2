// For each RoPE, [row][pairs / 4][cos, sin]. They come from the CPU, since a GPU's are far too coarse for large angles.
var<storage> rotations: array<mat2x4f>;

// Rotates a vector of a head by RoPE. Two vectors together hold four whole pairs, whose angles are in `rotation`.
fn rotate(own: vec4f, partner: vec4f, is_first: bool, rotation: mat2x4f, pairs_halves: bool) -> vec4f {
  if pairs_halves {
    return own * rotation[0] + select(partner, -partner, is_first) * rotation[1];
  }
  let cosines = select(rotation[0].zzww, rotation[0].xxyy, is_first);
  let sines = select(rotation[1].zzww, rotation[1].xxyy, is_first);
  return own * cosines + own.yxwz * sines * vec4f(-1.0, 1.0, -1.0, 1.0);
}

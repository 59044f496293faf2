// Activations as bytes, for GPUs that multiply four pairs of them in one instruction.

// A block of 32 activations, each of which is `code * scale`.
struct Block {
  codes: array<vec4u, 2>,
  // The sum of each half's 16 activations, after rounding.
  sums: vec2f,
  scale: f32,
}

{% if input is defined %}
fn quantize(row: u32, index: u32) -> Block {
  // Magnitudes compare as integers do, and that way a NaN reaches the scale.
  var largest = bitcast<vec4u>(vec4f(1e-30));
  {% for group in range(8) %}
  let x{{ group }} = value{{ input }}(row, 8u * index + {{ group }}u);
  largest = max(largest, bitcast<vec4u>(x{{ group }}) & vec4u(0x7fffffffu));
  {% endfor %}
  var block: Block;
  block.scale = bitcast<f32>(max(max(largest.x, largest.y), max(largest.z, largest.w))) / 127.0;
  {% for group in range(8) %}
  {
    let codes = round(x{{ group }} / block.scale);
    let bytes = (bitcast<vec4u>(vec4i(codes)) & vec4u(255u)) << vec4u(0u, 8u, 16u, 24u);
    block.codes[{{ group // 4 }}][{{ group % 4 }}] = bytes.x | bytes.y | bytes.z | bytes.w;
    block.sums[{{ group // 4 }}] += dot(codes, vec4f(1.0));
  }
  {% endfor %}
  block.sums *= block.scale;
  return block;
}
{% endif %}

{% if matrices %}
// The codes of half a block: [group], with a lane for each row of a quad.
alias Half = array<vec4u, 4>;

fn dots_of(codes: Half, x: vec4u) -> vec4i {
  return vec4i(
    {% for row in range(4) %}
    dot4I8Packed(codes[0][{{ row }}], x.x) + dot4I8Packed(codes[1][{{ row }}], x.y)
      + dot4I8Packed(codes[2][{{ row }}], x.z) + dot4I8Packed(codes[3][{{ row }}], x.w),
    {% endfor %}
  );
}

// The product of a block of a quad with a block of activations. `by_halves` says whether the two scales can differ.
fn multiply_bytes(low: Half, high: Half, scales: array<Scales, 2>, by_halves: bool, x: Block) -> vec4f {
  let first = dots_of(low, x.codes[0]);
  let second = dots_of(high, x.codes[1]);
  if by_halves {
    let scaled = scales[0].scale * vec4f(first) + scales[1].scale * vec4f(second);
    return scaled * x.scale + scales[0].offset * x.sums.x + scales[1].offset * x.sums.y;
  }
  return scales[0].scale * vec4f(first + second) * x.scale + scales[0].offset * (x.sums.x + x.sums.y);
}
{% endif %}

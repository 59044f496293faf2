// The noise of `draw` in `weft_cpu::sampling::noise`. A 64-bit number is a vec2u, with its low word first.

// The high word of a * b.
fn high_product(a: u32, b: u32) -> u32 {
  let x = vec2(a & 0xffff, a >> 16);
  let y = vec2(b & 0xffff, b >> 16);
  let middle = x.y * y.x + ((x.x * y.x) >> 16);
  return x.y * y.y + (middle >> 16) + ((x.x * y.y + (middle & 0xffff)) >> 16);
}

fn product(a: vec2u, b: vec2u) -> vec2u {
  return vec2(a.x * b.x, high_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

// x ^ (x >> shift)
fn fold(x: vec2u, shift: u32) -> vec2u {
  return x ^ vec2((x.x >> shift) | (x.y << (32 - shift)), x.y >> shift);
}

// The finaliser of SplitMix64.
fn scramble(x: vec2u) -> vec2u {
  let once = product(fold(x, 30), vec2(0x1ce4e5b9u, 0xbf58476du));
  return fold(product(fold(once, 27), vec2(0x133111ebu, 0x94d049bbu)), 31);
}

// The bits as a uniform number u, above 0 and at most 1.
fn fraction(bits: vec2u) -> f32 {
  return f32(bits.y) * 0x1p-32f + f32((bits.x & 0xfffff000) | 0x800) * 0x1p-64f;
}

// A token's Gumbel noise, -ln(-ln u).
fn gumbel(key: vec2u, token: u32) -> f32 {
  let bits = scramble(key ^ vec2(token, 0));
  if bits.y < 0x80000000 {
    return -log(-log(fraction(bits)));
  }
  // Winners have u near 1, where f32 has too few digits and a GPU's log too large an error. So take 1 - u from the
  // bits, and use the series of -ln u = 2 atanh(z).
  let rest = fraction(~bits);
  let z = rest / (2 - rest);
  var series = 0.0;
  for (var power = 13.0; power > 0; power -= 2) {
    series = series * z * z + 1 / power;
  }
  return -log(2 * z * series);
}

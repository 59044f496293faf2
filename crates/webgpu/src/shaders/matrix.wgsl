// Reads the matrices that `weft_quant::gpu_layout` packs. Each vector has a lane for each row of a quad. A block is 32
// columns, a half 16 and a group 4. The functions that end in a number are made once for each matrix.

const WIDTH = {{ width }}u;
const BLOCKS = (WIDTH + 31u) / 32u;

// A weight is `scale * code + offset`.
struct Scales {
  scale: vec4f,
  offset: vec4f,
}

// The words that one group of a quad is decoded from. Loading them is a step of its own, so that a kernel can do other work
// while they arrive. For a quantised type they are its two planes, its block's own bits, and the floats of nested scales.
alias Words = array<vec4u, 4>;

fn field(words: vec4u, first: u32, bits: u32) -> vec4u {
  return (words >> vec4u(first)) & vec4u((1u << bits) - 1u);
}

// One plane's `bits` bits of a group's codes, one code to a byte.
fn plane(words: vec4u, bits: u32, group: u32) -> vec4u {
  return (words >> vec4u(group * bits % 8u)) & vec4u(((1u << bits) - 1u) * 0x01010101u);
}

// The `bits` bits that a block has beside its codes, and more above them.
fn own_bits(words: Words, block: u32, bits: u32) -> vec4u {
  return words[2] >> vec4u(block * bits % 32u);
}

fn signed_byte(words: vec4u, index: u32) -> vec4f {
  return vec4f(bitcast<vec4i>(words << vec4u(24u - 8u * index)) >> vec4u(24u));
}

// WGSL lets `unpack2x16float` flush subnormals to zero, and in some models nearly all scales are subnormal.
fn keep_subnormals(unpacked: vec4f, bits: vec4u) -> vec4f {
  let size = vec4f(field(bits, 0u, 10u)) * 0x1p-24f;
  let subnormal = select(size, -size, field(bits, 15u, 1u) == vec4u(1u));
  return select(unpacked, subnormal, field(bits, 10u, 5u) == vec4u());
}

// The two F16 numbers in each word, as a vector of the low ones and a vector of the high ones.
fn halves(words: vec4u) -> mat2x4f {
  let rows = mat4x2f(
    unpack2x16float(words.x), unpack2x16float(words.y), unpack2x16float(words.z), unpack2x16float(words.w),
  );
  let unpacked = transpose(rows);
  return mat2x4f(keep_subnormals(unpacked[0], words), keep_subnormals(unpacked[1], words >> vec4u(16u)));
}

// Replaces the code in the byte at bit `first` by one of the 16 bytes of `table`. It selects, since drivers may put an array
// in slow memory.
fn level(table: vec4u, codes: vec4u, first: u32) -> vec4u {
  let odd = field(codes, first + 2u, 1u) == vec4u(1u);
  let low = select(table.xxxx, table.yyyy, odd);
  let high = select(table.zzzz, table.wwww, odd);
  let four = select(low, high, field(codes, first + 3u, 1u) == vec4u(1u));
  return ((four >> (field(codes, first, 2u) * 8u)) & vec4u(255u)) << vec4u(first);
}

// `sums + columns * x`, in an order that needs only multiply-adds.
fn accumulate(sums: vec4f, columns: mat4x4f, x: vec4f) -> vec4f {
  return sums + columns[0] * x.x + columns[1] * x.y + columns[2] * x.z + columns[3] * x.w;
}

{% for layout in matrices %}
{% set n = loop.index0 %}
// Any codebook, and then [panel][word of a row][quad of the panel].
var<storage> weights{{ n }}: array<vec4u>;

fn word{{ n }}(own_quad: u32, index: u32) -> vec4u {
  let quad = own_quad{{ " + expert_quad + arguments.offset" ~ n if experts }};
  return weights{{ n }}[{{ layout.first_panel }}u + (quad / 4u * {{ layout.row_words }}u + index) * 4u + quad % 4u];
}

{% if layout.is_float %}
fn fetch{{ n }}(quad: u32, block: u32, group: u32) -> Words {
  var words: Words;
  {% for nth in range(layout.bits // 8) %}
  words[{{ nth }}] = word{{ n }}(quad, (block * 8u + group) * {{ layout.bits // 8 }}u + {{ nth }}u);
  {% endfor %}
  return words;
}

fn columns{{ n }}(words: Words, block: u32, group: u32) -> mat4x4f {
  let a = words[0];
  let b = words[1];
  {% if layout.kind == "F32" %}
  return mat4x4f(bitcast<vec4f>(a), bitcast<vec4f>(b), bitcast<vec4f>(words[2]), bitcast<vec4f>(words[3]));
  {% elif layout.kind == "BF16" %}
  let shift = vec4u(16u);
  let mask = vec4u(0xffff0000u);
  return mat4x4f(
    bitcast<vec4f>(a << shift), bitcast<vec4f>(a & mask), bitcast<vec4f>(b << shift), bitcast<vec4f>(b & mask),
  );
  {% else %}
  return mat4x4f(halves(a)[0], halves(a)[1], halves(b)[0], halves(b)[1]);
  {% endif %}
}

// A group's weights, with a vector for each column.
fn weights_of{{ n }}(words: Words, block: u32, group: u32) -> mat4x4f {
  return columns{{ n }}(words, block, group);
}
{% else %}
// With a codebook, the indices take the place of the low plane, and any signs that of the high one.
{% set low_bits = layout.index_words or layout.low_bits %}
{% set high_bits = layout.bits - low_bits %}
fn fetch{{ n }}(quad: u32, block: u32, group: u32) -> Words {
  let first = block * {{ layout.bits }}u;
  var words: Words;
  words[0] = word{{ n }}(quad, first + group * {{ low_bits }}u / 8u);
  {% if high_bits > 0 %}
  words[1] = word{{ n }}(quad, first + {{ low_bits }}u + group * {{ high_bits }}u / 8u);
  {% endif %}
  {% if layout.scale_bits > 0 %}
  words[2] = word{{ n }}(quad, {{ layout.scales_at }}u + block * {{ layout.scale_bits }}u / 32u);
  {% endif %}
  {% if layout.blocks_per_strip > 1 %}
  words[3] = word{{ n }}(quad, {{ layout.floats_at }}u + block / {{ layout.blocks_per_strip }}u);
  {% endif %}
  return words;
}

{% if layout.high_bits is not none %}
// One group of an entry of the codebook.
fn entry{{ n }}(index: u32, group: u32) -> u32 {
  let word = {{ "index * 2u + group % 2u" if layout.index_words == 1 else "index" }};
  return weights{{ n }}[word / 4u][word % 4u];
}
{% endif %}

// A group's codes, as signed bytes.
fn codes{{ n }}(words: Words, block: u32, group: u32) -> vec4u {
  {% if layout.high_bits is not none %}
  let nth = group * {{ layout.index_words }}u / 2u;
  let high = field(own_bits(words, block, {{ layout.scale_bits }}u), 8u + nth * {{ layout.high_bits }}u, {{ layout.high_bits }}u);
  let index = field(words[0], nth % 4u * 8u, 8u) | (high << vec4u(8u));
  var codes = vec4u({% for lane in "xyzw" %}entry{{ n }}(index.{{ lane }}, group), {% endfor %});
  {% else %}
  var codes = plane(words[0], {{ low_bits }}u, group);
  {% endif %}
  {% if high_bits > 0 %}
  codes |= plane(words[1], {{ high_bits }}u, group) << vec4u({{ 3 if layout.index_words else low_bits }}u);
  {% endif %}
  {% if layout.levels %}
  const TABLE = vec4u({{ layout.levels | join("u, ") }}u);
  return level(TABLE, codes, 0u) | level(TABLE, codes, 8u) | level(TABLE, codes, 16u) | level(TABLE, codes, 24u);
  {% else %}
  return codes;
  {% endif %}
}

fn columns{{ n }}(words: Words, block: u32, group: u32) -> mat4x4f {
  let codes = codes{{ n }}(words, block, group);
  return mat4x4f(
    {% for byte in range(4) %}
    {% if layout.is_signed %}
    signed_byte(codes, {{ byte }}u),
    {% else %}
    vec4f(field(codes, {{ 8 * byte }}u, 8u)),
    {% endif %}
    {% endfor %}
  );
}

// The scales of one half of a block.
fn scales{{ n }}(words: Words, block: u32, half: u32) -> Scales {
  let own = own_bits(words, block, {{ layout.scale_bits }}u);
  {% if layout.blocks_per_strip == 1 %}
  let scale = halves(own)[0];
  let minimum = halves(own)[1];
  {% else %}
  let floats = halves(words[3]);
  {% if not layout.nested %}
  let scale = floats[0];
  {% elif layout.nibble_gain %}
  let nibble = field(own, {{ "4u * half" if layout.by_halves else "0u" }}, 4u);
  let scale = floats[0] * (vec4f(nibble) + 0.5) * {{ layout.nibble_gain }};
  {% elif layout.has_min and layout.by_halves %}
  let scale = floats[0] * vec4f(field(own, 8u * half, 4u));
  let minimum = floats[1] * vec4f(field(own, 8u * half + 4u, 4u));
  {% else %}
  let scale = floats[0] * signed_byte(own, {{ "half" if layout.by_halves else "0u" }});
  let minimum = floats[1] * vec4f(field(own, 8u, 8u));
  {% endif %}
  {% endif %}
  return Scales(scale, {{ "minimum" if layout.has_min else "scale * -" ~ layout.zero ~ ".0" }});
}

fn weights_of{{ n }}(words: Words, block: u32, group: u32) -> mat4x4f {
  let c = columns{{ n }}(words, block, group);
  let s = scales{{ n }}(words, block, group / 4u);
  return mat4x4f(
    s.scale * c[0] + s.offset, s.scale * c[1] + s.offset, s.scale * c[2] + s.offset, s.scale * c[3] + s.offset,
  );
}
{% endif %}
{% endfor %}

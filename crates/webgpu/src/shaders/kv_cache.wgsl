// One shard of a layer of the KV cache. An octet is eight dimensions of a head, which take one load.

const HEAD_VECTORS = {{ head_size // 4 }}u;
const OCTETS = HEAD_VECTORS / 2u;

{% set access = ", read_write" if writes_cache else "" %}
{% set octet_type = "vec2u" if is_quantized else "vec4u" %}
// [cell][head of the shard][OCTETS], as is `values`. A quantised head has one more, with its scale.
var<storage{{ access }}> keys: array<{{ octet_type }}>;
var<storage{{ access }}> values: array<{{ octet_type }}>;

fn first_octet(cell: u32, head: u32) -> u32 {
  return (cell * arguments.heads + head) * (OCTETS{{ " + 1u" if is_quantized }});
}

// Whether F16 holds numbers of these magnitudes. What it cannot hold is stored as a NaN, which reaches the outputs and is
// an error there.
fn fits(magnitudes: vec4u) -> bool {
  return all(magnitudes < vec4u(bitcast<u32>(65520.0f)));
}

// Magnitudes compare as integers do, and that way a NaN is the largest.
fn magnitudes_of(x: vec4f) -> vec4u {
  return bitcast<vec4u>(x) & vec4u(0x7fffffffu);
}

{% if is_quantized %}
fn widen(bytes: u32) -> vec4f {
  return vec4f(bitcast<vec4i>(vec4u(bytes) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}

fn narrow(x: vec4f, scale: f32, limit: f32) -> u32 {
  let levels = vec4i(clamp(round(x / scale), vec4f(-limit), vec4f(limit)));
  let bytes = (bitcast<vec4u>(levels) & vec4u(255u)) << vec4u(0u, 8u, 16u, 24u);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}
{% else %}
fn widen(halves: vec2u) -> vec4f {
  return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y));
}

// WGSL leaves open how packing rounds, and what it does beyond F16's range. This rounds to even.
fn narrow(x: vec4f) -> vec2u {
  let bits = bitcast<vec4u>(clamp(x, vec4f(-65504.0), vec4f(65504.0)));
  let rounded = bitcast<vec4f>((bits + 0xfffu + ((bits >> vec4u(13u)) & vec4u(1u))) & vec4u(0xffffe000u));
  return select(vec2u(0x7e007e00u), vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw)), fits(magnitudes_of(x)));
}
{% endif %}

{% for cache in ["keys", "values"] %}
// The two vectors of one octet of the head that starts at `first`.
fn read_{{ cache }}(first: u32, octet: u32) -> mat2x4f {
  let stored = {{ cache }}[first + octet];
  {% if is_quantized %}
  return mat2x4f(widen(stored.x), widen(stored.y)) * bitcast<f32>({{ cache }}[first + OCTETS].x);
  {% else %}
  return mat2x4f(widen(stored.xy), widen(stored.zw));
  {% endif %}
}

{% if writes_cache %}
// Only a quantised cache needs `largest`, whose lanes have the largest magnitudes in the whole head.
fn write_{{ cache }}(first: u32, octet: u32, x: mat2x4f, largest: vec4u) {
  {% if is_quantized %}
  // `ByteScale` explains these. The bounds lie between the quotients that occur, since a GPU divides inexactly.
  let most = bitcast<f32>(max(max(largest.x, largest.y), max(largest.z, largest.w)));
  let bits = bitcast<u32>(max(most / 111.9999, 0x1p-21f)) & 0xfff00000u;
  let scale = bitcast<f32>(bits);
  let limit = min(ceil(111.99 * bitcast<f32>(bits + 0x100000u) / scale) - 1.0, floor(65504.0 / scale));
  {{ cache }}[first + octet] = vec2u(narrow(x[0], scale, limit), narrow(x[1], scale, limit));
  if octet == 0u {
    {{ cache }}[first + OCTETS].x = select(0x7fc00000u, bits, fits(largest));
  }
  {% else %}
  {{ cache }}[first + octet] = vec4u(narrow(x[0]), narrow(x[1]));
  {% endif %}
}
{% endif %}
{% endfor %}

{% if new_keys is defined %}
// Writes an octet of a row's keys and values to the row's own cell.
fn store_octet(row: u32, head: u32, octet: u32) {
  let first = (arguments.first_head + head) * HEAD_VECTORS;
  let place = first_octet(entries[row].cells[arguments.cache], head);
  let at = first + 2u * octet;
  {% for cache, n in [("keys", new_keys), ("values", new_values)] %}
  measure{{ n }}(row, first, 0u);
  var largest_{{ cache }} = vec4u();
  {% if is_quantized %}
  for (var vector = first; vector < first + HEAD_VECTORS; vector++) {
    largest_{{ cache }} = max(largest_{{ cache }}, magnitudes_of(value{{ n }}(row, vector)));
  }
  {% endif %}
  write_{{ cache }}(place, octet, mat2x4f(value{{ n }}(row, at), value{{ n }}(row, at + 1u)), largest_{{ cache }});
  {% endfor %}
}
{% endif %}

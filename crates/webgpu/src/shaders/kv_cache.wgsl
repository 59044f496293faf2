// One shard of a layer of the KV cache. An octet is eight dimensions of a head, which as F16 take one 16-byte load.

const HEAD_VECTORS = {{ head_size // 4 }}u;
const OCTETS = HEAD_VECTORS / 2u;

{% set access = ", read_write" if writes_cache else "" %}
// [cell][head of the shard][OCTETS], as is `values`.
var<storage{{ access }}> keys: array<vec4u>;
var<storage{{ access }}> values: array<vec4u>;

fn first_octet(cell: u32, head: u32) -> u32 {
  return (cell * arguments.heads + head) * OCTETS;
}

fn widen(halves: vec2u) -> vec4f {
  return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y));
}

// WGSL leaves open how packing rounds, and what it does beyond F16's range. This rounds to even. What F16 cannot
// hold becomes a NaN, which reaches the outputs and is an error there.
fn narrow(x: vec4f) -> vec2u {
  let bits = bitcast<vec4u>(clamp(x, vec4f(-65504.0), vec4f(65504.0)));
  let rounded = bitcast<vec4f>((bits + 0xfffu + ((bits >> vec4u(13u)) & vec4u(1u))) & vec4u(0xffffe000u));
  let fits = all((bitcast<vec4u>(x) & vec4u(0x7fffffffu)) < vec4u(bitcast<u32>(65520.0f)));
  return select(vec2u(0x7e007e00u), vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw)), fits);
}

{% if new_keys is defined %}
// Writes an octet of a row's keys and values to the row's own cell.
fn store_octet(row: u32, head: u32, octet: u32) {
  let first = (arguments.first_head + head) * HEAD_VECTORS;
  let place = first_octet(entries[row].cell, head) + octet;
  let at = first + 2u * octet;
  {% for cache, n in [("keys", new_keys), ("values", new_values)] %}
  measure{{ n }}(row, first, 0u);
  {{ cache }}[place] = vec4u(narrow(value{{ n }}(row, at)), narrow(value{{ n }}(row, at + 1u)));
  {% endfor %}
}
{% endif %}

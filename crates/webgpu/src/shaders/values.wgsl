// The values that a kernel reads and writes, with the ops that were fused into it. For each value:
//
//   value<n>(row, at)             its vector number `at` in a row, loaded or computed
//   measure<n>(row, at, thread)   prepares the norms within it, for the run of columns that starts there
//   store<n>(row, at)             computes that vector and writes it
//
// With `shares_norms`, the whole workgroup calls `measure` together. Otherwise each thread does, as thread 0.

fn total_of(thread: u32, sums: vec4f) -> f32 {
  return dot({{ "sum_across(thread, sums, 1u)" if shares_norms else "sums" }}, vec4f(1.0));
}

{% for v in values %}
{% set n = loop.index0 %}
{% set a = "value" ~ v.operands[0] %}
{% set b = "value" ~ v.operands[1] %}
{% if v.op == "Given" %}
// The kernel's own result, which it puts here.
var<private> given{{ n }}: vec4f;
{% elif v.op == "ReadVectors" %}
var<storage> input_vectors: array<vec4f>;
{% elif v.op == "EndLayer" %}
// `buffers/interventions.rs` lays it out.
var<storage> interventions: array<vec4u>;
{% elif v.is_late %}
// An RMS norm only scales a row, so a mat-vec leaves that to the end. It sums the squares as it reads them.
var<private> squares: vec4f;
{% elif v.op == "Norm" %}
var<private> mean{{ n }}: f32;
var<private> factor{{ n }}: f32;
{% endif %}

fn value{{ n }}(row: u32, at: u32) -> vec4f {
  {% if v.op == "Loaded" %}
  return arena[arguments.place{{ n }} + row{{ " / COPIES" if experts }} * arguments.stride{{ n }} + at];
  {% elif v.op == "Given" %}
  return given{{ n }}{{ " + vectors[arguments.bias" ~ n ~ (" + expert_quad" if experts else "") ~ " + at]" if v.has_bias }}
    {{- " + arena[arguments.updates" ~ n ~ " + row * arguments.length" ~ n ~ " + at]" if v.is_adapted }};
  {% elif v.op == "Gather" %}
  return {{ a }}(entries[row].row, at);
  {% elif v.op == "Slice" %}
  return {{ a }}(row, arguments.first{{ n }} + at / {{ v.run }}u * {{ v.stride }}u + at % {{ v.run }}u);
  {% elif v.op == "Shuffle" %}
  var pattern = array({{ v.pattern | join("u, ") }}u);
  var picked: vec4f;
  for (var lane = 0u; lane < 4u; lane++) {
    let column = at / {{ v.run }}u * {{ v.stride }}u + pattern[at % {{ v.run }}u * 4u + lane];
    picked[lane] = {{ a }}(row, column / 4u)[column % 4u];
  }
  return picked;
  {% elif v.op == "Mix" %}
  var sum = vec4f();
  {% for slot in range(v.slots) %}
  sum += {{ a }}(row, {{ slot * v.run }}u + at) * {{ b }}(row, {{ slot // 2 }}u)[{{ slot % 2 * 2 + 1 }}];
  {% endfor %}
  return sum;
  {% elif v.function == "clamped_swiglu" %}
  return clamped_swiglu({{ a }}(row, at), {{ b }}(row, at));
  {% elif v.op == "Concat" %}
  if at < {{ v.run }}u {
    return {{ a }}(row, at);
  }
  return {{ b }}(row, at - {{ v.run }}u);
  {% elif v.op == "Add" %}
  return {{ a }}(row, at) + {{ b }}(row, at);
  {% elif v.op == "EndLayer" %}
  let record = entries[row].interventions;
  let counts = interventions[record];
  let layer = arguments.layer{{ n }};
  let vector = select(0u, interventions[record + 1u + counts.x + layer].x, layer < counts.y);
  return {{ a }}(row, at) + select(vec4f(), bitcast<vec4f>(interventions[vector + at]), vector > 0u);
{% elif v.op == "Scale" %}
  return {{ a }}(row, at) * bitcast<f32>(arguments.scale{{ n }});
  {% elif v.op == "Activate" %}
  return {{ v.function }}({{ a }}(row, at)){{ " * " ~ b ~ "(row, at)" if v.operands[1] is defined }};
  {% elif v.op == "Clamp" %}
  return clamp({{ a }}(row, at), vec4f(bitcast<f32>(arguments.least{{ n }})), vec4f(bitcast<f32>(arguments.most{{ n }})));
  {% elif v.op == "ReadVectors" %}
  let place = entries[row].vector_start + arguments.first{{ n }} + at;
  if place < entries[row].vector_end {
    return input_vectors[place];
  }
  return {{ a ~ "(row, at)" if v.operands[0] is defined else "vec4f()" }};
  {% elif v.op == "Rope" %}
  // Of a head's vectors, the first 2 * QUADS are rotated.
  const QUADS = {{ v.pairs // 4 }}u;
  const APART = {{ "QUADS" if v.pairs_halves else "1u" }};
  let vector = at % {{ v.run }}u;
  if vector >= 2u * QUADS {
    return {{ a }}(row, at);
  }
  let quad = {{ "vector % QUADS" if v.pairs_halves else "vector / 2u" }};
  let rotation = rotations[arguments.table{{ n }} + entries[row].row * QUADS + quad];
  let is_first = vector / APART % 2u == 0u;
  let partner = {{ a }}(row, select(at - APART, at + APART, is_first));
  return rotate({{ a }}(row, at), partner, is_first, rotation, {{ v.pairs_halves | lower }});
  {% elif v.op == "Norm" %}
  var x = {{ a }}(row, at);
  {% if v.is_late %}
  squares += x * x;
  {% else %}
  x = (x - mean{{ n }}) * factor{{ n }};
  {% endif %}
  {% if v.has_gain %}
  x *= vectors[arguments.gain{{ n }} + at % {{ v.run }}u];
  {% endif %}
  {% if v.has_bias %}
  x += vectors[arguments.bias{{ n }} + at % {{ v.run }}u];
  {% endif %}
  return x;
  {% endif %}
}

fn measure{{ n }}(row: u32, first: u32, thread: u32) {
  {% for operand in v.operands %}
  measure{{ operand }}(row, first, thread);
  {% endfor %}
  {% if v.op == "Norm" and not v.is_late %}
  const STEP = {{ "THREADS" if shares_norms else "1u" }};
  {% if v.centred %}
  var sums = vec4f();
  for (var at = thread; at < {{ v.run }}u; at += STEP) {
    sums += {{ a }}(row, first + at);
  }
  mean{{ n }} = total_of(thread, sums) / {{ 4 * v.run }}.0;
  {% endif %}
  var deviations = vec4f();
  for (var at = thread; at < {{ v.run }}u; at += STEP) {
    let x = {{ a }}(row, first + at) - mean{{ n }};
    deviations += x * x;
  }
  factor{{ n }} = inverseSqrt(total_of(thread, deviations) / {{ 4 * v.run }}.0 + {{ v.epsilon }});
  {% endif %}
}

{% if v.home %}
{% if v.home == "logits" %}
// [row][the vocabulary's size / 4, rounded up]
var<storage, read_write> logits: array<vec4f>;
{% endif %}
fn store{{ n }}(row: u32, at: u32) {
  {{ v.home }}[arguments.place{{ n }} + row * arguments.stride{{ n }} + at] = value{{ n }}(row, at);
}
{% endif %}
{% endfor %}

// What some families do to attention's scores besides scaling them, as `weft_core::plan::Scores` has it.

fn number_at(first: u32, index: u32) -> f32 {
  return vectors[first + index / 4u][index % 4u];
}

fn capped(scores: vec4f) -> vec4f {
  return {{ cap ~ " * hyperbolic_tangent(scores / " ~ cap ~ ")" if cap else "scores" }};
}

// `key` is an index into the row's list of cells.
fn bias_of(row: u32, head: u32, key: u32) -> f32 {
  {% if has_relative_bias %}
  let own = entries[row].index;
  let distance = min(max(own, key) - min(own, key), 127u);
  let bucket = 16u * u32(key > own) + select(firstLeadingBit(distance * distance) + 2u, distance, distance < 8u);
  return number_at(arguments.relative_bias, bucket * arguments.query_heads + head);
  {% else %}
  return 0.0;
  {% endif %}
}

// What a head's sink adds to the sum of weights that are relative to the score `highest`.
fn sink_weight(head: u32, highest: f32) -> f32 {
  return {{ "exp(min(number_at(arguments.sinks, head) - highest, 80.0))" if has_sinks else "0.0" }};
}

// A team is neighbouring threads that split a dot product, so that together they load consecutive bytes. Every subgroup
// has room for four. Without subgroups, each thread is a team by itself.

const TEAM = {{ team }}u;

fn team_sum(value: vec4f) -> vec4f {
  {% if subgroups %}
  let pair = value + subgroupShuffleXor(value, 1u);
  return pair + subgroupShuffleXor(pair, 2u);
  {% else %}
  return value;
  {% endif %}
}

// The gated delta rule, for the heads of one shard. A row of a head's matrix depends on no other, so a team takes one
// through all entries in order, and keeps it in registers for as long as one state continues.
//
// Workgroups: x is ROWS rows of the matrix, and y the head.

const THREADS = 64u;
const ROWS = THREADS / TEAM;
const SIZE = {{ head_size }}u;
const VECTORS = SIZE / 4u;
const KEY_HEADS = {{ key_heads }}u;
const VALUE_HEADS = {{ value_heads }}u;
const GATE_VECTORS = (VALUE_HEADS + 3u) / 4u;
const EPSILON: f32 = {{ epsilon }};
{% set own_vectors = range(head_size // 4 // team) %}

// [state][head of the shard][SIZE][VECTORS]
var<storage, read_write> states: array<vec4f>;

// Threads may not write parts of one vector, so the results meet here. Entries take the two halves in turn.
var<workgroup> recalled: array<f32, 2u * ROWS>;

// The sums of two vectors' lanes, over the team.
fn sums_of(a: vec4f, b: vec4f) -> vec2f {
  return team_sum(vec4f(dot(a, vec4f(1.0)), dot(b, vec4f(1.0)), 0.0, 0.0)).xy;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let head = arguments.first_head + id.y;
  let is_spare = id.x * ROWS + thread / TEAM >= SIZE;
  let matrix_row = min(id.x * ROWS + thread / TEAM, SIZE - 1u);
  let own = (id.y * SIZE + matrix_row) * VECTORS + thread % TEAM;
  let state_vectors = arguments.heads * SIZE * VECTORS;
  let rate = vectors[arguments.rates + head / 4u][head % 4u];
  let decay_bias = vectors[arguments.decay_bias + head / 4u][head % 4u];

  for (var row = 0u; row < header.rows;) {
    let old_state = entries[row].old_state;
    let new_state = entries[row].new_state;
    {% for i in own_vectors %}
    var state{{ i }} = vec4f();
    {% endfor %}
    if old_state != NO_STATE && !is_spare {
      {% for i in own_vectors %}
      state{{ i }} = states[old_state * state_vectors + own + {{ i }}u * TEAM];
      {% endfor %}
    }
    loop {
      // The input is [row][queries and keys of KEY_HEADS, values of VALUE_HEADS][VECTORS].
      let first = arguments.input + row * (2u * KEY_HEADS + VALUE_HEADS) * VECTORS;
      let query = first + {{ "head / (VALUE_HEADS / KEY_HEADS)" if is_grouped else "head % KEY_HEADS" }} * VECTORS + thread % TEAM;
      let key = query + KEY_HEADS * VECTORS;
      let value = arena[first + (2u * KEY_HEADS + head) * VECTORS + matrix_row / 4u][matrix_row % 4u];
      let gate = row * GATE_VECTORS + head / 4u;
      let fade = exp(rate * softplus(arena[arguments.decay + gate][head % 4u] + decay_bias));
      let strength = sigmoid(arena[arguments.beta + gate])[head % 4u];

      var dots = vec4f();
      var squares = vec4f();
      {% for i in own_vectors %}
      {
        let k = arena[key + {{ i }}u * TEAM];
        dots += state{{ i }} * k;
        squares += k * k;
      }
      {% endfor %}
      let of_key = sums_of(dots, squares);
      let key_length = sqrt(of_key.y + EPSILON);
      let change = strength * (value - fade * of_key.x / key_length) / key_length;

      dots = vec4f();
      squares = vec4f();
      {% for i in own_vectors %}
      {
        let q = arena[query + {{ i }}u * TEAM];
        state{{ i }} = fade * state{{ i }} + change * arena[key + {{ i }}u * TEAM];
        dots += state{{ i }} * q;
        squares += q * q;
      }
      {% endfor %}
      let of_query = sums_of(dots, squares);
      if thread % TEAM == 0u {
        recalled[row % 2u * ROWS + thread / TEAM] = of_query.x / sqrt((of_query.y + EPSILON) * f32(SIZE));
      }
      workgroupBarrier();
      let vector = id.x * ROWS / 4u + thread;
      if thread < ROWS / 4u && vector < VECTORS {
        let at = row % 2u * ROWS + 4u * thread;
        let result = vec4f(recalled[at], recalled[at + 1u], recalled[at + 2u], recalled[at + 3u]);
        arena[arguments.out + (row * VALUE_HEADS + head) * VECTORS + vector] = result;
      }

      row++;
      if row == header.rows || entries[row].old_state != new_state || entries[row].new_state != new_state {
        break;
      }
    }
    if !is_spare {
      {% for i in own_vectors %}
      states[new_state * state_vectors + own + {{ i }}u * TEAM] = state{{ i }};
      {% endfor %}
    }
  }
}

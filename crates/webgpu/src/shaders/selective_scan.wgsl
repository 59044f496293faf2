// Mamba 2's scan, for the heads of one shard. A workgroup takes eight channels through all entries in order. Its threads
// are [slice][half of the channels], and each keeps every 32nd number of their states in registers.
//
// Workgroups: x is eight channels of a head, and y the head.

const THREADS = 64u;
const HEADS = {{ heads }}u;
const HEAD_VECTORS = {{ head_size // 4 }}u;
const SIZE = {{ state_size }}u;
{% set own_numbers = range((state_size + 31) // 32) %}

// [state][head of the shard][HEAD_VECTORS / 2][SIZE][2]
var<storage, read_write> states: array<vec4f>;

fn of_head(first: u32, head: u32) -> f32 {
  return vectors[first + head / 4u][head % 4u];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let head = arguments.first_head + id.y;
  let vector = head * HEAD_VECTORS + 2u * id.x + thread % 2u;
  let own = (id.y * HEAD_VECTORS + 2u * id.x) * SIZE + thread;
  let state_vectors = arguments.heads * HEAD_VECTORS * SIZE;
  {% for i in own_numbers %}
  var state{{ i }} = vec4f();
  {% endfor %}

  for (var row = 0u; row < header.rows; row++) {
    let entry = entries[row];
    let continues = row > 0u && entries[row - 1u].new_state == entry.old_state;
    let is_overwritten = row + 1u < header.rows && entries[row + 1u].old_state == entry.new_state
      && entries[row + 1u].new_state == entry.new_state;
    let first = arguments.input + row * (HEADS * HEAD_VECTORS + SIZE / 2u);
    let x = arena[first + vector];
    let logit = arena[arguments.steps + row * ((HEADS + 3u) / 4u) + head / 4u][head % 4u];
    let step = softplus(logit + of_head(arguments.step_bias, head));
    let fade = exp(of_head(arguments.rates, head) * step);

    var sum = vec4f();
    {% for i in own_numbers %}
    if thread / 2u + {{ 32 * i }}u < SIZE {
      if entry.old_state == NO_STATE {
        state{{ i }} = vec4f();
      } else if !continues {
        state{{ i }} = states[entry.old_state * state_vectors + own + {{ i }}u * THREADS];
      }
      let shared_at = first + HEADS * HEAD_VECTORS + thread / 8u + {{ 8 * i }}u;
      state{{ i }} = fade * state{{ i }} + step * arena[shared_at][thread / 2u % 4u] * x;
      sum += state{{ i }} * arena[shared_at + SIZE / 4u][thread / 2u % 4u];
      if !is_overwritten {
        states[entry.new_state * state_vectors + own + {{ i }}u * THREADS] = state{{ i }};
      }
    }
    {% endfor %}
    sum = sum_across(thread, sum, 2u);
    if thread < 2u {
      arena[arguments.out + row * HEADS * HEAD_VECTORS + vector] = sum + of_head(arguments.skip, head) * x;
    }
  }
}

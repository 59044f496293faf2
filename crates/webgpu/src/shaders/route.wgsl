// Chooses the experts of one entry in each workgroup. Each expert counts those that beat it, which gives its slot.

const THREADS = 64u;
const COUNT = {{ count }}u;
const USED = {{ used }}u;
const SLOT_VECTORS = (USED + 1u) / 2u;

var<workgroup> logits: array<f32, COUNT>;
var<workgroup> weights: array<f32, COUNT>;
var<workgroup> merits: array<f32, COUNT>;
// [slot][expert, weight]
var<workgroup> slots: array<vec2f, 2u * SLOT_VECTORS>;

fn weight_of(logit: f32) -> f32 {
  {% if is_softmax %}
  var sum = 0.0;
  for (var other = 0u; other < COUNT; other++) {
    sum += exp(min(logits[other] - logit, 80.0));
  }
  return 1.0 / sum;
  {% else %}
  return sigmoid(vec4f(logit)).x;
  {% endif %}
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  for (var expert = thread; expert < COUNT; expert += THREADS) {
    logits[expert] = arena[arguments.logits + id.x * ((COUNT + 3u) / 4u) + expert / 4u][expert % 4u];
  }
  workgroupBarrier();
  for (var expert = thread; expert < COUNT; expert += THREADS) {
    weights[expert] = weight_of(logits[expert]);
    {% if has_bias %}
    merits[expert] = weights[expert] + vectors[arguments.bias + expert / 4u][expert % 4u];
    {% else %}
    merits[expert] = logits[expert];
    {% endif %}
  }
  workgroupBarrier();
  for (var expert = thread; expert < COUNT; expert += THREADS) {
    var slot = 0u;
    for (var other = 0u; other < COUNT; other++) {
      slot += u32(merits[other] > merits[expert] || (merits[other] == merits[expert] && other < expert));
    }
    if slot < USED {
      slots[slot] = vec2f(f32(expert), weights[expert]);
    }
  }
  workgroupBarrier();
  if thread < SLOT_VECTORS {
    var factor: f32 = {{ scale }};
    {% if epsilon is not none %}
    var sum: f32 = {{ epsilon }};
    for (var slot = 0u; slot < USED; slot++) {
      sum += slots[slot].y;
    }
    factor /= sum;
    {% endif %}
    let pair = vec4f(slots[2u * thread], slots[2u * thread + 1u]);
    arena[arguments.out + id.x * SLOT_VECTORS + thread] = pair * vec4f(1.0, factor, 1.0, factor);
  }
}

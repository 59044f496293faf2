// A reduction takes two phases. In the first, a workgroup for each slice of the row runs its ops up to and including
// the first filter: what a filter drops from a slice, it would drop from the whole row too. Only top-p must wait. In
// the second, one workgroup joins what is left, runs the ops from that filter on, and writes the result.
//
// Workgroups: x is the slice, or 0 in the second phase, and y the reduction.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let reduction = reductions[group.y];
  let slice = group.y * slice_count() + group.x;
  let in_slice = arguments.phase == 0;
  thread = index;
  list = slice * SLICE + thread;
  if in_slice {
    fill(reduction.row, group.x * SLICE);
  } else {
    join(slice);
  }

  var at = reduction.ops;
  while !in_slice && is_pointwise(at) {
    at = after(at);
  }
  for (; at < reduction.end; at = after(at)) {
    if is_pointwise(at) {
      run_pointwise(at);
      continue;
    }
    if !in_slice || program[at] != TOP_P {
      let softmax = run_filter(at, in_slice && reduction.wants_log_sum_exp != 0);
      if in_slice && thread == 0 {
        slices[slice].softmax = softmax;
      }
    }
    if in_slice {
      break;
    }
  }

  if in_slice {
    slices[slice].lengths[thread] = len | damage;
  } else {
    write_result(reduction, slice);
  }
}

// Starts the thread's list with every THREADS-th token of a slice.
fn fill(row: u32, first_token: u32) {
  for (var token = first_token + thread; token < min(first_token + SLICE, arguments.vocab_size); token += THREADS) {
    let bits = logits[row * arguments.row_length + token];
    if is_finite(bits) {
      push(Candidate(token, bitcast<f32>(bits)));
    } else {
      damage = DAMAGED;
    }
  }
}

// Appends the thread's lists of all slices to that of the first.
fn join(first_slice: u32) {
  for (var slice = 0u; slice < slice_count(); slice++) {
    let count = slices[first_slice + slice].lengths[thread];
    damage |= count & DAMAGED;
    for (var i = 0u; i < (count & ~DAMAGED); i++) {
      push(nth(slice * SLICE_DEPTH + i));
    }
  }
}

fn joined_softmax(first_slice: u32) -> Softmax {
  var joined = Softmax(LOWEST, 0);
  for (var slice = first_slice; slice < first_slice + slice_count(); slice++) {
    let part = slices[slice].softmax;
    let highest = max(joined.highest, part.highest);
    let total = joined.total * odds(joined.highest, highest) + part.total * odds(part.highest, highest);
    joined = Softmax(highest, total);
  }
  return joined;
}

var<workgroup> survivors: atomic<u32>;
var<workgroup> row_damage: atomic<u32>;

// Writes a `Summary`, the targets' logits and the survivors, as `Reduction::read` expects them.
fn write_result(reduction: Reduction, first_slice: u32) {
  let row = reduction.row * arguments.row_length;
  let target_count = reduction.ops - reduction.targets;
  let targets = reduction.result + 4;
  for (var i = thread; i < target_count; i += THREADS) {
    results[targets + i] = logits[row + program[reduction.targets + i]];
  }
  for (var i = 0u; i < len; i++) {
    let candidate = nth(i);
    let out = targets + target_count + 3 * atomicAdd(&survivors, 1);
    results[out] = candidate.token;
    results[out + 1] = bitcast<u32>(candidate.logit);
    results[out + 2] = logits[row + candidate.token];
  }
  atomicOr(&row_damage, damage);
  workgroupBarrier();
  if thread == 0 {
    results[reduction.result] = atomicLoad(&row_damage);
    results[reduction.result + 1] = atomicLoad(&survivors);
    if reduction.wants_log_sum_exp != 0 {
      let softmax = joined_softmax(first_slice);
      results[reduction.result + 2] = bitcast<u32>(softmax.highest);
      results[reduction.result + 3] = bitcast<u32>(softmax.total);
    }
  }
}

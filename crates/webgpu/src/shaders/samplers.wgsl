// The ops of `weft_core::sampling::SamplerOp`. The argument `at` is the word of the program at which an op starts.

const BIAS = 0u;
const PENALTIES = 1u;
const MASK = 2u;
const TEMPERATURE = 3u;
const TOP_K = 4u;
const TOP_P = 5u;
const WITHIN = 6u;
const DRAW = 7u;

fn after(at: u32) -> u32 {
  return at + program[at + 1];
}

fn operand(at: u32, index: u32) -> u32 {
  return program[at + 2 + index];
}

// Whether the op treats each token by itself. All others are filters.
fn is_pointwise(at: u32) -> bool {
  return program[at] <= TEMPERATURE;
}

fn run_pointwise(at: u32) {
  let count = drain();
  for (var i = 0u; i < count; i++) {
    let candidate = nth(i);
    let token = candidate.token;
    if program[at] == BIAS {
      let bias = look_up(at, 0, token);
      if is_finite(bias) {
        push(Candidate(token, candidate.logit + bitcast<f32>(bias)));
      }
    } else if program[at] == PENALTIES {
      push(penalised(at, candidate));
    } else if program[at] == TEMPERATURE {
      push(Candidate(token, candidate.logit / bitcast<f32>(operand(at, 0))));
    } else if ((operand(at, token / 32) >> (token % 32)) & 1) == 1 {
      push(candidate);
    }
  }
}

// From operand `first` on, the op has pairs of a token and a number. Finds a token's number by bisection, or returns 0.
fn look_up(at: u32, first: u32, token: u32) -> u32 {
  var low = 0u;
  var high = (program[at + 1] - 2 - first) / 2;
  while low < high {
    let middle = (low + high) / 2;
    let other = operand(at, first + 2 * middle);
    if other < token {
      low = middle + 1;
    } else if other > token {
      high = middle;
    } else {
      return operand(at, first + 2 * middle + 1);
    }
  }
  return 0;
}

fn penalised(at: u32, candidate: Candidate) -> Candidate {
  let settings = bitcast<vec3f>(vec3(operand(at, 0), operand(at, 1), operand(at, 2)));
  let unread = operand(at, 3);
  var count = look_up(at, 4 + unread, candidate.token);
  for (var i = 0u; i < unread; i++) {
    count += u32(results[operand(at, 4 + i)] == candidate.token);
  }
  if count == 0 {
    return candidate;
  }
  let damped = select(candidate.logit * settings.x, candidate.logit / settings.x, candidate.logit > 0);
  return Candidate(candidate.token, damped - (f32(count) * settings.y + settings.z));
}

// Runs a filter. Returns the highest logit before it and, if that is wanted, the total of the softmax.
fn run_filter(at: u32, wants_log_sum_exp: bool) -> Softmax {
  let kind = program[at];
  let first = operand(at, 0);
  let best = likeliest();
  var total = 0.0;
  if wants_log_sum_exp || kind == TOP_P {
    total = total_odds(best.logit);
  }

  if kind == WITHIN {
    keep_from(best.logit - bitcast<f32>(first));
  } else if kind == DRAW {
    keep_only(drawn(vec2(first, operand(at, 1)), best.logit));
  } else if kind == TOP_K && first == 1 {
    keep_only(best);
  } else {
    var goal = f32(first);
    if kind == TOP_P {
      let p = bitcast<f32>(first);
      // The tokens below this logit together hold less than the 1 - p that is dropped anyway.
      keep_from(best.logit + log(max((1 - p) * total / f32(2 * arguments.vocab_size), 1e-30)));
      // The likeliest has odds of 1, and always stays.
      goal = max(p * total, 0.5);
    }
    keep_until(goal, kind == TOP_P, best.logit);
  }
  return Softmax(best.logit, total);
}

fn keep_from(bar: f32) {
  let count = drain();
  for (var i = 0u; i < count; i++) {
    let candidate = nth(i);
    if candidate.logit >= bar {
      push(candidate);
    }
  }
}

fn keep_only(candidate: Candidate) {
  len = 0;
  if candidate.token != NO_TOKEN && candidate.token % THREADS == thread {
    push(candidate);
  }
}

// The Gumbel-max draw: the candidate with the highest sum of logit and noise.
fn drawn(key: vec2u, highest: f32) -> Candidate {
  var bid = NO_BID;
  for (var i = 0u; i < len; i++) {
    let candidate = nth(i);
    bid = higher(bid, Bid(candidate.logit - highest + gumbel(key, candidate.token), candidate));
  }
  return winner(bid);
}

fn swap(a: u32, b: u32) {
  let held = nth(a);
  put(a, nth(b));
  put(b, held);
}

// Keeps the fewest likeliest candidates whose count, or whose odds, reach `goal`. This is quickselect: each list starts
// with `sure` candidates that stay, and each attempt splits the rest at a pivot that a random thread names.
fn keep_until(goal: f32, by_odds: bool, highest: f32) {
  var sure = 0u;
  var reached = 0.0;
  for (var attempt = 0u; reached < goal; attempt++) {
    var bid = NO_BID;
    if sure < len {
      bid = Bid(f32(scramble(vec2(thread, attempt)).y), nth((sure + len) / 2));
    }
    let pivot = winner(bid);
    if pivot.token == NO_TOKEN {
      break;
    }
    let has_pivot = pivot.token == bid.candidate.token;
    if has_pivot {
      len--;
      swap((sure + len + 1) / 2, len);
    }

    var ahead = sure;
    var weight = 0.0;
    for (var i = sure; i < len; i++) {
      let candidate = nth(i);
      if is_likelier(candidate, pivot) {
        swap(i, ahead);
        ahead++;
        weight += select(1, odds(candidate.logit, highest), by_odds);
      }
    }
    let with_ahead = reached + sum(weight);
    if with_ahead >= goal {
      len = ahead;
      continue;
    }
    if has_pivot {
      swap(ahead, len);
      ahead++;
      len++;
    }
    sure = ahead;
    reached = with_ahead + select(1, odds(pivot.logit, highest), by_odds);
  }
  len = sure;
}

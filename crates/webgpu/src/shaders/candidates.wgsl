// The tokens that a reduction still considers, and what a workgroup computes over them. Each thread keeps a list of its
// own, so thinning them out needs no barrier.

const THREADS = 256u;
// A slice of the vocabulary gives each thread a list of this length.
const SLICE_DEPTH = 32u;
const SLICE = THREADS * SLICE_DEPTH;
const NO_TOKEN = 0xffffffffu;
const LOWEST = -3.4e38;

// The same as `weft_core::sampling::Reduction`, but with a row of `logits` in place of the output.
struct Reduction { row: u32, wants_log_sum_exp: u32, targets: u32, ops: u32, end: u32, result: u32 }
struct Candidate { token: u32, logit: f32 }
// What a softmax needs to know of some logits. `total` is the sum of exp(logit - highest).
struct Softmax { highest: f32, total: f32 }
// What the first phase leaves of one slice, beside its candidates.
struct Slice { softmax: Softmax, lengths: array<u32, THREADS> }

// [row][row_length], as bits, since a shader must not load an infinity or a NaN as a float.
var<storage> logits: array<u32>;
var<storage> reductions: array<Reduction>;
var<storage> program: array<u32>;
// [reduction][slice][SLICE_DEPTH][THREADS]
var<storage, read_write> candidates: array<Candidate>;
// [reduction][slice]
var<storage, read_write> slices: array<Slice>;
var<storage, read_write> results: array<u32>;

var<private> thread: u32;
// The thread's list has `len` candidates, THREADS apart, from `list` on.
var<private> list: u32;
var<private> len: u32;
// It is DAMAGED once the thread has met a logit that is not finite. Between the phases it is kept in a bit of the
// length.
var<private> damage: u32;
const DAMAGED = 0x80000000u;

fn slice_count() -> u32 {
  return (arguments.vocab_size + SLICE - 1) / SLICE;
}

fn nth(index: u32) -> Candidate {
  return candidates[list + index * THREADS];
}

fn put(index: u32, candidate: Candidate) {
  candidates[list + index * THREADS] = candidate;
}

fn push(candidate: Candidate) {
  put(len, candidate);
  len++;
}

// Empties the list and returns its length. Its candidates can still be read, and pushed back in order.
fn drain() -> u32 {
  let count = len;
  len = 0;
  return count;
}

// Ties go to the lower token.
fn is_likelier(a: Candidate, b: Candidate) -> bool {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

// A candidate that a thread puts forward, and the score by which it competes.
struct Bid { score: f32, candidate: Candidate }
const NO_BID = Bid(LOWEST, Candidate(NO_TOKEN, LOWEST));

fn higher(a: Bid, b: Bid) -> Bid {
  if is_likelier(Candidate(b.candidate.token, b.score), Candidate(a.candidate.token, a.score)) {
    return b;
  }
  return a;
}

var<workgroup> bids: array<Bid, THREADS>;
var<workgroup> terms: array<f32, THREADS>;

// Returns the candidate with the highest bid of all threads.
fn winner(bid: Bid) -> Candidate {
  bids[thread] = bid;
  for (var span = THREADS / 4; span > 0; span /= 4) {
    workgroupBarrier();
    if thread < span {
      let at = thread + vec4(0, 1, 2, 3) * span;
      bids[thread] = higher(higher(bids[at.x], bids[at.y]), higher(bids[at.z], bids[at.w]));
    }
  }
  return workgroupUniformLoad(&bids[0].candidate);
}

// Sums a term of each thread, always in the same order.
fn sum(term: f32) -> f32 {
  terms[thread] = term;
  for (var span = THREADS / 4; span > 0; span /= 4) {
    workgroupBarrier();
    if thread < span {
      let at = thread + vec4(0, 1, 2, 3) * span;
      terms[thread] = (terms[at.x] + terms[at.y]) + (terms[at.z] + terms[at.w]);
    }
  }
  return workgroupUniformLoad(&terms[0]);
}

fn likeliest() -> Candidate {
  var bid = NO_BID;
  for (var i = 0u; i < len; i++) {
    let candidate = nth(i);
    bid = higher(bid, Bid(candidate.logit, candidate));
  }
  return winner(bid);
}

// exp(logit - highest). The argument is bounded, since a GPU's exp may overflow on its way to 0.
fn odds(logit: f32, highest: f32) -> f32 {
  return exp(max(logit - highest, -104));
}

fn total_odds(highest: f32) -> f32 {
  var total = 0.0;
  for (var i = 0u; i < len; i++) {
    total += odds(nth(i).logit, highest);
  }
  return sum(total);
}

fn is_finite(bits: u32) -> bool {
  return (bits & 0x7f800000) != 0x7f800000;
}

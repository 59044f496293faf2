// Flash attention. A workgroup takes a bundle of queries through one part of their sequence, a tile of keys at a time,
// with a running softmax. A bundle's queries share a key head and belong to one run of rows. A pack is four of them, one
// to each lane of a vector, and has threads to itself.
//
// In each tile, a pack's teams first score the keys. Then its threads form slices, each of which takes some of the
// values, with a thread for each octet. That takes two barriers. Loads are written out eight at a time, before any is
// used: in a loop, each would wait for the one before.
//
// Workgroups: x is [bundle][key head], y the run, and z the part.

const TILE = {{ tile }}u;
const PACKS = {{ packs }}u;
// The keys of a tile that one team scores.
const OWN_KEYS = {{ own_keys }}u;
const PACK_THREADS = TILE * TEAM / OWN_KEYS;
const THREADS = PACKS * PACK_THREADS;
const BUNDLE = 4u * PACKS;
const SLICES = min(8u, PACK_THREADS / OCTETS);
// The query heads that share a key head.
const GROUP = {{ group }}u;
const LOWEST = -1e30;

// [row][query head][part][HEAD_VECTORS + 1]: the weighted values, then the highest score and the sum of the weights.
var<storage, read_write> parts: array<vec4f>;

// [BUNDLE][HEAD_VECTORS]. It holds the queries, and at the end their weighted sums of values.
var<workgroup> scratch: array<vec4f, BUNDLE * HEAD_VECTORS>;
// The softmax weights of this tile: [pack][key]. At the end, a pack's first two are its totals and its highest scores.
var<workgroup> weights: array<vec4f, PACKS * TILE>;
// Each query's highest score so far, as `ordered` gives it.
var<workgroup> highest_scores: array<atomic<u32>, BUNDLE>;

struct Bundle {
  head: u32,
  first_row: u32,
  // The number of its first query among those of the run, which are [row][GROUP].
  first: u32,
  count: u32,
}

// The row of one of a bundle's queries. A bundle that is not full repeats its last query.
fn row_of(bundle: Bundle, query: u32) -> u32 {
  return bundle.first_row + (bundle.first + min(query, bundle.count - 1u)) / GROUP;
}

fn head_of(bundle: Bundle, query: u32) -> u32 {
  return (arguments.first_head + bundle.head) * GROUP + (bundle.first + query) % GROUP;
}

fn attended_by(bundle: Bundle, query: u32) -> vec2u {
  return attended_by_row(row_of(bundle, query));
}

fn load_queries(bundle: Bundle, thread: u32) {
  for (var index = thread; index < bundle.count * OCTETS; index += THREADS) {
    let row = row_of(bundle, index / OCTETS);
    let first = head_of(bundle, index / OCTETS) * HEAD_VECTORS;
    measure{{ queries }}(row, first, 0u);
    for (var half = 0u; half < 2u; half++) {
      scratch[2u * index + half] = value{{ queries }}(row, first + index % OCTETS * 2u + half) * {{ scale }};
    }
  }
}

// Four dimensions of a pack's queries, with a column for each query.
fn query_pack(pack: u32, vector: u32) -> mat4x4f {
  let at = 4u * pack * HEAD_VECTORS + vector;
  return mat4x4f(
    scratch[at], scratch[at + HEAD_VECTORS], scratch[at + 2u * HEAD_VECTORS], scratch[at + 3u * HEAD_VECTORS],
  );
}

// A pack's scores for the key at `own` in `cells`. The thread's team takes its keys together, up to the one at `last`.
fn score(pack: u32, head: u32, own: u32, last: u32, member: u32) -> vec4f {
  let first = own - member % OWN_KEYS;
  {% for key in range(own_keys) %}
  let key{{ key }} = first_octet(cell_at(min(first + {{ key }}u, last)), head);
  var scores{{ key }} = vec4f();
  {% endfor %}
  for (var octet = member; octet < OCTETS && first <= last; octet += {{ octets_at_once }}u * TEAM) {
    {% for nth in range(octets_at_once) %}
    let octet{{ nth }} = min(octet + {{ nth }}u * TEAM, OCTETS - 1u);
    {% for key in range(own_keys) %}
    let numbers{{ nth }}_{{ key }} = read_keys(key{{ key }}, octet{{ nth }});
    {% endfor %}
    {% endfor %}
    {% for nth in range(octets_at_once) %}
    if OCTETS % ({{ octets_at_once }}u * TEAM) == 0u || octet + {{ nth }}u * TEAM < OCTETS {
      let low = query_pack(pack, 2u * octet{{ nth }});
      let high = query_pack(pack, 2u * octet{{ nth }} + 1u);
      {% for key in range(own_keys) %}
      scores{{ key }} += numbers{{ nth }}_{{ key }}[0] * low + numbers{{ nth }}_{{ key }}[1] * high;
      {% endfor %}
    }
    {% endfor %}
  }
  var scores = vec4f();
  {% for key in range(own_keys) %}
  scores = select(scores, team_sum(scores{{ key }}), member % OWN_KEYS == {{ key }}u);
  {% endfor %}
  return scores;
}

// Integers that compare as the floats do, since there are no atomics on floats.
fn ordered(x: vec4f) -> vec4u {
  return bitcast<vec4u>(x) ^ (bitcast<vec4u>(bitcast<vec4i>(x) >> vec4u(31u)) | vec4u(0x80000000u));
}

fn unordered(bits: vec4u) -> vec4f {
  return bitcast<vec4f>(bits ^ (bitcast<vec4u>(bitcast<vec4i>(~bits) >> vec4u(31u)) | vec4u(0x80000000u)));
}

fn outer(value: vec4f, weight: vec4f) -> mat4x4f {
  return mat4x4f(value * weight.x, value * weight.y, value * weight.z, value * weight.w);
}

fn faded(sums: mat4x4f, fade: vec4f) -> mat4x4f {
  return mat4x4f(sums[0] * fade.x, sums[1] * fade.y, sums[2] * fade.z, sums[3] * fade.w);
}

// Writes the outputs or, if the sequence was cut, this part's partial results for `merge.wgsl`.
fn write_results(bundle: Bundle, part: u32, thread: u32) {
  for (var index = thread; index < bundle.count * HEAD_VECTORS; index += THREADS) {
    let query = index / HEAD_VECTORS;
    let vector = index % HEAD_VECTORS;
    let place = row_of(bundle, query) * arguments.query_heads + head_of(bundle, query);
    let total = weights[query / 4u * TILE][query % 4u];
    let highest = weights[query / 4u * TILE + 1u][query % 4u];
    if header.splits == 1u {
      let with_sink = total + sink_weight(head_of(bundle, query), highest);
      arena[arguments.out + place * HEAD_VECTORS + vector] = scratch[index] / with_sink;
      continue;
    }
    let first = (place * header.splits + part) * (HEAD_VECTORS + 1u);
    parts[first + vector] = scratch[index];
    if vector == 0u {
      parts[first + HEAD_VECTORS] = vec4f(highest, total, 0.0, 0.0);
    }
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let run = entries[id.y];
  let first = header.first_attending * GROUP + id.x / arguments.heads * BUNDLE;
  let run_queries = (run.run_end - run.run_start) * GROUP;
  if first >= run_queries {
    return;
  }
  let bundle = Bundle(id.x % arguments.heads, run.run_start, first, min(BUNDLE, run_queries - first));
  let list = list_of(run.run_start);
  let attended = vec2u(attended_by(bundle, 0u).x, attended_by(bundle, BUNDLE).y);
  let part_length = ((attended.y - attended.x - 1u) / (TILE * header.splits) + 1u) * TILE;
  let start = attended.x + id.z * part_length;
  let end = min(start + part_length, attended.y);

  load_queries(bundle, thread);
  {% if new_keys is defined %}
  // In a step of generation only the row itself sees its new cell, so the part that ends with that cell stores it.
  if start < end && end == attended.y && thread < OCTETS {
    store_octet(run.run_start, bundle.head, thread);
  }
  storageBarrier();
  {% endif %}
  workgroupBarrier();

  let pack = thread / PACK_THREADS;
  let slice = thread % PACK_THREADS / OCTETS;
  let octet = thread % PACK_THREADS % OCTETS;
  let own_key = thread % PACK_THREADS / TEAM * OWN_KEYS + thread % OWN_KEYS;
  // If a team has fewer keys than threads, the others only repeat them.
  let is_owner = thread % TEAM < OWN_KEYS;
  {% for lane in range(4) %}
  let range{{ lane }} = attended_by(bundle, 4u * pack + {{ lane }}u);
  {% endfor %}
  let starts = vec4u(range0.x, range1.x, range2.x, range3.x);
  let ends = min(vec4u(range0.y, range1.y, range2.y, range3.y), vec4u(end));
  var highest = vec4f(LOWEST);
  var totals = vec4f();
  // The weighted sums of the octet's two vectors, with a column for each query.
  var low = mat4x4f();
  var high = mat4x4f();

  for (var tile = start; tile < end; tile += TILE) {
    let key = tile + own_key;
    let is_seen = (vec4u(key) >= starts) & (vec4u(key) < ends);
    var scores = capped(score(pack, bundle.head, list + key, list + end - 1u, thread % TEAM));
    {% for lane in range(4) if has_relative_bias %}
    scores[{{ lane }}] += bias_of(row_of(bundle, 4u * pack + {{ lane }}u), head_of(bundle, 4u * pack + {{ lane }}u), key);
    {% endfor %}
    scores = select(vec4f(LOWEST), scores, is_seen);
    {% for lane in range(4) %}
    if is_owner && scores[{{ lane }}] > highest[{{ lane }}] {
      atomicMax(&highest_scores[4u * pack + {{ lane }}u], ordered(scores)[{{ lane }}]);
    }
    {% endfor %}
    workgroupBarrier();

    let before = highest;
    highest = unordered(max(ordered(before), vec4u(
      {% for lane in range(4) %}
      atomicLoad(&highest_scores[4u * pack + {{ lane }}u]),
      {% endfor %}
    )));
    if is_owner {
      weights[pack * TILE + own_key] = select(vec4f(), exp(scores - highest), is_seen);
    }
    workgroupBarrier();

    if slice < SLICES {
      let fade = exp(before - highest);
      totals *= fade;
      low = faded(low, fade);
      high = faded(high, fade);
      let count = min(TILE, end - tile);
      for (var first = slice; first < count; first += 8u * SLICES) {
        {% for nth in range(8) %}
        let own{{ nth }} = min(first + {{ nth }}u * SLICES, count - 1u);
        let numbers{{ nth }} = read_values(first_octet(cell_at(list + tile + own{{ nth }}), bundle.head), octet);
        {% endfor %}
        {% for nth in range(8) %}
        let weight{{ nth }} = select(vec4f(), weights[pack * TILE + own{{ nth }}], first + {{ nth }}u * SLICES < count);
        totals += weight{{ nth }};
        low += outer(numbers{{ nth }}[0], weight{{ nth }});
        high += outer(numbers{{ nth }}[1], weight{{ nth }});
        {% endfor %}
      }
    }
  }

  // The slices add their sums one after another, so that the order is always the same.
  for (var turn = 0u; turn < SLICES; turn++) {
    workgroupBarrier();
    if slice == turn {
      {% for lane in range(4) %}
      let at{{ lane }} = (4u * pack + {{ lane }}u) * HEAD_VECTORS + 2u * octet;
      scratch[at{{ lane }}] = select(vec4f(), scratch[at{{ lane }}], turn > 0u) + low[{{ lane }}];
      scratch[at{{ lane }} + 1u] = select(vec4f(), scratch[at{{ lane }} + 1u], turn > 0u) + high[{{ lane }}];
      {% endfor %}
      if octet == 0u {
        weights[pack * TILE] = select(vec4f(), weights[pack * TILE], turn > 0u) + totals;
        weights[pack * TILE + 1u] = highest;
      }
    }
  }
  workgroupBarrier();
  write_results(bundle, id.z, thread);
}

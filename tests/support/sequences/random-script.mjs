// Writes a random script of calls on one context, with the outcome that expected-state.mjs gives of each.

import { times } from "../numbers.mjs";
import { seeded } from "../random.mjs";
import * as model from "./expected-state.mjs";

export const SEQUENCES = 4;
const IDS = times(SEQUENCES, (id) => id);

/**
 * Each item of the script has a `call` and its `args`. It is then either `refused` with a code, cut short by an
 * `abort`, or succeeds; `ranges` are those of all sequences afterwards. A decode's `rows` list, for each flagged entry,
 * its sequences as they are just after it. Without `edits`, sequences only grow and go back.
 */
export function randomScript({ seed, length, contextSize, canRewind = true, canShift = canRewind, edits = true }) {
  const { int, pick } = seeded(seed);
  const oneIn = (n) => int(n) === 0;
  const saved = [];
  let sequences = IDS.map(() => model.EMPTY);

  const positionIn = (id) => (oneIn(8) ? int(30) : (pick(sequences[id].cells)?.pos ?? 0));
  const spanIn = (id) => [positionIn(id), positionIn(id)].sort((a, b) => a - b);
  const only = (id, make) => () => sequences.with(id, make());

  /** A recurrent model allows all of a sequence or none of it. */
  function part(id, next) {
    const isPart = ![0, sequences[id].cells.length].includes(next.cells.length);
    if (isPart && !canRewind) throw new model.Refusal("unsupported");
    return next;
  }

  function randomEntry(held, { careless, count }) {
    const id = pick(IDS);
    const sharers = IDS.filter(
      (other) => other !== id && ((careless && oneIn(6)) || model.canShare(held[id], held[other])),
    );
    const range = model.rangeOf(held[id]);
    const pos = careless && oneIn(6) ? int(30) : pick([undefined, range ? range.max + 1 : int(5)]);
    return { token: int(256), pos, seq: [id, ...sharers.filter(() => oneIn(2))], logits: int(count + 1) < 4 };
  }

  function decode() {
    const [entries, rows, careless, count] = [[], [], oneIn(8), 1 + int(pick([3, contextSize / 2]))];
    let [held, refusal] = [sequences];
    while (entries.length < count && !refusal) {
      const entry = randomEntry(held, { careless, count });
      entries.push(entry);
      try {
        held = model.append(held, entry);
        if (entry.logits) rows.push(entry.seq.map((id) => held[id]));
      } catch (error) {
        refusal = error;
      }
    }
    function outcome() {
      if (model.countCells(sequences) + entries.length > contextSize) throw new model.Refusal("context-full");
      if (refusal) throw refusal;
      return held;
    }
    return { call: "decode", args: entries, rows, outcome };
  }

  const abortedDecode = () => ({ ...decode(), abort: pick(["at once", "on first progress", "on last progress"]) });

  function remove(id) {
    const span = pick([[], [positionIn(id)], [positionIn(id)], edits ? spanIn(id) : []]);
    return {
      call: "remove",
      args: [id, ...span],
      outcome: only(id, () => part(id, model.remove(sequences[id], ...span))),
    };
  }

  function copy(id) {
    const [target, span] = [pick(IDS), pick([[], [], [0, positionIn(id)], edits ? spanIn(id) : []])];
    const outcome = only(target, () => part(id, model.slice(sequences[id], ...span)));
    return { call: "copy", args: [id, target, ...span], outcome };
  }

  function shift(id) {
    const args = [...pick([spanIn(id), [positionIn(id), 1000], [0, 1000]]), int(9) - 4];
    function shifted() {
      if (!canShift) throw new model.Refusal("unsupported");
      return model.shift(sequences[id], ...args);
    }
    return { call: "shift", args: [id, ...args], outcome: only(id, shifted) };
  }

  function save(id) {
    return { call: "save", args: [id], slot: saved.push(sequences[id]) - 1, outcome: () => sequences };
  }

  function restore(id) {
    if (saved.length === 0) return save(id);
    const slot = int(saved.length);
    return { call: "restore", args: [id], slot, outcome: only(id, () => model.restored(saved[slot])) };
  }

  function empty(id) {
    if (oneIn(3)) return { call: "clear", args: [], outcome: () => IDS.map(() => model.EMPTY) };
    return {
      call: "keep",
      args: [id],
      outcome: () => IDS.map((other) => (other === id ? sequences[id] : model.EMPTY)),
    };
  }

  function invalid(id) {
    const good = { token: 1, seq: [id] };
    const [code, call, ...args] = pick([
      ["invalid-batch", "decode"],
      ["invalid-batch", "decode", good, { token: 1e6, seq: [id] }],
      ["invalid-batch", "decode", good, { token: 1, seq: [SEQUENCES] }],
      ["invalid-argument", "remove", id, -1],
      ["invalid-argument", "copy", SEQUENCES, id],
      ["invalid-argument", "keep", SEQUENCES],
      ["invalid-state", "restore", id, new Uint8Array(40)],
    ]);
    function outcome() {
      throw new model.Refusal(code);
    }
    return { call, args, outcome };
  }

  const kinds = [
    ...times(7, () => decode),
    abortedDecode,
    remove,
    remove,
    copy,
    copy,
    ...(edits ? [shift, shift] : []),
  ];
  return times(length, () => {
    const { outcome, ...step } = pick(oneIn(5) ? [save, restore, restore, empty, invalid] : kinds)(pick(IDS));
    try {
      const next = outcome();
      if (model.countCells(next) > contextSize) throw new model.Refusal("context-full");
      if (!step.abort) sequences = next;
    } catch (error) {
      if (!(error instanceof model.Refusal)) throw error;
      Object.assign(step, { refused: error.code, abort: undefined });
    }
    if (step.refused || step.abort) delete step.rows;
    return { ...step, awaited: oneIn(3), ranges: sequences.map(model.rangeOf) };
  });
}

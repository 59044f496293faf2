// Joins two copies of a conversation, such as the stored one and one from a file, so that it has each turn once.

import { type Conversation, isBlank, picturesOf, type Turn, turnsByParent } from "./conversation.js";

const reasoningOf = (turn: Turn): string => (turn.role === "assistant" && turn.reasoning) || "";

const picturesIn = (turn: Turn): string => String(picturesOf(turn).map(({ id }) => id));

const saySame = (a: Turn, b: Turn): boolean =>
  a.role === b.role && a.content === b.content && reasoningOf(a) === reasoningOf(b) && picturesIn(a) === picturesIn(b);

/** Whether `early` is a copy of the answer `late` that was taken while it was being written. */
function grewInto(early: Turn, late: Turn): boolean {
  if (early.role !== "assistant" || late.role !== "assistant" || early.id !== late.id || early.end) return false;
  if (saySame(early, late)) return !!late.end;
  return late.content.startsWith(early.content) && reasoningOf(late).startsWith(reasoningOf(early));
}

function areSameTurn(a: Turn, b?: Turn): boolean {
  return a.id === b?.id && (saySame(a, b) || grewInto(a, b) || grewInto(b, a));
}

/**
 * Finds one of their turns among our versions at its place. Copies that were made apart may know a turn by different
 * ids, so the same words count too, unless they have that version of ours besides.
 */
function twinOf(turn: Turn, versions: Turn[], theirs: ReadonlyMap<string, Turn>): Turn | undefined {
  return (
    versions.find((own) => areSameTurn(own, turn)) ??
    versions.find((own) => saySame(own, turn) && !areSameTurn(own, theirs.get(own.id)))
  );
}

/**
 * Adds to `ours` what only `theirs` has. A turn that differs becomes a further version, and nothing of ours is lost.
 * The result depends on the two copies alone, and is `ours` itself if there is nothing to add.
 */
export function merge(ours: Conversation, theirs: Conversation): Conversation {
  if (ours.turns.length === 0) return theirs;
  const byParent = turnsByParent(ours);
  const [turns, theirTurns] = [ours, theirs].map(({ turns }) => new Map(turns.map((turn) => [turn.id, turn])));
  const theirParents = new Set(theirs.turns.map(({ parent }) => parent));
  /** From each of their ids to the one that the turn has in the result. */
  const ids = new Map([[theirs.id, ours.id]]);
  let changed = false;

  for (const turn of theirs.turns) {
    const parent = ids.get(turn.parent) ?? turn.parent;
    const versions = byParent.get(parent) ?? [];
    // A blank answer only held a place, which one of ours has taken.
    if (isBlank(turn) && versions.length > 0 && !theirParents.has(turn.id)) continue;
    const twin = twinOf(turn, versions, theirTurns);
    let id = twin?.id ?? turn.id;
    while (!twin && turns.has(id)) id += "+";
    ids.set(turn.id, id);
    if (twin && !grewInto(twin, turn)) continue;
    turns.set(id, { ...turn, id, parent });
    changed = true;
  }
  if (!changed) return ours;

  const choices = theirs.turns
    .filter(({ id, parent }) => theirs.chosen[parent] === id && ids.has(id))
    .map(({ id, parent }) => [ids.get(parent) ?? parent, ids.get(id)!] as const);
  return {
    id: ours.id,
    updated: Math.max(ours.updated, theirs.updated),
    turns: [...turns.values()],
    chosen: { ...Object.fromEntries(choices), ...ours.chosen },
  };
}

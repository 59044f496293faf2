// Joins two copies of a conversation, such as the stored one and one from a file, so that it has each turn once.

import { type Conversation, type Turn, turnsByParent } from "./conversation.js";

const reasoningOf = (turn: Turn): string => (turn.role === "assistant" && turn.reasoning) || "";

const saySame = (a: Turn, b: Turn): boolean =>
  a.role === b.role && a.content === b.content && reasoningOf(a) === reasoningOf(b);

/** Whether `early` is a copy of the answer `late` that was taken while it was being written. */
function grewInto(early: Turn, late: Turn): boolean {
  if (early.role !== "assistant" || late.role !== "assistant" || early.id !== late.id || early.end) return false;
  if (saySame(early, late)) return !!late.end;
  return late.content.startsWith(early.content) && reasoningOf(late).startsWith(reasoningOf(early));
}

/** Finds `turn` among the versions at its place. Copies that were made apart may know one turn by different ids. */
function twinOf(turn: Turn, versions: Turn[]): Turn | undefined {
  const isSameTurn = (own: Turn) =>
    own.id === turn.id && (saySame(own, turn) || grewInto(own, turn) || grewInto(turn, own));
  return versions.find(isSameTurn) ?? versions.find((own) => saySame(own, turn));
}

/**
 * Adds to `ours` what only `theirs` has. A turn that differs becomes a further version, and nothing of ours is lost.
 * The result depends on the two copies alone, and is `ours` itself if there is nothing to add.
 */
export function merge(ours: Conversation, theirs: Conversation): Conversation {
  if (ours.turns.length === 0) return theirs;
  const byParent = turnsByParent(ours);
  const turns = new Map(ours.turns.map((turn) => [turn.id, turn]));
  /** From each of their ids to the one that the turn has in the result. */
  const ids = new Map([[theirs.id, ours.id]]);
  let changed = false;

  for (const turn of theirs.turns) {
    const parent = ids.get(turn.parent) ?? turn.parent;
    const twin = twinOf(turn, byParent.get(parent) ?? []);
    let id = twin?.id ?? turn.id;
    while (!twin && turns.has(id)) id += "+";
    ids.set(turn.id, id);
    if (twin && !grewInto(twin, turn)) continue;
    turns.set(id, { ...turn, id, parent });
    changed = true;
  }
  if (!changed) return ours;

  const choices = theirs.turns
    .filter(({ id, parent }) => theirs.chosen[parent] === id)
    .map(({ id, parent }) => [ids.get(parent) ?? parent, ids.get(id)!] as const);
  return {
    id: ours.id,
    updated: Math.max(ours.updated, theirs.updated),
    turns: [...turns.values()],
    chosen: { ...Object.fromEntries(choices), ...ours.chosen },
  };
}

// A conversation, and the changes that can be made to one. Each gives a new conversation, and leaves the old alone.
//
// A conversation is a tree, kept as a flat list. Editing a question or regenerating an answer adds a turn beside the
// old one, and the turns that share a parent are each other's versions. One branch is shown, and only that goes to the
// model. No change removes anything that a visitor or a model has written.

/** Its file is stored apart from the conversation, under this id. */
export interface Picture {
  id: string;
  name: string;
}

export interface Question {
  role: "user";
  content: string;
  pictures?: readonly Picture[];
}

export interface TokenProbability {
  /** The token's UTF-8 bytes, which may be only a part of a character. */
  bytes: number[];
  logprob: number;
}

export interface Answer {
  role: "assistant";
  content: string;
  reasoning?: string;
  /** The model's name, as the page shows it. It is empty until a model has begun to answer. */
  model: string;
  /** How many of the conversation's first messages the model had no room for, in a context of this size. */
  unseen?: { messages: number; contextSize: number };
  /** Absent while the reply is being written, and if it was cut off: by the visitor, a failure or a closed page. */
  end?: {
    reason: "finished" | "max-tokens" | "context-full";
    tokens: number;
    tokensPerSecond: number;
    promptTokens: number;
    reusedTokens: number;
  };
  /** The tokens and their alternatives, if token probabilities were switched on. */
  tokens?: (TokenProbability & { top: TokenProbability[] })[];
}

export type Message = Question | Answer;

export type Turn<Kind extends Message = Message> = Kind & {
  id: string;
  /** The id of the turn that this one follows. For a first question, that of the conversation. */
  parent: string;
};

export interface Conversation {
  id: string;
  /** When a reply was last asked for, in milliseconds since the epoch. */
  updated: number;
  /** All turns of all branches, oldest first. So a turn always comes after its parent. */
  turns: readonly Turn[];
  /** From the id of a parent to that of the version that is shown after it. Without an entry, the newest is shown. */
  chosen: Readonly<Record<string, string>>;
}

/** A turn of the shown branch, with all its versions (itself included), oldest first. */
export interface ShownTurn {
  turn: Turn;
  versions: Turn[];
}

/** A conversation's id stands in the page's address and in storage keys, so it has only these characters. */
export const ID_PATTERN = /^[\w-]{1,64}$/;

export function newId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("");
}

export const emptyConversation = (id: string): Conversation => ({ id, updated: 0, turns: [], chosen: {} });

/** An answer that has not begun. It holds its question's place, so that questions and answers always alternate. */
export function blankAnswer(question: string): Turn<Answer> {
  return { role: "assistant", content: "", model: "", id: newId(), parent: question };
}

export const isBlank = (turn: Turn): boolean =>
  turn.role === "assistant" && !turn.content && !turn.reasoning && !turn.end;

export const picturesOf = (message: Message): readonly Picture[] => (message.role === "user" && message.pictures) || [];

/** The ids of the pictures in all of its branches. */
export const pictureIds = ({ turns }: Conversation): Set<string> =>
  new Set(turns.flatMap(picturesOf).map(({ id }) => id));

export function turnsByParent({ turns }: Conversation): Map<string, Turn[]> {
  const byParent = new Map<string, Turn[]>();
  for (const turn of turns) {
    const versions = byParent.get(turn.parent);
    if (versions) versions.push(turn);
    else byParent.set(turn.parent, [turn]);
  }
  return byParent;
}

function shownAmong(versions: Turn[], { chosen }: Conversation): Turn | undefined {
  return versions.find(({ id, parent }) => id === chosen[parent]) ?? versions.at(-1);
}

export function firstQuestion(conversation: Conversation): Turn | undefined {
  const versions = conversation.turns.filter(({ parent }) => parent === conversation.id);
  return shownAmong(versions, conversation);
}

export function shownBranch(conversation: Conversation): ShownTurn[] {
  const byParent = turnsByParent(conversation);
  const branch: ShownTurn[] = [];
  for (let versions = byParent.get(conversation.id); versions;) {
    const turn = shownAmong(versions, conversation)!;
    branch.push({ turn, versions });
    // Each parent is visited once, so the loop ends even for a damaged record whose turns form a cycle.
    byParent.delete(turn.parent);
    versions = byParent.get(turn.id);
  }
  return branch;
}

/** The turns from the first question to the one with this id. It is empty if there is no such turn. */
export function pathTo({ turns }: Conversation, id: string): Turn[] {
  const path: Turn[] = [];
  for (const turn of turns.toReversed()) if (turn.id === (path.at(-1)?.parent ?? id)) path.push(turn);
  return path.reverse();
}

/** Puts a turn and its ancestors on the shown branch. After it come the turns that were last shown there. */
export function withShown(conversation: Conversation, id: string): Conversation {
  const byParent = turnsByParent(conversation);
  const choices = pathTo(conversation, id)
    .filter(({ parent }) => byParent.get(parent)!.length > 1)
    .map(({ parent, id }) => [parent, id] as const);
  return { ...conversation, chosen: { ...conversation.chosen, ...Object.fromEntries(choices) } };
}

export interface Exchange {
  content: string;
  pictures?: readonly Picture[];
  /** The blank answer, whose `parent` is the id that the question gets. */
  answer: Turn<Answer>;
  /** The id of the question that this one is a further version of. Without one, it goes at the shown branch's end. */
  edits?: string;
  time: number;
}

/** Adds a question with its blank answer, and shows them. */
export function withExchange(
  conversation: Conversation,
  { content, pictures = [], answer, edits, time }: Exchange,
): Conversation {
  const { turns } = conversation;
  // A change that could not be stored is tried again, and an import may have brought its turns meanwhile.
  if (turns.some(({ id }) => id === answer.parent)) return conversation;
  const parent =
    turns.find(({ id }) => id === edits)?.parent ?? shownBranch(conversation).at(-1)?.turn.id ?? conversation.id;
  const question: Turn = { role: "user", content, ...(pictures.length > 0 && { pictures }), id: answer.parent, parent };
  return withShown({ ...conversation, updated: time, turns: [...turns, question, answer] }, answer.id);
}

/**
 * Puts in an answer as far as it has been written. A new one is shown after its question, and takes the place of a
 * blank answer that nothing follows.
 */
export function withAnswer(conversation: Conversation, answer: Turn<Answer>, time: number): Conversation {
  const { turns, chosen, updated } = conversation;
  const index = turns.findIndex(({ id }) => id === answer.id);
  if (index >= 0) return { ...conversation, turns: turns.with(index, answer) };
  if (!turns.some(({ id }) => id === answer.parent)) return conversation;

  const parents = new Set(turns.map(({ parent }) => parent));
  const givesWay = (turn: Turn) => turn.parent === answer.parent && isBlank(turn) && !parents.has(turn.id);
  return {
    ...conversation,
    updated: Math.max(updated, time),
    turns: [...turns.filter((turn) => !givesWay(turn)), answer],
    chosen: { ...chosen, [answer.parent]: answer.id },
  };
}

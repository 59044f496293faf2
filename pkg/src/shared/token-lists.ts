// Reads what a preprocessor makes of several texts. `src/tasks/token_lists.rs` lays out the format.

export type TokenLists = Uint32Array<ArrayBuffer>;

export interface TokenList {
  tokens: Uint32Array;
  /** What this means depends on the task. */
  number: number;
}

export function listsIn(words: TokenLists): TokenList[] {
  const lists: TokenList[] = [];
  for (let offset = 0; offset < words.length; offset += 2 + words[offset]) {
    lists.push({ tokens: words.subarray(offset + 2, offset + 2 + words[offset]), number: words[offset + 1] });
  }
  return lists;
}

export const tokenCount = (lists: readonly TokenList[]): number =>
  lists.reduce((count, { tokens }) => count + tokens.length, 0);

/** The entries that continuations take. The last token of each is only scored, never decoded. */
export const entriesOf = (continuations: readonly TokenList[]): number =>
  continuations.reduce((count, { tokens }) => count + Math.max(0, tokens.length - 1), 0);

export function joinWords(parts: readonly ArrayLike<number>[]): TokenLists {
  const words = new Uint32Array(parts.reduce((total, { length }) => total + length, 0));
  let filled = 0;
  for (const part of parts) {
    words.set(part, filled);
    filled += part.length;
  }
  return words;
}

/** Cuts items into runs whose sizes add up to at most `most`, unless one item alone is larger. There is at least one run. */
export function partsOf<T>(items: readonly T[], sizeOf: (item: T) => number, most: number): T[][] {
  const parts: T[][] = [[]];
  let size = 0;
  for (const item of items) {
    const more = sizeOf(item);
    if (size > 0 && size + more > most) {
      parts.push([]);
      size = 0;
    }
    parts.at(-1)!.push(item);
    size += more;
  }
  return parts;
}

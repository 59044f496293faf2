// Changed copies of maps. A signal notices only a new value, never a change within the one that it holds.

/** Without a value, the key is left out. A key that is already there keeps its place. */
export function withEntry<Key, Value>(map: ReadonlyMap<Key, Value>, key: Key, value?: Value): Map<Key, Value> {
  const copy = new Map(map);
  if (value === undefined) copy.delete(key);
  else copy.set(key, value);
  return copy;
}

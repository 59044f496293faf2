// What Web IDL does for a browser's own interfaces: it converts arguments, and gives events their `on…` attributes.

export function dictionary<T extends object>(name: string, value: T | null | undefined): Partial<T> {
  if (value == null || Object(value) === value) return value ?? {};
  throw new TypeError(`${name} must be an object`);
}

export function isSequence(value: unknown): value is Iterable<unknown> {
  return Object(value) === value && Symbol.iterator in (value as object);
}

/** Gives each item of an optional list of dictionaries to `read`, with its path. */
export function sequence<T extends object, U>(
  name: string,
  value: Iterable<T> | undefined,
  read: (item: Partial<T>, path: string) => U,
): U[] {
  if (value !== undefined && !isSequence(value)) throw new TypeError(`${name} must be an array`);
  return Array.from(value ?? [], (item, index) => read(dictionary(`${name}[${index}]`, item), `${name}[${index}]`));
}

export function required<T>(name: string, value: T | undefined): T {
  if (value === undefined) throw new TypeError(`${name} is required`);
  return value;
}

export function oneOf<T extends string>(name: string, value: unknown, allowed: readonly T[]): T {
  if (allowed.includes(String(value) as T)) return String(value) as T;
  throw new TypeError(`${name} must be one of "${allowed.join('", "')}"`);
}

export function optionalSignal({ signal }: { signal?: AbortSignal }): AbortSignal[] {
  if (signal === undefined) return [];
  if (typeof signal?.throwIfAborted !== "function") throw new TypeError("signal must be an AbortSignal");
  return [signal];
}

/** Returns a function that fires an event at `target`, and at its attribute `on…`. */
export function emitter(target: EventTarget, ...types: string[]): (event: (type: string) => Event) => void {
  for (const type of types) {
    const attributes: Record<string, unknown> = Object.assign(target, { [`on${type}`]: null });
    target.addEventListener(type, (event) => {
      const handler = attributes[`on${type}`];
      if (typeof handler === "function") handler.call(target, event);
    });
  }
  return (event) => types.forEach((type) => target.dispatchEvent(event(type)));
}

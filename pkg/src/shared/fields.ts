// Reads the fields of a request, and refuses those that Weft cannot honour.

import * as check from "./check.js";
import { WeftError, type WeftErrorCode } from "./errors.js";
import { HINTS, UNSUPPORTED } from "./ignored-fields.js";

const SNAKE_CASE = "the fields of a request have names like max_tokens";

function same(a: unknown, b: unknown): boolean {
  return Array.isArray(a) && Array.isArray(b) ? a.length === b.length && a.every((item, i) => item === b[i]) : a === b;
}

/** Reads a request field by field, so that what is left in the end can be refused. As for OpenAI, null is absence. */
export class Fields<T extends object> {
  readonly #unread: Map<string, unknown>;
  /** For each default that was filled in, where it came from, so that an error does not blame the caller. */
  readonly #origins = new Map<string, string>();

  readonly #prefix: string;

  /** `path` is the field that holds these, unless they are the request's own. */
  constructor(request: T | undefined, path?: string) {
    this.#prefix = path ? `${path}.` : "";
    const given = Object.entries(check.record(path ?? "the request", request));
    this.#unread = new Map(given.filter(([, value]) => value !== undefined && value !== null));
  }

  has(name: keyof T & string, otherThan: readonly unknown[] = []): boolean {
    return this.#unread.has(name) && !otherThan.includes(this.#unread.get(name));
  }

  setDefault(name: string, value: unknown, origin: string): void {
    if (value === undefined || this.#unread.has(name)) return;
    this.#unread.set(name, value);
    this.#origins.set(name, origin);
  }

  /** The name that an error message gives to a field. */
  label(name: string): string {
    return this.#origins.get(name) ?? this.#prefix + name;
  }

  /** Takes a field without checking its value. */
  take<K extends keyof T & string>(name: K): NonNullable<T[K]> | undefined {
    const value = this.#unread.get(name);
    this.#unread.delete(name);
    return value as NonNullable<T[K]> | undefined;
  }

  flag(name: keyof T & string, absent = false): boolean {
    return check.flag(this.label(name), this.take(name), absent);
  }

  string(name: keyof T & string): string | undefined {
    const value = this.take(name);
    return value === undefined ? value : check.string(this.label(name), value);
  }

  number(name: keyof T & string, min: number, max: number): number | undefined {
    const value: unknown = this.take(name);
    if (value === undefined || (typeof value === "number" && value >= min && value <= max)) return value;
    return check.refuse(this.label(name), `a number from ${min}${max < Infinity ? ` to ${max}` : ""}`, value);
  }

  integer(name: keyof T & string, min: number, max = check.MAX_INTEGER): number | undefined {
    const value = this.take(name) as number | undefined;
    if (value === undefined || (Number.isInteger(value) && value >= min && value <= max)) return value;
    return check.refuse(this.label(name), `an integer from ${min} to ${max}`, value);
  }

  /** Reads an integer that has several names. Those that are given must agree. */
  integerByAnyName(names: readonly (keyof T & string)[], min: number, max?: number): number | undefined {
    const given = names.filter((name) => this.has(name)).map((name) => [name, this.integer(name, min, max)] as const);
    const [first, other] = [given.at(0), given.find(([, value]) => value !== given[0][1])];
    if (first && other) check.refuseField(first[0], `is ${first[1]}, but ${other[0]} is ${other[1]}`);
    return first?.[1];
  }

  /** For a request that is passed on, and checked there. */
  takeRest(): Record<string, unknown> {
    return Object.fromEntries(this.#unread);
  }

  refuseRest(code: WeftErrorCode = "unsupported"): void {
    for (const [name, value] of this.#unread) {
      const [wayOut, ...neutral] = UNSUPPORTED.get(name) ?? [/[A-Z]/.test(name) ? SNAKE_CASE : "leave it out"];
      if (HINTS.has(name) || neutral.some((one) => same(one, value))) continue;
      const only = neutral.length > 0 ? `, other than as ${JSON.stringify(neutral[0])}` : "";
      const param = this.#prefix + name;
      const field = this.#origins.get(name) ?? `the field "${param}"`;
      throw new WeftError(code, `${field} is not supported here${only}: ${wayOut}`, { param });
    }
  }
}

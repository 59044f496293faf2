// Checks arguments on the caller's thread, where a mistake can still be named as the caller wrote it.

import { WeftError, type WeftErrorCode } from "./errors.js";

export const MAX_INTEGER = 2 ** 31 - 1;

/** A value's class by name. Unlike `instanceof`, this also knows the values of another frame or VM context. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** A typed array whose buffer was transferred looks empty, but cannot be read. */
function isDetached(value: unknown): boolean {
  if (!ArrayBuffer.isView(value) || value.buffer.byteLength > 0) return false;
  try {
    new Uint8Array(value.buffer);
    return false;
  } catch {
    return true;
  }
}

function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}…` : value);
  if (typeof value === "function") return "a function";
  if (typeof value === "bigint") return `${value}n`;
  if (value instanceof Promise) return "a promise (is an await missing?)";
  if (isDetached(value)) return "detached (was its buffer transferred?)";
  if (typeof value === "object" && value !== null) {
    const kind = classOf(value);
    return kind === "Array" || kind === "Object" ? `an ${kind.toLowerCase()}` : `of type ${kind}`;
  }
  return String(value);
}

export function refuse(
  name: string,
  expected: string,
  value: unknown,
  code: WeftErrorCode = "invalid-argument",
): never {
  return refuseField(name, `must be ${expected}, but is ${describe(value)}`, code);
}

/** `name` is either a field's path, which the error keeps as its `param`, or a phrase such as "the text". */
export function refuseField(name: string, problem: string, code: WeftErrorCode = "invalid-argument"): never {
  throw new WeftError(code, `${name} ${problem}`, { param: name.includes(" ") ? null : name });
}

export function integer(name: string, value: unknown, min = 0, code?: WeftErrorCode): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= min && value <= MAX_INTEGER) return value;
  return refuse(name, `an integer from ${min} to ${MAX_INTEGER}`, value, code);
}

export function optionalInteger(name: string, value: unknown, min = 0): number | undefined {
  return value === undefined ? undefined : integer(name, value, min);
}

export function bounded(name: string, value: unknown, limit: number): number {
  return typeof value === "number" && Math.abs(value) <= limit
    ? value
    : refuse(name, `a number within ±${limit.toExponential()}`, value);
}

export function isList(value: unknown): value is ArrayLike<unknown> {
  if (typeof value !== "object" || value === null) return false;
  return Number.isInteger((value as ArrayLike<unknown>).length) && !isDetached(value);
}

/** Copies a typed array, which must be of this type. */
export function copyOf<T>(
  name: string,
  value: unknown,
  type: new (numbers: ArrayLike<number>) => T,
  code?: WeftErrorCode,
): T {
  const fits = classOf(value) === type.name && isList(value);
  return fits ? new type(value as ArrayLike<number>) : refuse(name, `a ${type.name}`, value, code);
}

export function integers(name: string, values: unknown, code?: WeftErrorCode): Uint32Array<ArrayBuffer> {
  if (!isList(values)) return refuse(name, "an array of integers", values, code);
  return Uint32Array.from(values, (value, index) => integer(`${name}[${index}]`, value, 0, code));
}

export function string(name: string, value: unknown): string {
  return typeof value === "string" ? value : refuse(name, "a string", value);
}

export function flag(name: string, value: unknown, absent = false, code?: WeftErrorCode): boolean {
  if (value === undefined) return absent;
  return typeof value === "boolean" ? value : refuse(name, "true or false", value, code);
}

/** Checks that a value is one of those allowed. The first of them is the default. */
export function oneOf<const T>(name: string, value: unknown, allowed: readonly T[], code?: WeftErrorCode): T {
  if (value === undefined) return allowed[0];
  return allowed.includes(value as T) ? (value as T) : refuse(name, allowed.map(describe).join(" or "), value, code);
}

export function record<T extends object>(name: string, value: T | undefined, code?: WeftErrorCode): Partial<T> {
  if (value === undefined) return {};
  // Arrays, maps and signals are refused, since their own properties are not what the caller meant.
  return classOf(value) === "Object" ? value : refuse(name, "a plain object", value, code);
}

export function records<T extends object>(name: string, list: readonly T[] | undefined): T[] {
  if (!Array.isArray(list)) refuse(name, "an array", list);
  return Array.from(list as T[], (item, index) => record(`${name}[${index}]`, item ?? null!) as T);
}

/** Refuses unknown options, since a misspelt one would otherwise be ignored in silence. */
export function options<T extends object>(
  value: T | undefined,
  known: readonly (keyof T & string)[],
  code: WeftErrorCode = "invalid-argument",
): Partial<T> {
  const given = record("the options", value, code);
  for (const [key, setting] of Object.entries(given)) {
    if (setting === undefined || known.includes(key as keyof T & string)) continue;
    throw new WeftError(code, `there is no option "${key}" here, only ${known.join(", ")}`);
  }
  return given;
}

export function noArguments(call: string, args: readonly unknown[], instead: string): void {
  if (args.length > 0) throw new WeftError("invalid-argument", `${call} takes no arguments; use ${instead}`);
}

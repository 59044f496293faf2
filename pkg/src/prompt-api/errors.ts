// The specification's exceptions. One that stands for a `WeftError` has that as its `cause`.

import type { WeftError, WeftErrorCode } from "../shared/errors.js";

declare const QuotaExceededError: (new (message: string, numbers: object) => DOMException) | undefined;

/** The class itself is in the other bundle. */
export function isWeftError(error: unknown, ...codes: WeftErrorCode[]): error is WeftError {
  const isOurs = error instanceof Error && error.name === "WeftError";
  return isOurs && (codes.length === 0 || codes.includes((error as WeftError).code));
}

export const notSupported = (message: string) => new DOMException(message, "NotSupportedError");

/** Engines that lack the class have the older exception of the same name. */
export function quotaExceeded(what: string, requested: number, quota: number): DOMException {
  const message = `${what} needs ${requested} tokens, but the context window holds ${quota}`;
  return typeof QuotaExceededError === "function"
    ? new QuotaExceededError(message, { requested, quota })
    : Object.assign(new DOMException(message, "QuotaExceededError"), { requested, quota });
}

function nameOf({ code, param }: WeftError): string | undefined {
  const isRefusal = code === "invalid-argument" || code === "unsupported";
  if (isRefusal && /^image$|\.content\[/.test(param ?? "")) return "InvalidStateError";
  if (code === "download-failed") return "NetworkError";
  // Any other field at fault is a constraint or a tool.
  if (code === "invalid-model" || code === "unsupported" || (isRefusal && param)) return "NotSupportedError";
}

export function translated(error: unknown, otherwise: "OperationError" | "UnknownError"): unknown {
  if (!isWeftError(error)) return error;
  return Object.assign(new DOMException(error.message, nameOf(error) ?? otherwise), { cause: error });
}

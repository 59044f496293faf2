// The one error class that the package throws.

/** What kind of failure a `WeftError` is. Codes are stable, and later releases may add to them. */
export type WeftErrorCode =
  | "invalid-argument"
  | "invalid-batch"
  | "no-output"
  | "context-full"
  | "invalid-model"
  | "unsupported"
  | "invalid-state"
  | "download-failed"
  | "out-of-memory"
  | "device-lost"
  | "disposed"
  | "internal";

/**
 * The error for every failure, except that an aborted call rejects with its signal's reason. Test its `code`; the
 * `message` is for people, and may change.
 */
export class WeftError extends Error {
  override readonly name = "WeftError";
  readonly code: WeftErrorCode;
  /** The path of the request's field that is at fault, such as "tools[0].function.name", if one is. */
  readonly param: string | null;

  constructor(code: WeftErrorCode, message: string, options?: ErrorOptions & { param?: string | null }) {
    super(message, options);
    this.code = code;
    this.param = options?.param ?? null;
  }
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // Node's fetch says only "fetch failed", and keeps the reason in the cause.
  return error.cause instanceof Error ? `${error.message} (${error.cause.message})` : error.message;
}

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

  /** For "context-full": the tokens that the call needs at least, and those that there is room for. */
  declare readonly tokens?: { needed: number; available: number };

  constructor(
    code: WeftErrorCode,
    message: string,
    options?: ErrorOptions & Partial<Pick<WeftError, "param" | "tokens">>,
  ) {
    super(message, options);
    this.code = code;
    this.param = options?.param ?? null;
    if (options?.tokens) this.tokens = options.tokens;
  }
}

/** For a request that was rewritten before it ran: makes its error name the field that the caller sent. */
export function withOwnPaths<T>(work: Promise<T>, ownPath: (path: string) => string): Promise<T> {
  return work.catch((error: unknown) => {
    if (!(error instanceof WeftError) || !error.param) throw error;
    const param = ownPath(error.param);
    throw new WeftError(error.code, error.message.replace(error.param, param), { param, tokens: error.tokens });
  });
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // Node's fetch says only "fetch failed", and keeps the reason in the cause.
  return error.cause instanceof Error ? `${error.message} (${error.cause.message})` : error.message;
}

// One HTTP request: its headers and redirects, what its failures mean, and when it is tried again.

import { messageOf, WeftError } from "../shared/errors.js";
import { pause, unlessAborted } from "../shared/job.js";
import { chunksOf, type Piece } from "./bytes.js";
import { displayUrl, parseUrl } from "./credentials.js";
import { MissingFile, Refused } from "./file.js";
import type { Validators } from "./version.js";

const FIRST_PAUSE_MS = 250;
/** A limit on the rate lasts much longer, and a page may not be shown the header that says how long. */
const FIRST_RATE_PAUSE_MS = 4000;

/**
 * How long to keep trying. A wrong address should fail soon, while a download that is under way is worth waiting for,
 * unless a stored version could serve in its place. To whoever awaits the model, over a minute would be a hang.
 */
const PATIENCE = {
  full: { retriesAtFirst: 3, retriesUnderWay: 6, maxWaitSeconds: 60, stallSeconds: 30 },
  short: { retriesAtFirst: 0, retriesUnderWay: 1, maxWaitSeconds: 1, stallSeconds: 5 },
  none: { retriesAtFirst: 0, retriesUnderWay: 0, maxWaitSeconds: 0, stallSeconds: 30 },
};

export interface RetryOptions {
  signal: AbortSignal;
  patience: keyof typeof PATIENCE;
}

/** A failure after which the same request may succeed. */
export class Interruption extends WeftError {
  /** How long the server asked us to wait before the next try. */
  readonly seconds: number;
  readonly isRateLimit: boolean;

  constructor(
    message: string,
    { seconds = 0, isRateLimit = false, ...options }: ErrorOptions & { seconds?: number; isRateLimit?: boolean } = {},
  ) {
    super("download-failed", message, options);
    this.seconds = seconds;
    this.isRateLimit = isRateLimit;
  }
}

/** Exponential backoff. The pause doubles with each failure, and starts again whenever bytes arrive. */
export class Backoff {
  #failures = 0;
  #underWay = false;

  constructor(readonly options: RetryOptions) {}

  progressed(): void {
    this.#failures = 0;
    this.#underWay = true;
  }

  /** Resolves when it is time to try again, or throws `error` if that is not worth it. */
  async after(error: unknown): Promise<void> {
    if (!(error instanceof Interruption)) throw error;
    const { retriesAtFirst, retriesUnderWay, maxWaitSeconds } = PATIENCE[this.options.patience];
    if (this.#failures === (this.#underWay ? retriesUnderWay : retriesAtFirst)) throw error;
    const first = error.isRateLimit && error.seconds === 0 ? FIRST_RATE_PAUSE_MS : FIRST_PAUSE_MS;
    const milliseconds = Math.max(first << this.#failures++, error.seconds * 1000);
    if (milliseconds > maxWaitSeconds * 1000) throw error;
    await pause(milliseconds, this.options.signal);
  }
}

/** Retries a request that is short enough to be made again from its start. */
export async function retrying<T>(options: RetryOptions, attempt: () => Promise<T>): Promise<T> {
  for (const backoff = new Backoff(options); ;) {
    try {
      return await attempt();
    } catch (error) {
      await backoff.after(error);
    }
  }
}

const MAX_REDIRECTS = 20;

export interface RequestOptions extends RetryOptions {
  /** The caller's headers, with their names in lower case. */
  headers: [string, string][];
  cache: RequestCache;
  /** Called for each response, whatever its status. */
  onAnswer?: () => void;
  /** What to add to the error of a request that gets no response. */
  advice?: string;
  referrerPolicy?: ReferrerPolicy;
}

/** What a request asks for: the headers only, or a range of bytes. The default is a GET of the whole file. */
export interface RequestScope {
  method?: "HEAD";
  from?: number;
  length?: number;
}

/** Whether a response is known to be compressed. Another origin seldom shows that to a page. */
export const isEncoded = (headers: Headers): boolean => !/^(identity)?$/.test(headers.get("content-encoding") ?? "");

/**
 * Returns the offset in the file at which a response's body starts, and its validators. `asked` is the offset
 * requested.
 */
export function describeResponse({ status, headers }: Response, asked: number): [number, Validators] {
  const [, first, total] = /^bytes (\d+)-\d+\/(\d+)/.exec(headers.get("content-range") ?? "") ?? [];
  const start = status === 206 ? Number(first ?? asked) : 0;
  // The length of a compressed response says nothing of the file's.
  const sent = isEncoded(headers) ? null : headers.get("content-length");
  const length = total ? Number(total) : sent ? start + Number(sent) : undefined;
  return [
    start,
    { length, etag: headers.get("etag") ?? undefined, lastModified: headers.get("last-modified") ?? undefined },
  ];
}

/** Advice by the hub's X-Error-Code, or else by status. Without a token, the hub answers 401 for a missing repo. */
const ADVICE = new Map<string | number, string>([
  ["GatedRepo", "the repo is gated: accept its terms on the hub, and send a token in an Authorization header"],
  ["RepoNotFound", "there is no such repo, or it is private and needs an Authorization header"],
  ["RevisionNotFound", "the repo has no such revision"],
  [401, "it may not exist, or be private or gated and need a valid Authorization header"],
  [403, "it may be private or gated, and need an Authorization header"],
  [429, "the server limits the rate of requests"],
]);

const RATE_ADVICE = "; try again in five minutes, or send a token in an Authorization header";

/** Reads Retry-After, or else the hub's own header, which looks like `RateLimit: "api";r=0;t=55`. */
function secondsToWait({ status, headers }: Response): number {
  const after = headers.get("retry-after");
  if (after) return Math.max(0, Math.ceil(/^\d+$/.test(after) ? +after : (Date.parse(after) - Date.now()) / 1000)) || 0;
  return status === 429 ? Number(/\bt=(\d+)/.exec(headers.get("ratelimit") ?? "")?.[1] ?? 0) : 0;
}

function statusError(url: URL, response: Response): WeftError {
  const { status, headers } = response;
  const advice = ADVICE.get(headers.get("x-error-code") ?? "") ?? ADVICE.get(status);
  const message = `${displayUrl(url)} answered with status ${status}${advice ? `; ${advice}` : ""}`;
  if (status === 408 || status === 429 || status >= 500) {
    const seconds = secondsToWait(response);
    const wayOut = seconds ? `; try again in ${seconds} s` : status === 429 ? RATE_ADVICE : "";
    return new Interruption(message + wayOut, { seconds, isRateLimit: status === 429 });
  }
  return new (status === 404 ? MissingFile : status === 403 ? Refused : WeftError)("download-failed", message);
}

/**
 * Fetches without ever sending `headers` to another origin. On a redirect, fetch itself drops only Authorization, so
 * with any other header we follow redirects ourselves. A browser hides where a redirect leads, so there we ask again
 * without those headers.
 */
async function fetchGuarded(
  url: URL,
  { headers, cache, signal, referrerPolicy }: RequestOptions,
  scope: RequestScope,
): Promise<Response> {
  const { method, from = 0, length } = scope;
  const range = `bytes=${from}-${length ? from + length - 1 : ""}`;
  let sent = headers;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const guarded = sent.filter(([name]) => name === "authorization");
    const response = await fetch(url, {
      // If-Range would need a preflight, which CDNs refuse. A plain range needs none.
      headers: from > 0 ? [...sent, ["range", range]] : sent,
      method,
      redirect: guarded.length === sent.length ? "follow" : "manual",
      cache,
      referrerPolicy,
      signal,
    });
    const location = response.status >= 300 && response.status < 400 && response.headers.get("location");
    if (response.type === "opaqueredirect") {
      sent = guarded;
    } else if (location) {
      const next = parseUrl(location, url);
      if (next.origin !== url.origin) sent = [];
      url = next;
    } else {
      return response;
    }
  }
  throw new Error("too many redirects");
}

/** Passes the response to `inspect`, then yields its body. A failure that is worth a retry is an `Interruption`. */
export async function* request(
  url: URL,
  options: RequestOptions,
  scope: RequestScope,
  inspect: (response: Response) => void,
): AsyncGenerator<Piece> {
  if (url.username || url.password) {
    throw new WeftError("invalid-argument", "a URL cannot carry a password; send an Authorization header in its place");
  }
  const connection = new AbortController();
  const signal = AbortSignal.any([options.signal, connection.signal]);
  const { stallSeconds } = PATIENCE[options.patience];
  const stall = () => connection.abort(new Error(`nothing arrived for ${stallSeconds} s`));
  // Only the wait for the server counts, not the time that our reader takes.
  async function inTime<T>(pending: Promise<T>, advice?: string): Promise<T> {
    const timer = setTimeout(stall, stallSeconds * 1000);
    try {
      return await unlessAborted(pending, signal);
    } catch (cause) {
      options.signal.throwIfAborted();
      // The platform's error may hold the whole address in a field.
      const message = `cannot download ${displayUrl(url)}: ${messageOf(cause)}${advice ? `; ${advice}` : ""}`;
      throw new Interruption(message, url.search ? {} : { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  try {
    const response = await inTime(fetchGuarded(url, { ...options, signal }, scope), options.advice);
    options.onAnswer?.();
    // Status 416, for a range past the end, means that the file has shrunk. That is for `inspect` to say.
    if (!response.ok && !(response.status === 416 && scope.from)) throw statusError(url, response);
    inspect(response);
    if (response.body) yield* chunksOf(response.body, inTime);
  } finally {
    connection.abort();
  }
}

export function parseHeaders(headers: HeadersInit | undefined): RequestOptions["headers"] {
  // Node loads all of its fetch at the first use of Headers, which would hold up the start of the worker.
  if (headers === undefined) return [];
  try {
    return [...new Headers(headers)];
  } catch {
    // The platform's own message would quote the value, which may be a secret.
    throw new WeftError("invalid-argument", "headers must map names to values, without line breaks or the like");
  }
}

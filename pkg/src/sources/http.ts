import { messageOf, WeftError } from "../errors.js";
import { type Folder, MissingFile, type ModelFile } from "./file.js";
import { namedWeights } from "./layout.js";
import { type Piece, piecesOf } from "./pieces.js";

/** Stands between a load and the network, and keeps what passes. */
export interface Keeper {
  keep(file: ModelFile, url: URL, options: HttpOptions): ModelFile;
  /** The sizes of a repo's files, by path. */
  listing(list: () => Promise<Map<string, number>>): Promise<Map<string, number>>;
}

export interface HttpOptions extends Pick<RequestInit, "headers" | "cache" | "signal"> {
  keeper?: Keeper;
}

const ADVICE: Record<number, string> = {
  401: "; it may not exist, or be private or gated and need an Authorization header",
  403: "; it may be private or gated, and need an Authorization header",
  429: "; wait a while and try again",
};

export function httpOptions(headers: HeadersInit | undefined, cache: boolean, signal: AbortSignal): HttpOptions {
  try {
    return { headers: new Headers(headers), cache: cache ? "default" : "no-store", signal };
  } catch {
    // The platform's own message would quote the value, which may be a secret.
    throw new WeftError("invalid-argument", "headers must map names to values, without line breaks or the like");
  }
}

export function parseUrl(address: string | URL, base?: string): URL {
  try {
    return new URL(address, base);
  } catch (cause) {
    throw new WeftError("invalid-argument", `${String(address)} is not a valid URL`, { cause });
  }
}

/** Without the query, which may hold a signature. */
export function label(url: URL): string {
  return url.href.replace(/[?#].*/, "").slice(0, 300);
}

function failed(url: URL, cause: unknown): never {
  throw new WeftError("download-failed", `cannot download ${label(url)}: ${messageOf(cause)}`, { cause });
}

export async function request(url: URL, options: HttpOptions): Promise<Response> {
  if (url.username || url.password) {
    throw new WeftError("invalid-argument", "a URL cannot carry a password; send an Authorization header in its place");
  }
  const response = await fetch(url, options).catch((cause: unknown) => failed(url, cause));
  if (response.ok) return response;
  await response.body?.cancel();
  const message = `${label(url)} answered with status ${response.status}${ADVICE[response.status] ?? ""}`;
  throw new (response.status === 404 ? MissingFile : WeftError)("download-failed", message);
}

export async function* bodyOf({ body }: Response, url: URL): AsyncGenerator<Piece> {
  if (body) yield* piecesOf(body, (cause) => failed(url, cause));
}

export function httpFile(url: URL, options: HttpOptions, size?: number): ModelFile {
  async function* read(): AsyncGenerator<Piece> {
    yield* bodyOf(await request(url, options), url);
  }
  const file: ModelFile = { name: label(url), size, stage: "download", read };
  return options.keeper?.keep(file, url, options) ?? file;
}

export function encodePath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}

/** The folder that `url` names, or lies in. */
export function httpFolder(url: URL, options: HttpOptions): Folder {
  const name = url.pathname.split("/").at(-2) || url.hostname;
  return {
    name,
    named: namedWeights(url.pathname),
    file: (name) => httpFile(new URL(`./${encodePath(name)}${url.search}`, url), options),
  };
}

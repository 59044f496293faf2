// Files and folders on a web server.

import { WeftError } from "../errors.js";
import type { Folder, ModelFile } from "./file.js";
import { namedWeights } from "./layout.js";
import { type Piece, piecesOf } from "./pieces.js";
import { type Listed, RemoteFile, type Sha256 } from "./remote.js";
import { label, type RequestOptions } from "./request.js";

/** A repo's files, by path. */
export type Listing = Map<string, Listed>;

/** Stands between a load and the network, and keeps what passes. */
export interface Keeper {
  /** Present if the whole model is kept. Its files are then neither requested nor verified. */
  readonly whole?: Listing;
  /** From the start. */
  read(file: RemoteFile): AsyncGenerator<Piece>;
}

export interface HttpOptions extends RequestOptions {
  createSha256: () => Sha256;
  keeper?: Keeper;
}

export function parseHeaders(headers: HeadersInit | undefined): Headers {
  try {
    return new Headers(headers);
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

export function httpFile(url: URL, options: HttpOptions, path = url.pathname, listed: Listed = {}): ModelFile {
  const { keeper, createSha256 } = options;
  const remote = new RemoteFile(url, path, listed, options);
  const name = label(url);
  if (keeper?.whole) return { name, size: listed.size, stage: "load", read: () => keeper.read(remote) };
  const read = () => piecesOf(remote.verify(keeper?.read(remote) ?? remote.read(0), createSha256));
  return { name, size: listed.size, stage: "download", read };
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

// From a source, as the caller gave it, to the model's files. Start here to add a kind of source.

import * as check from "../shared/check.js";
import type { ModelSource } from "../shared/types.js";
import { blobFile, locateBlobs } from "./blobs.js";
import { namesCheckpoint } from "./checkpoint.js";
import { parseUrl } from "./credentials.js";
import type { Locate, SourceLocation } from "./file.js";
import { partUrls } from "./gguf.js";
import { httpFile, httpFolder, type HttpOptions } from "./http.js";
import { locateOnHub } from "./hub.js";
import { parseHubName } from "./hub-name.js";
import { type Purpose, layOutGguf, type ModelFiles, readLayout } from "./layout.js";

export interface SourceOptions extends HttpOptions {
  hubUrl?: string;
  purpose?: Purpose;
  /** Finds paths in Node, and relative addresses in a browser. */
  locate: Locate;
}

/** Refuses what is no source at all. Returns a list of files as an array. */
export function checkSource(what: string, source: ModelSource): string | URL | Blob | Blob[] {
  if (source instanceof Blob || source instanceof URL || (typeof source === "string" && source !== "")) return source;
  const blobs = check.isList(source) ? Array.from<unknown>(source) : [];
  if (blobs.length === 0 || !blobs.every((blob) => blob instanceof Blob)) {
    check.refuse(what, "a name, a URL, a File or a list of Files (bytes go in a Blob)", source);
  }
  return blobs;
}

async function locate(given: ModelSource, options: SourceOptions): Promise<SourceLocation> {
  const source = checkSource("the source", given);
  if (source instanceof Blob) return [blobFile(source)];
  if (Array.isArray(source)) return locateBlobs(source);
  const name = parseHubName(source, options.hubUrl);
  if (name) return locateOnHub(name, options);
  return /^\s*https?:/i.test(String(source)) ? parseUrl(source) : options.locate(source);
}

/** Finds the GGUF file, its parts or the folder that a source names. No weights are read yet. */
export async function locateFiles(source: ModelSource, options: SourceOptions): Promise<Exclude<SourceLocation, URL>> {
  const location = await locate(source, options);
  if (!(location instanceof URL)) return location;
  return namesCheckpoint(location.pathname)
    ? httpFolder(location, options)
    : partUrls(location).map((url) => httpFile(url, options));
}

export async function resolveSource(source: ModelSource, options: SourceOptions): Promise<ModelFiles> {
  const location = await locateFiles(source, options);
  if (!Array.isArray(location)) return readLayout(location, options.purpose);
  return { ...(await layOutGguf(location, options.purpose)), documents: [] };
}

// Models on the Hugging Face hub: the listing that gives their files.

import { readWhole, textOf } from "./bytes.js";
import { namedWeights, namesCheckpoint } from "./checkpoint.js";
import { displayUrl } from "./credentials.js";
import { type Folder, MissingFile, type ModelFile, placed } from "./file.js";
import { chooseGguf, partNames } from "./gguf.js";
import { encodePath, httpFile, type HttpOptions, type Listing } from "./http.js";
import type { HubName } from "./hub-name.js";
import { request, retrying } from "./request.js";

const MAX_LISTING_PAGES = 50;

interface TreeEntry {
  type: string;
  path: string;
  size: number;
  oid?: string;
  /** Present for a file in Git LFS. A page can learn its SHA-256 only here, since a redirect's headers are hidden. */
  lfs?: { oid: string };
}

function parseEntries(url: URL, body: Uint8Array): (TreeEntry | null)[] {
  try {
    const entries: unknown = JSON.parse(textOf(displayUrl(url), body));
    if (Array.isArray(entries)) return entries as TreeEntry[];
  } catch {
    // A body that is not JSON gets the same error as one that is not a list.
  }
  throw new MissingFile("download-failed", `${displayUrl(url)} did not answer with a list of files`);
}

/** Reads one page of a listing. `next` is only the query of the next page, as the hub may be behind a relay. */
function readPage(url: URL, options: HttpOptions): Promise<{ body: Uint8Array; next?: string }> {
  let next: string | undefined;
  const findNext = ({ headers }: Response) => {
    next = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(headers.get("link") ?? "")?.[1];
  };
  return retrying(options, async () => ({
    body: await readWhole(displayUrl(url), request(url, options, {}, findNext)),
    next,
  }));
}

async function listFiles({ hubUrl, repo, revision }: HubName, options: HttpOptions): Promise<Listing> {
  const listing: Listing = new Map();
  let url = new URL(`${hubUrl}/api/models/${repo}/tree/${encodeURIComponent(revision)}?recursive=true`);
  for (let page = 0; page < MAX_LISTING_PAGES; page++) {
    const { body, next } = await readPage(url, options);
    for (const entry of parseEntries(url, body)) {
      if (entry?.type !== "file") continue;
      const size = Number.isSafeInteger(entry.size) ? entry.size : undefined;
      const sha256 = /^[0-9a-f]{64}$/.exec(String(entry.lfs?.oid))?.[0];
      const oid = entry.lfs ? undefined : /^[0-9a-f]{40}$/.exec(String(entry.oid))?.[0];
      listing.set(String(entry.path), { size, sha256, oid });
    }
    if (next === undefined) return listing;
    url = new URL(next, url);
  }
  throw new MissingFile("download-failed", `the list of the files in ${repo} is over ${MAX_LISTING_PAGES} pages long`);
}

export async function locateOnHub(name: HubName, given: HttpOptions): Promise<ModelFile[] | Folder> {
  // The hub answers 404 to the pages of some hosts, such as workers.dev, which it knows by their referrer.
  const options: HttpOptions = { ...given, referrerPolicy: "no-referrer" };
  const { hubUrl, repo, revision, tag, path } = name;
  const listing =
    options.fileCache?.whole ??
    (await listFiles(name, options).catch((error: unknown): Listing => {
      // A file that is named needs the listing only for its hash, and a mirror may have none.
      if (error instanceof MissingFile && /\.gguf$/i.test(path)) return new Map();
      throw error;
    }));
  const resolve = `${hubUrl}/${repo}/resolve/${encodeURIComponent(revision)}/`;
  const file = (path: string) => httpFile(new URL(resolve + encodePath(path)), options, path, listing.get(path));
  const namesIn = (prefix: string) =>
    [...listing.keys()].filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));

  const isFolder = namesIn(`${path}/`).length > 0;
  if (path !== "" && !isFolder && !namesCheckpoint(path)) {
    const whole = { name: repo, names: namesIn(""), file };
    return partNames(path).map((part) => placed(file(part), () => Promise.resolve([whole, part])));
  }
  const prefix = isFolder ? `${path}/` : path.replace(/[^/]*$/, "");
  const folder = {
    name: repo.split("/")[1],
    names: namesIn(prefix),
    named: namedWeights(path),
    file: (name: string) => file(prefix + name),
  };
  return tag === undefined ? folder : chooseGguf(folder, tag);
}

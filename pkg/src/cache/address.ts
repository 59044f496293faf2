// The names under which the cache knows models.

import { identityOf, parseUrl, withoutCredentials } from "../sources/credentials.js";
import type { Locate } from "../sources/file.js";
import { parseHubName } from "../sources/hub-name.js";

export interface Address {
  /** A name as it was given, or an absolute URL, without credentials. */
  source: string;
  /** The key is the same for all spellings of a source. It may hold a secret, so only its hash may be stored. */
  key: string;
  /** The hub's URL, if the model is on one. */
  hubUrl?: string;
  /** Whether the address names a commit, whose files never change. */
  pinned: boolean;
  /** Whether the full address has credentials, which `source` leaves out. */
  hasCredentials?: boolean;
}

export function urlAddress(url: URL): Address {
  const pinned = /\/resolve\/[0-9a-f]{40}\//.test(url.pathname);
  const source = withoutCredentials(url);
  return { source, key: identityOf(url), pinned, hasCredentials: source !== url.href.replace(/#.*/, "") };
}

/** Resolves to undefined for a source that is not downloaded, such as a path or a Blob. */
export async function addressOf(locate: Locate, source: unknown, hub?: string): Promise<Address | undefined> {
  if (!(source instanceof URL) && (typeof source !== "string" || source === "")) return undefined;
  const text = String(source).trim();
  const name = parseHubName(source, hub);
  if (name) {
    const { hubUrl, repo, revision, tag, path } = name;
    const key = `hf:${repo}@${revision}${tag === undefined ? `/${path}` : `:${tag}`}`;
    return { source: withoutCredentials(text), key, hubUrl, pinned: /^[0-9a-f]{40}$/.test(revision) };
  }
  const url = /^https?:/i.test(text) ? parseUrl(source) : await locate(source).catch(() => undefined);
  return url instanceof URL && /^https?:$/.test(url.protocol) ? urlAddress(url) : undefined;
}

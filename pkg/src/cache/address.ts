import type { Platform } from "../platform.js";
import { parseUrl } from "../sources/http.js";
import { DEFAULT_HUB } from "../sources/resolve.js";

/** What the cache knows a model by. */
export interface Address {
  source: string;
  hubUrl?: string;
}

/** Only a source that is downloaded has an address. */
export async function addressOf(platform: Platform, source: unknown, hub?: string): Promise<Address | undefined> {
  if (!(source instanceof URL) && (typeof source !== "string" || source === "")) return undefined;
  const text = String(source);
  if (text.startsWith("hf:")) {
    const { origin, pathname } = parseUrl(hub ?? DEFAULT_HUB, globalThis.location?.href);
    return { source: text, hubUrl: origin + pathname.replace(/\/$/, "") };
  }
  const url = /^https?:/i.test(text) ? parseUrl(source) : await platform.locate(source).catch(() => undefined);
  return url instanceof URL && /^https?:$/.test(url.protocol) ? { source: url.href.replace(/#.*/, "") } : undefined;
}

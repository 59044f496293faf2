// "hf:" names.

import { WeftError } from "../errors.js";
import type { Folder, ModelFile } from "./file.js";
import { encodePath, httpFile, type HttpOptions, parseUrl, request } from "./http.js";
import { chooseGguf, namedWeights, namesCheckpoint } from "./layout.js";
import { partNames } from "./split.js";

const NAME = /^hf:(\w[\w.-]*\/\w[\w.-]*)(?::([\w.-]+)|\/(.+))?$/;
const MAX_LISTING_PAGES = 50;

interface TreeEntry {
  type: string;
  path: string;
  size: number;
}

/** The hub lists a tree in pages, and names the next one's cursor in a Link header. */
async function listFiles(url: URL, options: HttpOptions): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (let page = 0; page < MAX_LISTING_PAGES; page++) {
    const response = await request(url, options);
    const entries: unknown = await response.json().catch(() => undefined);
    if (!Array.isArray(entries))
      throw new WeftError("download-failed", `${url.href} did not answer with a list of files`);
    for (const entry of entries as (TreeEntry | null)[])
      if (entry?.type === "file") sizes.set(String(entry.path), entry.size);
    const next = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(response.headers.get("link") ?? "");
    if (!next) break;
    url = new URL(next[1], url);
  }
  return sizes;
}

export async function locateOnHub(name: string, hubUrl: string, options: HttpOptions): Promise<ModelFile[] | Folder> {
  const [, repo, tag, path] = (NAME.exec(name) ?? []) as (string | undefined)[];
  if (repo === undefined || path?.split("/").includes("..")) {
    const forms = "hf:owner/repo, hf:owner/repo:Q4_K_M or hf:owner/repo/file.gguf";
    throw new WeftError("invalid-argument", `${name} is not of the form ${forms}`);
  }
  const hub = (route: string) => parseUrl(`${hubUrl.replace(/\/$/, "")}/${route}`, globalThis.location?.href);
  const file = (path: string, size?: number) =>
    httpFile(hub(`${repo}/resolve/main/${encodePath(path)}`), options, size);
  if (path !== undefined && !namesCheckpoint(path)) return partNames(path).map((part) => file(part));

  const list = () => listFiles(hub(`api/models/${repo}/tree/main?recursive=true`), options);
  const sizes = await (options.keeper?.listing(list) ?? list());
  const prefix = path?.replace(/[^/]*$/, "") ?? "";
  const names = [...sizes.keys()].filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  const folder = {
    name: repo.split("/")[1],
    names,
    named: namedWeights(path ?? ""),
    file: (name: string) => file(prefix + name, sizes.get(prefix + name)),
  };
  return tag === undefined ? folder : chooseGguf(folder, tag);
}

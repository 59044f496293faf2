// The ways in which people name a model on the Hugging Face hub: "hf:" names, and whatever its pages offer to copy.

import { WeftError } from "../shared/errors.js";
import { parseUrl, withoutCredentials } from "./credentials.js";
import { parseCommand } from "./hub-command.js";

const PUBLIC_HUB = "https://huggingface.co";
const PUBLIC_PREFIX = /^(https?:\/\/)?(www\.)?(huggingface|hf)\.co\//i;

const REPO = String.raw`(?!datasets/|spaces/)(?<repo>\w[\w.-]*/\w[\w.-]*)`;
/** Only "refs/pr/…" and "refs/convert/…" have plain slashes. In other revisions they are written %2F, as on the hub. */
const REVISION = String.raw`(?<revision>refs/(?:pr|convert)/\w+|\w[^/:]*)`;
const TAG = String.raw`:(?<tag>[\w.-]+)`;
const NAME = new RegExp(`^hf:(?://(?:models/)?)?${REPO}(?:@${REVISION})?(?:${TAG}|/(?<path>.*))?$`);
const PAGE = new RegExp(`^${REPO}(?:${TAG}|/?|/(?<view>tree|blob|blame|raw|resolve)/${REVISION}(?:/(?<path>.*))?)$`);
const GIT_ADDRESS = /^(?:git@(?:hf|huggingface)\.co:|https:\/\/(?:hf|huggingface)\.co\/(?=.*\.git$))(.+?)(?:\.git)?$/;

export interface HubName {
  /** The hub's absolute URL, without a final slash. */
  hubUrl: string;
  repo: string;
  revision: string;
  /** The quantisation that picks a GGUF file, in capitals, such as "Q4_K_M". */
  tag?: string;
  /** A file or folder in the repo, or "" for the whole repo. */
  path: string;
}

type Groups = Partial<Record<"repo" | "revision" | "tag" | "view" | "path", string>>;

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function fromPage(text: string, hubUrl: string): Groups | undefined {
  const publicPrefix = PUBLIC_PREFIX.exec(text)?.[0];
  const prefix = publicPrefix ?? `${hubUrl}/`;
  if (!text.startsWith(prefix)) return undefined;
  const [, route, query] = /^([^?#]*)\??([^#]*)/.exec(text.slice(prefix.length))!;
  const groups: Groups | undefined = PAGE.exec(route)?.groups;
  // A private hub's host may also serve plain files and folders, whose paths look like "owner/repo".
  if (!publicPrefix && !groups?.view && /(\/|\.(gguf|safetensors|json))$/i.test(route)) return undefined;
  // A download address is fetched as it stands, unless it is the very one that its "hf:" name would lead to.
  if (groups?.view === "resolve" && (hubUrl !== PUBLIC_HUB || !/^(download=true)?$/.test(query))) return undefined;
  // The hub's own list of a repo's GGUF files links to each as "?show_file_info=NAME".
  return groups && { ...groups, path: new URLSearchParams(query).get("show_file_info") ?? decode(groups.path ?? "") };
}

/** Whether a text is "owner/repo" alone. That is also a relative path, so it is never taken for a name on the hub. */
export function isBareName(text: string): boolean {
  return new RegExp(`^${REPO}$`).test(text) && !/\.(gguf|safetensors|json)$/i.test(text);
}

/** Rewrites a Git address, or llama.cpp's "owner/repo:Q8_0", as an "hf:" name. */
function fromAddress(text: string): string {
  const [, repo] = GIT_ADDRESS.exec(text) ?? [];
  return repo ? `hf:${repo}` : new RegExp(`^${REPO}${TAG}$`).test(text) ? `hf:${text}` : text;
}

/** The "hf:" name or the address that a command leads to. Any other text stays as it is. */
function fromCommand(text: string): string {
  const target = parseCommand(text);
  if (!target) return text;
  const { name, revision, path } = target;
  if (PUBLIC_PREFIX.test(name) || /^(git@|hf:)/.test(name)) return name;
  const withRevision = revision ? name.replace(/:|$/, `@${encodeURIComponent(revision)}$&`) : name;
  return `hf:${withRevision}${path ? `/${path}` : ""}`;
}

/** Parses an "hf:" name, or the address of a page on the hub. Returns undefined for any other source. */
export function parseHubName(source: string | URL, hub: string | URL = PUBLIC_HUB): HubName | undefined {
  const text = fromAddress(fromCommand(String(source).trim()));
  const { protocol, host, pathname } = parseUrl(hub, globalThis.location?.href);
  const hubUrl = `${protocol}//${host}${pathname.replace(/\/$/, "")}`;
  const groups: Groups | undefined = text.startsWith("hf:")
    ? (NAME.exec(withoutCredentials(text))?.groups ?? {})
    : fromPage(text, hubUrl);
  if (!groups) return undefined;
  const { repo, revision = "main", tag, path = "" } = groups;
  if (repo === undefined || path.split("/").includes("..")) {
    const forms =
      "hf:owner/repo, hf:owner/repo:Q4_K_M or hf:owner/repo/file.gguf, with an optional @revision after repo";
    throw new WeftError("invalid-argument", `${withoutCredentials(text)} is not of the form ${forms}`);
  }
  // To Ollama, a file's whole name is a tag too.
  if (tag && /\.gguf$/i.test(tag)) return { hubUrl, repo, revision: decode(revision), path: tag };
  // "latest" is what Ollama calls the default.
  return { hubUrl, repo, revision: decode(revision), tag: tag === "latest" ? undefined : tag?.toUpperCase(), path };
}

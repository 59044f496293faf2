// Relays the model hub's listings and files, and nothing else, through a disk cache. A cached file serves if
// the hub still gives its ETag, or cannot be reached.

import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";

const { WEFT_CACHE, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
const DEFAULT_CACHE = join(WEFT_CACHE ?? join(XDG_CACHE_HOME, "weft"), "hub");
const ROUTES = /^\/(?:api\/models\/[\w.-]+\/[\w.-]+\/tree|(?<resolved>[\w.-]+\/[\w.-]+)\/resolve)\//;
const ASKED = ["authorization", "range"];
const ANSWERED = ["content-range", "etag", "link", "ratelimit", "retry-after", "x-error-code"];

const hash = (text) => createHash("sha256").update(text).digest("hex");
const only = (names, headers) => Object.fromEntries(headers.filter(([name]) => names.includes(name)));

export async function relayHub(
  route,
  request,
  response,
  { url = "https://huggingface.co", cache = DEFAULT_CACHE } = {},
) {
  const match = ROUTES.exec(route);
  if (!match) return response.writeHead(404).end("not a model's listing or file");
  if (request.headers["sec-fetch-site"] === "cross-site") return response.writeHead(403).end();
  // A repo's HTML must not run as one of this origin's pages.
  response.setHeader("content-type", "application/octet-stream");
  response.setHeader("x-content-type-options", "nosniff");

  const folder = join(cache, hash(url + route));
  const [cached] = await versionsIn(folder);
  const headers = only(ASKED, Object.entries(request.headers));
  /** Gives nothing if the cached copy must do. */
  async function ask(method) {
    if (!cached) return fetch(url + route, { method, headers });
    const answer = await fetch(url + route, { method, headers }).catch(() => undefined);
    return answer?.status < 500 && answer.status !== 429 ? answer : void answer?.body?.cancel();
  }

  if (cached && match.groups.resolved) {
    const head = await ask("HEAD");
    if (!head || (head.ok && head.headers.get("etag") === etagOf(cached))) return sendCached(cached, request, response);
  }
  const answer = await ask(request.method);
  if (!answer) return sendCached(cached, request, response);
  response.writeHead(answer.status, only(ANSWERED, [...answer.headers]));
  // The cache keeps whole bodies alone, and gives them to anyone.
  const isWhole = answer.status === 200 && answer.body && !answer.headers.get("link")?.includes('rel="next"');
  if (!isWhole || headers.authorization) return pipeline(answer.body ?? [], response);
  return keep(join(folder, `etag=${encodeURIComponent(answer.headers.get("etag") ?? "")}`), answer.body, response);
}

/** A route's folder holds its body, in a file that is named after its ETag. */
async function versionsIn(folder) {
  const names = await readdir(folder).catch(() => []);
  return names.filter((name) => name.startsWith("etag=")).map((name) => join(folder, name));
}

const etagOf = (file) => decodeURIComponent(basename(file).slice("etag=".length));

async function sendCached(file, request, response) {
  const { size } = await stat(file);
  if (etagOf(file)) response.setHeader("etag", etagOf(file));
  const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range)?.[1] ?? 0);
  if (start > 0 && start >= size) return response.writeHead(416).end();
  if (start > 0) response.setHeader("content-range", `bytes ${start}-${size - 1}/${size}`);
  response.writeHead(start > 0 ? 206 : 200, { "content-length": size - start });
  return request.method === "HEAD" ? response.end() : pipeline(createReadStream(file, { start }), response);
}

async function keep(file, body, response) {
  await mkdir(dirname(file), { recursive: true });
  const part = join(dirname(file), `${randomUUID()}.part`);
  try {
    await pipeline(body, copyTo(response), createWriteStream(part));
    await rename(part, file);
    for (const other of await versionsIn(dirname(file))) if (other !== file) await rm(other, { force: true });
    response.end();
  } finally {
    await rm(part, { force: true });
  }
}

/** Passes chunks on, and writes them to `response` at its own pace. Fails if the client goes away. */
function copyTo(response) {
  return async function* (chunks) {
    for await (const chunk of chunks) {
      yield chunk;
      await new Promise((resolve, reject) => response.write(chunk, (error) => (error ? reject(error) : resolve())));
    }
  };
}

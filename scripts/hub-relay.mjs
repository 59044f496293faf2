// Relays the model hub's listings and files, and nothing else, through a disk cache.

import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, readFile, rename, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";

const { WEFT_CACHE, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
const DEFAULT_CACHE = join(WEFT_CACHE ?? join(XDG_CACHE_HOME, "weft"), "hub");
const ROUTES = /^\/(?:api\/models\/(?<listed>[\w.-]+\/[\w.-]+)\/tree|(?<resolved>[\w.-]+\/[\w.-]+)\/resolve)\//;
const ASKED = ["authorization", "range"];
const ANSWERED = ["content-range", "link", "ratelimit", "retry-after", "x-error-code"];

const hash = (text) => createHash("sha256").update(text).digest("hex");
const only = (names, headers) => Object.fromEntries(headers.filter(([name]) => names.includes(name)));

export async function relayHub(
  route,
  request,
  response,
  { url = "https://huggingface.co", cache = DEFAULT_CACHE } = {},
) {
  const { listed, resolved } = ROUTES.exec(route)?.groups ?? {};
  if (!listed && !resolved) return response.writeHead(404).end("not a model's listing or file");
  if (request.headers["sec-fetch-site"] === "cross-site") return response.writeHead(403).end();
  // A repo's HTML must not run as one of this origin's pages.
  response.setHeader("content-type", "application/octet-stream");
  response.setHeader("x-content-type-options", "nosniff");

  const file = join(cache, hash(`${url}/${listed ?? resolved}`), hash(route));
  const cached = await stat(file).catch(() => undefined);
  if (cached && resolved) return sendCached(file, cached.size, request, response);

  const headers = only(ASKED, Object.entries(request.headers));
  const answer = await fetch(url + route, { headers }).catch((error) => (cached ? undefined : Promise.reject(error)));
  if (!answer) return sendCached(file, cached.size, request, response);
  response.writeHead(answer.status, only(ANSWERED, [...answer.headers]));
  // The cache keeps whole bodies alone, and gives them to anyone.
  if (answer.status !== 200 || headers.authorization || answer.headers.get("link")?.includes('rel="next"')) {
    return pipeline(answer.body ?? [], response);
  }
  if (resolved) return keep(file, answer.body, response);

  // The client checks files against the listing, so a new listing outdates them.
  const listing = await answer.text();
  if (cached && listing !== (await readFile(file, "utf8"))) await rm(dirname(file), { recursive: true, force: true });
  return keep(file, [listing], response);
}

function sendCached(file, size, request, response) {
  const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range)?.[1] ?? 0);
  if (start > 0 && start >= size) return response.writeHead(416).end();
  if (start > 0) response.setHeader("content-range", `bytes ${start}-${size - 1}/${size}`);
  response.writeHead(start > 0 ? 206 : 200, { "content-length": size - start });
  return pipeline(createReadStream(file, { start }), response);
}

async function keep(file, body, response) {
  await mkdir(dirname(file), { recursive: true });
  const part = `${file}.${randomUUID()}.part`;
  try {
    await pipeline(body, copyTo(response), createWriteStream(part));
    await rename(part, file);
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

// Relays the model hub's listings and files, and nothing else, through a disk cache. Delete the folder to refresh it.

import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

const { WEFT_CACHE, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
const DEFAULT_CACHE = join(WEFT_CACHE ?? join(XDG_CACHE_HOME, "weft"), "hub");
const ROUTES = /^\/(api\/models\/[\w.-]+\/[\w.-]+\/tree|[\w.-]+\/[\w.-]+\/resolve)\//;

export async function relayHub(
  route,
  request,
  response,
  { url = "https://huggingface.co", cache = DEFAULT_CACHE } = {},
) {
  if (!ROUTES.test(route)) return response.writeHead(404).end("not a model's listing or file");
  if (request.headers["sec-fetch-site"] === "cross-site") return response.writeHead(403).end();
  // A repo's HTML must not run as one of this origin's pages.
  response.setHeader("content-type", "application/octet-stream");
  response.setHeader("x-content-type-options", "nosniff");

  const address = url + route;
  const file = join(cache, createHash("sha256").update(address).digest("hex"));
  const cached = await stat(file).catch(() => undefined);
  if (cached) return pipeline(createReadStream(file), response.writeHead(200, { "content-length": cached.size }));

  const { authorization } = request.headers;
  const answer = await fetch(address, { headers: authorization ? { authorization } : {} });
  const link = answer.headers.get("link");
  if (link) response.setHeader("link", link);
  response.writeHead(answer.status);
  // The cache keeps bodies alone, and gives them to anyone.
  if (!answer.ok || authorization || link?.includes('rel="next"')) return pipeline(answer.body ?? [], response);

  await mkdir(cache, { recursive: true });
  const part = `${file}.${randomUUID()}.part`;
  try {
    await pipeline(answer.body, copyTo(response), createWriteStream(part));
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

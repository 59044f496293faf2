// The development server: static files with the isolation headers, and the model hub under /hub.

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { relayHub } from "./hub-relay.mjs";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

function findFile(mounts, pathname) {
  // Joining to a root takes out every "..".
  const path = join("/", decodeURIComponent(pathname), pathname.endsWith("/") ? "index.html" : "");
  const covers = (prefix) => path === prefix || path.startsWith(join(prefix, "/"));
  const [prefix] = Object.keys(mounts)
    .filter(covers)
    .sort((a, b) => b.length - a.length);
  return prefix && join(mounts[prefix], path.slice(prefix.length));
}

async function sendFile(file, request, response) {
  const status = file && (await stat(file).catch(() => undefined));
  if (!status?.isFile()) return response.writeHead(404).end("not found");
  response.writeHead(200, {
    "content-type": TYPES[extname(file)] ?? "application/octet-stream",
    "content-length": status.size,
    etag: `"${status.size}-${status.mtimeMs}"`,
  });
  if (request.method === "HEAD") return response.end();
  await pipeline(createReadStream(file), response);
}

/** `mounts` maps URL paths to folders or files; the longest match wins. `hub` is for `relayHub`. */
export async function startServer({ mounts = {}, port = 0, isolated = true, headers = {}, hub } = {}) {
  async function respond(request, response) {
    // Another site could point a name of its own at this address.
    if (!/^(localhost|127\.0\.0\.1)(:\d+)?$/.test(request.headers.host)) return response.writeHead(403).end();
    if (request.method !== "GET" && request.method !== "HEAD") return response.writeHead(405).end();
    response.setHeader("cache-control", "no-store");
    response.setHeaders(new Headers(headers));
    if (isolated) {
      response.setHeader("cross-origin-opener-policy", "same-origin");
      response.setHeader("cross-origin-embedder-policy", "require-corp");
    }
    const { pathname, search } = new URL(`http://localhost${request.url}`);
    if (pathname.startsWith("/hub/")) return relayHub(pathname.slice("/hub".length) + search, request, response, hub);
    return sendFile(findFile(mounts, pathname), request, response);
  }

  const server = createServer((request, response) =>
    respond(request, response).catch((error) =>
      response.headersSent ? response.destroy() : response.writeHead(500).end(error.message),
    ),
  );
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

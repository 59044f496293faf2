import { once } from "node:events";
import { createServer } from "node:http";
import "../support/private-cache.mjs";

const PAGE_SIZE = 2;
const usedPorts = new Set();

/** A server on the loopback, for as long as the test `t` lasts. Resolves to its address. */
export async function serveFor(t, respond) {
  const server = createServer(respond);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const { port } = server.address();
  // At an address that it knows, the model cache would answer with an earlier server's files.
  if (usedPorts.has(port)) return serveFor(t, respond);
  usedPorts.add(port);
  return `http://127.0.0.1:${port}`;
}

/**
 * A hub with the one repo "owner/repo", which has `files`. With a `token`, it is private.
 * `intercept` sees each request first, and returns true if it has dealt with it.
 */
export function mockHub(t, files, { token, intercept } = {}) {
  const entries = Object.entries(files).map(([path, content]) => ({
    type: "file",
    path,
    size: Buffer.byteLength(content),
  }));
  return serveFor(t, (request, response) => {
    if (intercept?.(request, response)) return;
    if (token && request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end();
    const { pathname, searchParams, origin } = new URL(request.url, `http://${request.headers.host}`);
    if (pathname === "/api/models/owner/repo/tree/main") {
      const start = Number(searchParams.get("cursor"));
      const end = start + PAGE_SIZE;
      if (end < entries.length) response.setHeader("link", `<${origin}${pathname}?cursor=${end}>; rel="next"`);
      return response.end(JSON.stringify(entries.slice(start, end)));
    }
    const content = files[decodeURIComponent(pathname).replace("/owner/repo/resolve/main/", "")];
    response.writeHead(content === undefined ? 404 : 200).end(content);
  });
}

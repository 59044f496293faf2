// Serves the built pages, which then reach the model hub through the server's relay.

import { realpathSync } from "node:fs";
import { join } from "node:path";
import { startServer } from "./server.mjs";

const www = join(import.meta.dirname, "../www");
const mounts = { "/": join(www, "dist"), "/config.json": join(www, "config.relay.json") };

/** Takes the first free port from `port` on; 0 leaves the choice to the system. */
export async function servePages(port = 0) {
  try {
    return await startServer({ mounts, port });
  } catch (error) {
    if (error.code !== "EADDRINUSE") throw error;
    return servePages(port + 1);
  }
}

if (process.argv[1] && realpathSync(process.argv[1]) === import.meta.filename) {
  const { url } = await servePages(Number(process.env.PORT || 8080));
  console.log(`Weft's pages are at ${url}/ (Ctrl-C stops the server)`);
}

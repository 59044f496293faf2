// Servers that last as long as the test `t`. Each has an origin of its own.

import { startServer } from "../../scripts/server.mjs";
import { folderFor } from "../support/scoped.mjs";
import { LISTENER_FILES, MODEL, SEER_FILES } from "./job.mjs";

export const CORS = { "access-control-allow-origin": "*" };

export async function serveFor(t, options) {
  const server = await startServer(options);
  t.after(server.close);
  return server.url;
}

/** Serves a folder as a CDN does. */
export function cdnFor(t, folder) {
  return serveFor(t, { mounts: { "/": folder }, isolated: false, headers: CORS });
}

/** Serves `files` and the models. `options` are for `startServer`. */
export async function siteFor(t, files, options = {}) {
  const folder = await folderFor(t, { ...files, ...SEER_FILES, ...LISTENER_FILES, "tiny.gguf": MODEL });
  return serveFor(t, { ...options, mounts: { "/": folder, ...options.mounts } });
}

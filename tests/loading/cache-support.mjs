import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { writeGguf } from "../support/gguf.mjs";
import { rawRows } from "../support/raw-rows.mjs";
import { folderFor, loadFor } from "../support/scoped.mjs";
import { tinyModel } from "../support/tiny-model.mjs";
import { serveFor } from "./mock-hub.mjs";

/** 28 MB, which the cache stores in four parts. */
export const largeGguf = () => writeGguf(tinyModel({ type: "Q8_0", width: 512, feedForward: 2048, layers: 7 }));

/** Gives the test `t` an empty cache, and returns its folder. */
export async function cacheFor(t) {
  return (process.env.WEFT_MODEL_CACHE = await folderFor(t));
}

/** The paths of the files in a cache that holds one model. */
export async function storedFiles(cache) {
  const [folder] = await readdir(cache);
  return (await readdir(join(cache, folder))).sort().map((name) => join(cache, folder, name));
}

export const rowsOf = async (t, source, options) => rawRows(await loadFor(t, source, options), [104, 105]);

/** Serves `body`, which may be changed, and counts the requests. With `holdAt`, it waits there for `release()`. */
export async function fileServer(t, body, { holdAt } = {}) {
  const server = { body, requests: 0, etag: '"first"' };
  const released = new Promise((resolve) => (server.release = resolve));
  const origin = await serveFor(t, async (_, response) => {
    const { body, etag } = server;
    server.requests++;
    server.closed = new Promise((resolve) => response.on("close", resolve));
    response.writeHead(200, { etag, "content-length": body.length, "access-control-allow-origin": "*" });
    if (holdAt === undefined) return response.end(body);
    response.write(body.subarray(0, holdAt));
    await released;
    response.end(body.subarray(holdAt));
  });
  return Object.assign(server, { url: `${origin}/model.gguf` });
}

/** An `onProgress` whose `reached` resolves once so many bytes are done. */
export function progressTo(bytes) {
  let resolve;
  const reached = new Promise((settle) => (resolve = settle));
  return Object.assign(({ done }) => done >= bytes && resolve(), { reached });
}

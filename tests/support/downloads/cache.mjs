// An empty model cache for a test, ways to look into it, and a server for one file.

import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { rawRows } from "../decoding.mjs";
import { writeGguf } from "../models/gguf.mjs";
import { tinyModel } from "../models/tiny-model.mjs";
import { folderFor, loadFor } from "../scoped.mjs";
import { headFor, rangeStart, serveFor } from "./mock-hub.mjs";

/** 28 MB, which the cache stores in four parts. */
export const largeGguf = () => writeGguf(tinyModel({ type: "Q8_0", width: 512, feedForward: 2048, layers: 7 }));

/** Where servers stop in the middle of that file. */
export const HELD = 17 << 20;
/** The cache stores no part that adds less than an eighth. So once it has this much of a held file, it takes no more. */
export const LEAST_STORED = (8 * HELD) / 9;

/** Gives the test `t` an empty cache, and returns its folder. */
export async function cacheFor(t) {
  return (process.env.WEFT_MODEL_CACHE = await folderFor(t));
}

/** The paths of the files in a cache that holds one model. */
export async function storedFiles(cache) {
  const [folder] = await readdir(cache);
  return (await readdir(join(cache, folder))).sort().map((name) => join(cache, folder, name));
}

/** The names and the contents of all files in a cache, as one text. */
export async function everythingIn(cache) {
  const entries = await readdir(cache, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  return (await Promise.all(paths.map(async (path) => path + (await readFile(path, "latin1"))))).join("\n");
}

export async function rowsOf(t, source, options) {
  const model = await loadFor(t, source, options);
  return rawRows(model, [104, 105]).finally(() => model.dispose());
}

/**
 * Serves `body`, which may be changed, and notes in `starts` where the range of each GET began. With `holdAt`, it waits
 * at that byte for `release()`. Like most servers, it shows other origins neither its ETag nor its Content-Range.
 */
export async function fileServer(t, body, { holdAt } = {}) {
  const headers = { etag: '"first"', "last-modified": new Date(0).toUTCString(), "access-control-allow-origin": "*" };
  const server = { body, headers, starts: [] };
  const released = new Promise((resolve) => (server.release = resolve));
  const origin = await serveFor(t, async (request, response) => {
    if (request.method === "HEAD") return response.end(headFor(request, response, server.body, { headers }));
    server.starts.push(rangeStart(request));
    server.closed = new Promise((resolve) => response.on("close", resolve));
    const body = headFor(request, response, server.body, { headers });
    if (holdAt === undefined) return response.end(body);
    const sent = Math.max(0, holdAt - rangeStart(request));
    response.write(body.subarray(0, sent));
    await released;
    response.end(body.subarray(sent));
  });
  return Object.assign(server, { url: `${origin}/model.gguf` });
}

/** An `onProgress` whose `reached` resolves once so many bytes are done. */
export function progressTo(bytes) {
  let resolve;
  const reached = new Promise((settle) => (resolve = settle));
  return Object.assign(({ done }) => done >= bytes && resolve(), { reached });
}

// What tests of the cache in a browser share.

import { join } from "node:path";
import { startServer } from "../../../scripts/server.mjs";

/** Each store, and what makes a page choose it. */
export const STORES = {
  "the private file system": () => {},
  "the Cache API": () => delete FileSystemFileHandle.prototype.createWritable,
};

/** Serves a blank page, the package under /weft, and this folder under /storage. */
export function startHost() {
  const mounts = {
    "/weft": join(import.meta.dirname, "../../../pkg/dist"),
    "/storage": import.meta.dirname,
    "/index.html": join(import.meta.dirname, "../browser/blank.html"),
  };
  return startServer({ mounts });
}

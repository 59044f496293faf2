// Puts a saboteur between the package and the model cache's folder.

import fs from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { Saboteur } from "./calls.mjs";

export const saboteur = new Saboteur();
const failure = () => Object.assign(new Error("EIO: i/o error"), { code: "EIO" });

function watchHandle(handle) {
  for (const name of ["read", "stat"]) {
    const original = handle[name].bind(handle);
    handle[name] = (...args) => saboteur.run(() => original(...args), failure());
  }
  return handle;
}

for (const [name, original] of Object.entries(fs)) {
  // The lock's heartbeat runs on a timer, so it would shift the count.
  if (typeof original !== "function" || name === "utimes") continue;
  fs[name] = (path, ...rest) => {
    if (!String(path).startsWith(process.env.WEFT_MODEL_CACHE)) return original(path, ...rest);
    const writeHalf = ([bytes, options] = rest) => original(path, bytes.slice(0, bytes.length >> 1), options);
    const done = saboteur.run(() => original(path, ...rest), failure(), name === "writeFile" ? writeHalf : undefined);
    return name === "open" ? done.then(watchHandle) : done;
  };
}
syncBuiltinESMExports();

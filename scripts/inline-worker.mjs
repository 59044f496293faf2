// Wraps the worker's code in a function, which the browser's bundle calls where it cannot start a worker. Each call makes
// new copies of the modules' variables, and so has a wasm instance of its own.

import { writeFile } from "node:fs/promises";
import { build } from "esbuild";

await build({
  entryPoints: ["pkg/src/worker/serve.ts"],
  outfile: "pkg/bindings/inline-worker.js",
  bundle: true,
  format: "iife",
  globalName: "worker",
  target: "es2022",
  banner: { js: "export function instantiateWorker() {" },
  footer: { js: "return worker; }" },
});
await writeFile(
  "pkg/bindings/inline-worker.d.ts",
  'export function instantiateWorker(): typeof import("../src/worker/serve.js");\n',
);

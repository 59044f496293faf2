// Packs the folder that `./build.sh gpu-kit` makes. That has built the package and the cases, and has set $DAWN.

import { execFileSync } from "node:child_process";
import { createReadStream, createWriteStream } from "node:fs";
import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { build } from "esbuild";

const ROOT = join(import.meta.dirname, "../..");
const folder = resolve(process.argv[2]);

function fail(message) {
  console.error(message);
  process.exit(1);
}

if (process.platform !== "linux") fail("The folder is for Linux, and holds this machine's own Node.");
// Some distributions build Node against their own libraries, which another machine would lack.
const foreign = execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/lib(node|uv|icu|ssl)\S*/);
if (foreign) fail(`This Node needs ${foreign[0]}. Pack with a build from nodejs.org.`);
await mkdir(folder, { recursive: true });
if ((await readdir(folder)).length > 0) fail(`${folder} is not empty.`);

await mkdir(join(folder, "bin"));
const ofDawn = (name) => [name, join(process.env.DAWN, `dist/linux-${process.arch}`, name)];
const programs = [["node", process.execPath], ofDawn("dawn.node"), ofDawn("libvulkan.so.1")];
const compress = ([name, path]) =>
  pipeline(createReadStream(path), createGzip(), createWriteStream(join(folder, "bin", `${name}.gz`)));
await Promise.all(programs.map(compress));

const copies = {
  run: "bench/gpu/run",
  "conformance.wasm": "target/gpu-conformance/conformance_bg.wasm",
  "weft-simd128.wasm": "pkg/dist/weft-simd128.wasm",
  "weft-relaxed.wasm": "pkg/dist/weft-relaxed.wasm",
};
for (const [name, path] of Object.entries(copies)) await cp(join(ROOT, path), join(folder, name));
const filter = (path) => !path.endsWith(".rs");
await cp(join(ROOT, "crates/webgpu/src/shaders"), join(folder, "shaders"), { recursive: true, filter });
await writeFile(join(folder, "package.json"), '{ "type": "module" }\n');

const { version } = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8"));
await build({
  entryPoints: { main: join(import.meta.dirname, "main.mjs"), "node-worker": join(import.meta.dirname, "worker.mjs") },
  outdir: folder,
  bundle: true,
  format: "esm",
  platform: "node",
  define: { WEFT_VERSION: JSON.stringify(version), WEFT_BUILD: '"gpu-kit"' },
});

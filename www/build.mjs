// Writes the static site to www/dist. Every address in it is relative, so any host and any sub-path will do.

import { createHash } from "node:crypto";
import { cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";

const PAGES = [
  { name: "chat", title: "Chat", file: "index.html" },
  { name: "search", title: "Search", file: "search.html" },
  { name: "transcribe", title: "Transcribe", file: "transcribe.html" },
  { name: "explorer", title: "Explorer", file: "explorer.html" },
  { name: "lab", title: "Lab", file: "lab.html" },
  { name: "benchmark", title: "Benchmark", file: "benchmark.html" },
];

const OLDEST_BROWSERS = ["chrome116", "firefox125", "safari17.4"];

/** A visitor who only types never downloads these. */
const ON_DEMAND = ["speech.js", "weft-audio.wasm"];

const here = (...path) => join(import.meta.dirname, ...path);

await rm(here("dist"), { recursive: true, force: true });
await cp(here("public"), here("dist"), { recursive: true });
await cp(here("../THIRD-PARTY.txt"), here("dist/THIRD-PARTY.txt"));

// The package looks for its further scripts and its wasm beside the bundle that holds it.
for (const file of await readdir(here("../pkg/dist"))) {
  if (/^(worker|speech)\.js$|\.wasm$/.test(file)) await cp(here("../pkg/dist", file), here("dist", file));
}

await build({
  entryPoints: [
    { in: here("styles/site.css"), out: "site" },
    { in: here("src/site.ts"), out: "site" },
    ...PAGES.map(({ name }) => ({ in: here("src", name, "main.tsx"), out: name })),
  ],
  outdir: here("dist"),
  bundle: true,
  splitting: true,
  format: "esm",
  target: OLDEST_BROWSERS,
  minify: true,
  sourcemap: true,
});

const layout = await readFile(here("layout.html"), "utf8");
for (const page of PAGES) {
  const link = ({ file, title }) => `<a href="${file}"${file === page.file ? ' aria-current="page"' : ""}>${title}</a>`;
  const slots = { ...page, navigation: PAGES.map(link).join("") };
  const html = layout.replace(/{{ *(\w+) *}}/g, (_, slot) => slots[slot]);
  await writeFile(here("dist", page.file), html);
}

// The service worker comes last, since it lists all the rest.
const files = (await readdir(here("dist"))).filter((file) => !file.endsWith(".map")).sort();
const hash = createHash("sha256");
for (const file of files) hash.update(await readFile(here("dist", file)));
await build({
  entryPoints: [here("offline/service-worker.ts")],
  outdir: here("dist"),
  bundle: true,
  target: OLDEST_BROWSERS,
  define: { BUILD: JSON.stringify({ version: hash.digest("hex").slice(0, 16), files, onDemand: ON_DEMAND }) },
});

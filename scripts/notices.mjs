// Writes THIRD-PARTY.txt: the licences of all that is compiled or bundled into the package and the pages.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { build } from "esbuild";

const ROOT = join(import.meta.dirname, "..");
const TARGET = "wasm32-unknown-unknown";
const NOTICE_FILE = /^((un)?licen[cs]e|copying|copyright|notice)(?!.*\.(rs|[cm]?js)$)/i;
const APACHE_TEXT = /^Apache License\s+Version 2\.0/;

const output = (command, ...args) => execFileSync(command, args, { cwd: ROOT, encoding: "utf8", maxBuffer: Infinity });

/** Macros and build scripts run in the compiler, and are not shipped. */
function crates() {
  const flags = `--locked --package weft --package weft-images --package weft-audio --target ${TARGET} --edges normal,no-proc-macro --prefix none --color never`;
  const linked = new Set(output("cargo", "tree", ...flags.split(" ")).match(/^\S+ v\S+/gm));
  const metadata = output("cargo", "metadata", "--locked", "--format-version=1", `--filter-platform=${TARGET}`);
  return JSON.parse(metadata)
    .packages.filter(({ name, version, source }) => source && linked.has(`${name} v${version}`))
    .map(({ name, license, repository, manifest_path }) => ({
      name,
      license,
      source: repository,
      folder: dirname(manifest_path),
    }));
}

function standardLibrary() {
  const library = join(output("rustc", "--print", "sysroot").trim(), "lib/rustlib/src/rust/library");
  return [
    { name: "Rust's standard library, with dlmalloc", license: "(MIT OR Apache-2.0) AND Unicode-3.0" },
    {
      name: "Rust's compiler-builtins, with libm",
      license: "MIT AND Apache-2.0 WITH LLVM-exception",
      folder: join(library, "compiler-builtins"),
    },
  ];
}

/** The npm packages that the files of `entryPoints` import, directly or not. */
async function npmPackages(...entryPoints) {
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints,
    external: ["node:*", "weft-llm", "*/bindings/weft.js", "*/bindings/weft_audio.js"],
    bundle: true,
    format: "esm",
    outdir: "unwritten",
    write: false,
    metafile: true,
  });
  const folders = Object.keys(metafile.inputs).flatMap(
    (path) => path.match(/^[^:]*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
  );
  return [...new Set(folders)].sort().map((path) => {
    const { name, license, repository } = JSON.parse(readFileSync(join(ROOT, path, "package.json"), "utf8"));
    return { name, license, source: repository?.url, folder: join(ROOT, path) };
  });
}

function textsOf({ name, license, folder }) {
  const paths = folder ? readdirSync(folder, { recursive: true }).sort() : [];
  const texts = paths
    .filter((path) => NOTICE_FILE.test(basename(path)) && !path.includes("node_modules"))
    .map((path) =>
      readFileSync(join(folder, path), "utf8")
        .replace(/[ \t\r]+$/gm, "")
        .trim(),
    );
  // Only the Apache licence can be met without a copyright line of the work's own.
  if (texts.length === 0 && !license.includes("Apache-2.0")) throw new Error(`${name} has no licence file`);
  return texts;
}

/** Each text once, with the names of the works that carry it. Copies of the Apache licence differ only in form. */
function groupByText(works) {
  const groups = new Map();
  for (const work of works) {
    for (const text of textsOf(work)) {
      const key = APACHE_TEXT.test(text) ? "Apache" : text.replace(/\s+/g, " ");
      if (!groups.has(key)) groups.set(key, { text, names: new Set() });
      groups.get(key).names.add(work.name);
    }
  }
  return [...groups.values()];
}

export async function notices() {
  const ofPackage = [...standardLibrary(), ...crates(), ...(await npmPackages("pkg/src/**/*.ts"))];
  const ofPages = await npmPackages("www/src/**/*.ts", "www/src/**/*.tsx", "www/styles/site.css");
  // Mozilla's licence asks where the source is.
  const line = ({ name, license, source }) => `  ${name}: ${license}${/MPL/.test(license) ? `, from ${source}` : ""}`;
  const list = (works) => [...new Set(works.map(line))].join("\n");
  const rule = "=".repeat(80);
  const sections = [
    `Weft's package includes these works of others, under the licences that follow the lists.\n\n${list(ofPackage)}`,
    `Weft's pages include the package, and:\n\n${list(ofPages)}`,
    ...groupByText([...ofPackage, ...ofPages]).map(
      ({ names, text }) => `${rule}\n${[...names].join("\n")}\n${rule}\n\n${text}`,
    ),
  ];
  return `${sections.join("\n\n")}\n`;
}

if (process.argv[1] && realpathSync(process.argv[1]) === import.meta.filename) {
  writeFileSync(join(ROOT, "THIRD-PARTY.txt"), await notices());
}

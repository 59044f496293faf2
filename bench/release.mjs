// Measures the working tree's pkg/dist beside a release, and prints Markdown.

import { execFileSync } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { inChromium, inNode } from "./release/builds.mjs";
import { loads } from "./release/loads.mjs";
import { schemas } from "./release/schemas.mjs";
import { serveModel } from "./release/site.mjs";

const SECTIONS = { loads, schemas };
const USAGE = `usage: node bench/release.mjs [options] RELEASE.tgz FILE.gguf
  --only loads,schemas  default both
  --rounds N            default 15 for loads, and 9 for schemas
  --chromium            in the browser that $CHROMIUM names, and not in Node`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: "string", default: Object.keys(SECTIONS).join() },
    rounds: { type: "string" },
    chromium: { type: "boolean" },
  },
});
const names = values.only.split(",");
const rounds = values.rounds === undefined ? undefined : Number(values.rounds);
if (positionals.length !== 2 || !names.every((name) => name in SECTIONS) || !(rounds === undefined || rounds >= 1)) {
  console.error(USAGE);
  process.exit(2);
}

const [tarball, path] = positionals;
const site = await serveModel(path);
const folder = await mkdtemp(join(tmpdir(), "weft-bench-"));
const builds = {};
try {
  execFileSync("tar", ["-xzf", tarball, "-C", folder]);
  const dists = { ours: join(import.meta.dirname, "../pkg/dist"), release: join(folder, "package/pkg/dist") };
  for (const [name, dist] of Object.entries(dists)) {
    builds[name] = await (values.chromium ? inChromium : inNode)(dist, join(folder, name));
  }
  console.log(`- Processor: ${cpus()[0].model.trim()}, ${availableParallelism()} logical cores
- ${basename(path)} in ${values.chromium ? "Chromium" : `Node ${process.version}`}
- A ratio is this tree's time over that of ${basename(tarball)}: the median of the ratios within each round, with \
their range. Times are medians, this tree's first.`);
  for (const name of names) await SECTIONS[name]({ builds, site, rounds });
} finally {
  site.close();
  await Promise.all(Object.values(builds).map((build) => build.close()));
  await rm(folder, { recursive: true });
}

// The packed command, which on lavapipe also is the conformance test of a second maker's driver.

import assert from "node:assert/strict";
import { cp, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, run } from "../support/commands.mjs";
import { ON_LAVAPIPE } from "../support/dawn.mjs";
import { folderFor } from "../support/scoped.mjs";
import { IS_WHOLE } from "../support/whole.mjs";

/** Node's own modules, with every way to the network taken out. */
const OFFLINE = `
  import dgram from "node:dgram";
  import dns from "node:dns";
  import net from "node:net";
  const refuse = () => process.abort();
  net.Socket.prototype.connect = dgram.createSocket = dns.lookup = globalThis.fetch = refuse;`;

test("the packed command needs nothing but its folder and a driver", async (t) => {
  const [packed, elsewhere, empty] = [
    await folderFor(t),
    await folderFor(t, { "offline.mjs": OFFLINE }),
    await folderFor(t),
  ];
  await run(ROOT, process.execPath, "bench/gpu/pack.mjs", packed);
  const files = await readdir(packed, { recursive: true });
  const sizes = await Promise.all(files.map(async (file) => (await stat(join(packed, file))).size));
  const bytes = sizes.reduce((a, b) => a + b);
  t.diagnostic(`${(bytes / 1e6).toFixed(1)} MB`);
  assert.ok(bytes < 60e6);

  const kit = join(elsewhere, "the kit");
  await cp(packed, kit, { recursive: true });
  const settings = { ...ON_LAVAPIPE, HOME: process.env.HOME, NODE_OPTIONS: `--import=${elsewhere}/offline.mjs` };
  const environment = ["-i", "PATH=/usr/bin:/bin", ...Object.entries(settings).map((pair) => pair.join("="))];
  const runKit = (...args) => run(empty, "env", ...environment, join(kit, "run"), ...args);
  const report = () => readFile(join(empty, "report.md"), "utf8");

  await t.test("it reports on conformance, the tuner and the models, and warns of a software adapter", async () => {
    await runKit(...(IS_WHOLE ? [] : ["--cases", "multiply Q6_K", "conformance", "tuner", "1.7B"]));
    const text = await report();
    assert.match(text, /llvmpipe.*\n\n\*\*This is a software adapter/);
    const [, passed, all] = text.match(/(\d+) of (\d+) cases match/);
    assert.ok(passed === all && all >= (IS_WHOLE ? 140 : 2), text);
    for (const family of ["matVec", "matMul", "attention"])
      assert.match(text, new RegExp(`^. ${family} .* won .$`, "m"));
    assert.equal(text.match(/\| (Prefill of|Generation of).* [\d.]+ tokens\/s/g).length, IS_WHOLE ? 4 : 2);
    assert.match(text, /\| mat_vec \| [\d.]+ \| 1 \| [\d.]+ \| \d+% \| \d\.\d\d \|/);
    assert.doesNotMatch(text, /NaN|undefined|failed|gave way/);
  });

  await t.test("a shader that is changed in the folder is the one that runs", async () => {
    const path = join(kit, "shaders/embed.wgsl");
    await writeFile(path, (await readFile(path, "utf8")).replace("rows[row % 4u]", "2.0 * rows[row % 4u]"));
    await assert.rejects(runKit("conformance", "--cases", "embed Q4_0", "1.7B"));
    assert.match(
      await report(),
      /0 of 1 cases match[^]*off by[^]*It failed: the GPU failed its check: its kernel embed/,
    );
  });
});

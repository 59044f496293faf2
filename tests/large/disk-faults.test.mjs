// The cache in Node, with each of its operations failing in turn, and with its process killed at each.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import * as weft from "weft-llm";
import { cacheFor } from "../support/downloads/cache.mjs";
import { outcomeOf } from "../support/storage/calls.mjs";
import { saboteur } from "../support/storage/disk-faults.mjs";
import { sweep } from "../support/storage/sweep.mjs";
import { inlineWorkers } from "../support/workers.mjs";

const CHILD = `
  import * as weft from "weft-llm";
  import { outcomeOf } from "../support/storage/calls.mjs";
  import { saboteur } from "../support/storage/disk-faults.mjs";
  const [name, url, at] = process.argv.slice(1);
  await saboteur.during({ at: +at, kill: () => process.kill(process.pid, "SIGKILL") }, () => outcomeOf(weft, name, url));`;

async function killAt(name, url, at) {
  const options = { cwd: import.meta.dirname, stdio: "inherit" };
  const child = spawn(process.execPath, ["--input-type=module", "-e", CHILD, name, url, at], options);
  assert.deepEqual(await once(child, "exit"), [null, "SIGKILL"]);
  return { killed: true };
}

function diskStore(cache) {
  const paths = (pattern) => readdirSync(cache, { recursive: true }).filter((path) => pattern.test(path));
  return {
    read: () => Object.fromEntries(paths(/\//).map((path) => [path, readFileSync(join(cache, path), "latin1")])),
    write(files) {
      for (const path of readdirSync(cache)) rmSync(join(cache, path), { recursive: true });
      for (const [path, content] of Object.entries(files)) {
        mkdirSync(dirname(join(cache, path)), { recursive: true });
        writeFileSync(join(cache, path), content, "latin1");
      }
    },
    call(name, url, plan) {
      // A lock that was left behind goes stale in five seconds, which are not worth waiting for.
      for (const lock of paths(/\.lock$/)) utimesSync(join(cache, lock), 0, 0);
      return plan.kill ? killAt(name, url, plan.at) : saboteur.during(plan, () => outcomeOf(weft, name, url));
    },
  };
}

const PLANS = {
  "one operation fails": {},
  "all operations from one on fail": { lasts: true },
  "the process is killed at an operation": { kill: true },
};

for (const [name, plan] of Object.entries(PLANS)) {
  test(`nothing is lost if ${name} of`, async (t) => {
    await inlineWorkers(t);
    await sweep(t, diskStore(await cacheFor(t)), plan);
  });
}

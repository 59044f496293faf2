// Python's packages, each set in a folder of its own beside the other reference tools.

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { REF } from "../../../../shared/tools/oracle.mjs";

/** The folder that `fill` has filled, now or in an earlier run. */
export function keptFolder(name, fill) {
  const folder = join(REF, "python", name);
  if (!existsSync(folder)) {
    mkdirSync(`${folder}.${process.pid}`, { recursive: true });
    fill(`${folder}.${process.pid}`);
    renameSync(`${folder}.${process.pid}`, folder);
  }
  return folder;
}

export const pip = (...args) => execFileSync("python3", ["-m", "pip", "--quiet", ...args], { stdio: "pipe" });

/** An environment in which `python3` finds these packages. */
export function withPackages(...packages) {
  const name = packages.join().replace(/[^\w.]+/g, "-");
  return { ...process.env, PYTHONPATH: keptFolder(name, (folder) => pip("install", "--target", folder, ...packages)) };
}

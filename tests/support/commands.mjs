// Runs npm, bundlers, servers and emulators.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

export const ROOT = join(import.meta.dirname, "../..");

const ENVIRONMENT = {
  ...process.env,
  NEXT_TELEMETRY_DISABLED: "1",
  NO_COLOR: "1",
  npm_config_audit: "false",
  npm_config_prefer_offline: "true",
  npm_config_update_notifier: "false",
};

/** Resolves to `{ stdout, stderr }`. The time limit only turns a hang into a failure. */
export function run(cwd, command, ...args) {
  const failed = (error) => assert.fail(error.message + error.stdout);
  return promisify(execFile)(command, args, { cwd, env: ENVIRONMENT, maxBuffer: 2 ** 26, timeout: 600_000 }).catch(
    failed,
  );
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a command that goes on running. `stop` also ends all that it has started. */
export function start(command, args, { cwd, env } = {}) {
  const child = spawn(command, args, { cwd, env: { ...ENVIRONMENT, ...env }, detached: true });
  const closed = once(child, "close");
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const printed = { stdout: "", stderr: "" };
  for (const name in printed) child[name].on("data", (text) => (printed[name] += text));
  return {
    printed,
    /** Repeats `attempt` until it gives something. */
    async until(attempt) {
      while (isRunning()) {
        const result = await attempt();
        if (result) return result;
        await setTimeout(50);
      }
      assert.fail(`${command} ended: ${printed.stdout}${printed.stderr}`);
    },
    async stop() {
      if (isRunning()) process.kill(-child.pid);
      await closed;
    },
  };
}

/** Packs what has been built into `folder`, and returns the tarball's path. */
export async function pack(folder) {
  // Older versions of npm run "prepare" even with --ignore-scripts, so scripts get a shell that does nothing.
  const flags = ["--ignore-scripts", "--script-shell=true", "--json", "--pack-destination", folder];
  const { stdout } = await run(ROOT, "npm", "pack", ...flags);
  return join(folder, JSON.parse(stdout)[0].filename);
}

// Runs examples/server.mjs for as long as a test lasts.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** Resolves to the server's address. */
export async function exampleServerFor(t, source) {
  const script = fileURLToPath(new URL("../../examples/server.mjs", import.meta.url));
  const server = spawn(process.execPath, [script, source, "0"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  for await (const line of createInterface({ input: server.stdout })) return line.split(" ").at(-1);
  throw new Error("the server did not start");
}

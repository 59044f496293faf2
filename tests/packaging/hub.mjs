// Answers as huggingface.co on loopback, from the development server's mirror. So an app runs unchanged, and its requests
// meet CORS and its content security policy as they do for users.

import { once } from "node:events";
import { createServer } from "node:https";
import { pipeline } from "node:stream/promises";
import { startServer } from "../../scripts/server.mjs";
import { ROOT, run } from "../support/commands.mjs";

const SELF_SIGNED = "req -x509 -newkey rsa:2048 -nodes -subj /CN=huggingface.co -keyout - -out -";

/**
 * Chromium needs the hub's `args`. `requests` are the paths that it has asked for. While `isDown` they fail, and a file
 * stops after its first 16 MiB until `stall` resolves.
 */
export async function startHub() {
  const mirror = await startServer();
  const { stdout: pem } = await run(ROOT, "openssl", ...SELF_SIGNED.split(" "));

  async function* stalling(chunks) {
    let bytes = 0;
    for await (const chunk of chunks) {
      yield chunk;
      if ((bytes += chunk.length) > 2 ** 24) await hub.stall;
    }
  }

  async function respond({ url, method, headers: { range } }, response) {
    hub.requests.push(url);
    response.setHeader("access-control-allow-origin", "*");
    if (hub.isDown) return response.writeHead(503).end();
    const { status, headers, body } = await fetch(`${mirror.url}/hub${url}`, { method, headers: range && { range } });
    await pipeline(body ?? [], stalling, response.setHeaders(headers).writeHead(status));
  }

  const server = createServer({ key: pem, cert: pem }, (request, response) =>
    respond(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const rules = `MAP huggingface.co 127.0.0.1:${server.address().port}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`;
  const hub = {
    args: [`--host-resolver-rules=${rules}`, "--no-proxy-server", "--ignore-certificate-errors"],
    requests: [],
    isDown: false,
    stall: undefined,
    close: () => Promise.all([server.close().closeAllConnections(), mirror.close()]),
  };
  return hub;
}

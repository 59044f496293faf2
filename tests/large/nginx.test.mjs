// Downloads from a real nginx that compresses, over a connection that keeps breaking.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { modelCache } from "weft-llm";
import { launchChromium } from "../support/browser/chromium.mjs";
import { freePort, start } from "../support/commands.mjs";
import { cacheFor, rowsOf } from "../support/downloads/cache.mjs";
import { hurry } from "../support/downloads/clock.mjs";
import { asFiles } from "../support/files.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { folderFor } from "../support/scoped.mjs";
import { startHost } from "../support/storage/tabs.mjs";

const CUT_BYTES = 150_000;
const model = tinyModel({ width: 128, layers: 2 });
const [gguf, checkpoint] = [writeGguf(model), checkpointOf(model, { shards: 2 })];

/** Resolves to the port of an nginx that serves `files`, and compresses all that it can. */
async function nginxFor(t, files) {
  const port = await freePort();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path temp;`);
  const config = `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${temporary.join(" ")}
      gzip on; gzip_types *; add_header Access-Control-Allow-Origin * always;
      server { listen 127.0.0.1:${port}; root .; }
    }`;
  const folder = await folderFor(t, { ...files, "nginx.conf": config });
  const nginx = start(process.env.NGINX ?? "nginx", ["-p", folder, "-c", join(folder, "nginx.conf"), "-e", "stderr"]);
  t.after(nginx.stop);
  await nginx.until(() => fetch(`http://127.0.0.1:${port}`).catch(() => {}));
  return port;
}

/** Passes connections on to `port`, and closes each after `CUT_BYTES`. Counts the bytes `sent`, and notes the `etags`. */
async function cuttingProxy(t, port) {
  const proxy = { sent: 0, etags: new Set() };
  const server = createServer((client) => {
    const upstream = connect(port, "127.0.0.1");
    let left = CUT_BYTES;
    client.pipe(upstream).on("data", (bytes) => {
      if (left <= 0) return;
      proxy.etags.add(/^ETag: (W\/)?"/m.exec(bytes.toString("latin1"))?.[0]);
      client.write(bytes.subarray(0, left));
      proxy.sent += Math.min(left, bytes.length);
      // The client gets time to read, since fetch drops what is unread at a failure.
      if ((left -= bytes.length) <= 0) setTimeout(() => client.end(), 100);
    });
    for (const socket of [client, upstream]) socket.on("error", () => {}).unref();
    client.on("close", () => upstream.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return Object.assign(proxy, { url: `http://127.0.0.1:${server.address().port}/` });
}

test("from nginx with gzip, cut every 150 kB,", async (t) => {
  assert.ok(gguf.length > 4 * CUT_BYTES);
  const port = await nginxFor(t, { ...checkpoint, "m.gguf": gguf });
  const row = await rowsOf(t, new Blob([gguf]));

  await t.test("a GGUF file resumes, although its ETag is weak only while it is compressed", async (t) => {
    await cacheFor(t);
    hurry(t);
    const proxy = await cuttingProxy(t, port);
    assert.deepEqual(await rowsOf(t, `${proxy.url}m.gguf`), row);
    assert.ok(proxy.etags.has('ETag: W/"') && proxy.etags.has('ETag: "'));
    assert.ok(proxy.sent < gguf.length + CUT_BYTES, `${proxy.sent} bytes were sent`);
    assert.equal((await modelCache.list())[0].totalBytes, gguf.length);

    // The stored copy counts as current, whichever form of the ETag it was stored with.
    const stages = new Set();
    assert.deepEqual(await rowsOf(t, `${proxy.url}m.gguf`, { onProgress: ({ stage }) => stages.add(stage) }), row);
    assert.deepEqual([...stages], ["load"]);
  });

  await t.test("a checkpoint resumes", async (t) => {
    await cacheFor(t);
    hurry(t);
    assert.deepEqual(await rowsOf(t, (await cuttingProxy(t, port)).url), await rowsOf(t, asFiles(checkpoint)));
  });

  await t.test("a page on another origin resumes, and sees no ETag", async (t) => {
    const [host, browser, proxy] = await Promise.all([startHost(), launchChromium(), cuttingProxy(t, port)]);
    t.after(() => Promise.all([host.close(), browser.close()]));
    const page = await browser.newPage();
    await page.goto(host.url);
    const stored = await page.evaluate(async (url) => {
      await (await import("/weft/browser.js")).modelCache.download(url);
      const parts = Object.entries(await (await import("/storage/page-store.mjs")).readStore());
      const offsetOf = ([path]) => Number(path.split(".").at(-1));
      const inOrder = parts.filter((part) => offsetOf(part) >= 0).sort((a, b) => offsetOf(a) - offsetOf(b));
      return (await new Blob(inOrder.map(([, bytes]) => bytes)).bytes()).toBase64();
    }, `${proxy.url}m.gguf`);
    assert.ok(Buffer.from(stored, "base64").equals(gguf));
    assert.ok(proxy.sent < gguf.length + CUT_BYTES, `${proxy.sent} bytes were sent`);
  });
});

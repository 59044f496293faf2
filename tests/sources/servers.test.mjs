// Servers that state no length or store their files compressed, and the ways to them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { modelCache } from "weft-llm";
import { cacheFor, fileServer, progressTo, rowsOf } from "../support/downloads/cache.mjs";
import { hurry } from "../support/downloads/clock.mjs";
import { headFor, serveFor } from "../support/downloads/mock-hub.mjs";
import { siteFor } from "../support/downloads/mock-site.mjs";
import { bytesOf } from "../support/downloads/reading.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";
import { inlineWorkers } from "../support/workers.mjs";

const gguf = Buffer.from(writeGguf(tinyModel()));

/** Answers with a body that ends where the connection does, so that a cut looks like the end. */
function sendUnsized(response, body) {
  response.socket.end(Buffer.concat([Buffer.from('HTTP/1.1 200 OK\r\nConnection: close\r\nETag: "1"\r\n\r\n'), body]));
  return true;
}

test("without a length, a file whose connection closes early is fetched again", async (t) => {
  await inlineWorkers(t);
  const template = "{{ messages[0].content }} and the rest";
  const files = { ...checkpointOf(tinyModel()), "chat_template.jinja": template, "m.gguf": gguf };
  const whole = await siteFor(t, files);
  for (const [cutFile, path, end = -5] of [
    ["m.gguf", "m.gguf"],
    ["m.gguf", "m.gguf", 0],
    ["model.safetensors", ""],
    ["tokenizer.json", ""],
    // What is left of this one would be a sound template.
    ["chat_template.jinja", ""],
  ]) {
    await t.test(`${cutFile}, cut at ${end}`, async (t) => {
      await cacheFor(t);
      const site = await siteFor(t, files);
      let cuts = 1;
      site.intercept = (name, { method }, response) => {
        const isCut = name === cutFile && method === "GET" && cuts-- > 0;
        return name in files && sendUnsized(response, Buffer.from(files[name]).subarray(0, isCut ? end : undefined));
      };
      for (const from of ["the site", "the cache"]) {
        assert.deepEqual(await rowsOf(t, site.url + path), await rowsOf(t, whole.url + path), from);
        if (!path) assert.equal((await loadFor(t, site.url)).info.chatTemplate, template, from);
      }
      assert.ok(cuts < 0);
    });
  }
});

test("an object that is stored compressed starts over after a cut, since its ranges cannot be decoded", async (t) => {
  await cacheFor(t);
  hurry(t);
  const [stored, headers] = [gzipSync(gguf), { etag: '"1"', "content-encoding": "gzip" }];
  let requests = 0;
  const origin = await serveFor(t, async (request, response) => {
    const body = headFor(request, response, stored, { headers });
    if (requests++ > 0) return response.end(body);
    response.write(body.subarray(0, body.length / 2));
    await setTimeout(50);
    response.destroy();
  });
  assert.ok(gguf.equals(await bytesOf(`${origin}/m.gguf`)));
  assert.equal(requests, 3);
});

test("a download that is under way is listed with its true figures", async (t) => {
  await cacheFor(t);
  const server = await fileServer(t, gguf, { holdAt: 30_000 });
  const onProgress = progressTo(1);
  const downloading = modelCache.download(server.url, { onProgress });
  let listed;
  for (let polls = 0; polls < 1000 && !listed?.bytes; polls++) [listed] = await setTimeout(20).then(modelCache.list);
  server.release();
  await downloading;
  assert.deepEqual(listed, { source: server.url, bytes: 30_000, totalBytes: gguf.length });
});

test("a proxy that Node's fetch ignores is named in the error, with the fix", async (t) => {
  hurry(t);
  const url = `${await serveFor(t, (_, response) => response.destroy())}/m.gguf`;
  process.env.HTTPS_PROXY = await serveFor(t, () => assert.fail("this version of Node uses the proxy"));
  t.after(() => delete process.env.HTTPS_PROXY);
  await assert.rejects(loadFor(t, url), { code: "download-failed", message: /HTTPS_PROXY is set.*unless you/ });
});

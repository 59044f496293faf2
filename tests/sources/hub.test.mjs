// The hub's names, redirects and refusals.

import assert from "node:assert/strict";
import { test } from "node:test";
import { modelCache } from "weft-llm";
import { cacheFor } from "../support/downloads/cache.mjs";
import { hurry } from "../support/downloads/clock.mjs";
import { headFor, mockHub, serveFor } from "../support/downloads/mock-hub.mjs";
import { bytesOf } from "../support/downloads/reading.mjs";
import { checkpointOf } from "../support/models/checkpoint.mjs";
import { writeGguf } from "../support/models/gguf.mjs";
import { tinyModel } from "../support/models/tiny-model.mjs";
import { loadFor } from "../support/scoped.mjs";

const checkpoint = checkpointOf(tinyModel(), { shards: 2 });
const named = (name) => writeGguf(tinyModel({ layers: 1, metadata: { "general.name": name } }));
const repoOf = (...names) => Object.fromEntries(names.map((name) => [`${name}.gguf`, named(name)]));
const nameOf = async (t, source, options) => (await loadFor(t, source, options)).info.name;
const assertGives = async (file, source, options) =>
  assert.ok((await bytesOf(source, options)).equals(file), String(source));

test("a tag chooses among a repo's GGUF files, and Q4_K_M is the default", async (t) => {
  const companions = ["a/mmproj-Q4_K_M", "m.mmproj-Q4_K_M", "mtp-m-Q4_K_M", "imatrix_x", "m-imatrix"];
  const models = ["m-BF16", "m-F16", "m-IQ4_XS-imatrix", "m-Q4_0_4_4", "m-Q4_0", "m.q8_0", "m_Q4_K_M"];
  const files = repoOf(...companions, ...models);
  const hubUrl = await mockHub(t, files);
  const choices = { "": 6, ":latest": 6, ":Q8_0": 5, ":f16": 1, ":q4_0": 4, ":iq4_xs": 2 };
  for (const [tag, index] of Object.entries(choices)) {
    await assertGives(files[`${models[index]}.gguf`], `hf:owner/repo${tag}`, { hubUrl });
  }
  await assert.rejects(loadFor(t, "hf:owner/repo:Q5_K_M", { hubUrl }), {
    code: "invalid-model",
    message: `repo has no GGUF file of type Q5_K_M, only ${models
      .map((name) => `${name}.gguf`)
      .sort()
      .join(", ")}`,
  });
});

test("what people paste names a model, which is stored once however it is spelt", async (t) => {
  const files = repoOf("m-Q4_K_M", "m-Q8_0", "sub/my m");
  const hubs = { main: await mockHub(t, files), "refs/pr/7": await mockHub(t, files, { revision: "refs/pr/7" }) };
  const page = "https://huggingface.co/owner/repo";
  const cases = [
    ["m-Q4_K_M", "main", page, `${page}/`, `${page}/tree/main`, " hf://owner/repo\n", `${hubs.main}/owner/repo`],
    ["m-Q8_0", "main", "hf.co/owner/repo:q8_0", "hf:owner/repo@main:Q8_0"],
    ["m-Q8_0", "main", `${page}?show_file_info=m-Q8_0.gguf`, `${hubs.main}/owner/repo/blob/main/m-Q8_0.gguf`],
    ["m-Q4_K_M", "main", `${page}.git`, "git@hf.co:owner/repo", "hf://models/owner/repo", `git clone ${page}`],
    ["m-Q4_K_M", "main", "hf download owner/repo", "llama-server -hf owner/repo", "ollama run hf.co/owner/repo"],
    ["m-Q8_0", "main", "owner/repo:Q8_0", "./build/bin/llama-cli -c 99 -hf owner/repo:Q8_0 --jinja"],
    ["m-Q8_0", "main", "docker model run hf.co/owner/repo:Q8_0", "ollama run huggingface.co/owner/repo:q8_0"],
    [
      "m-Q8_0",
      "main",
      "hf.co/owner/repo:m-Q8_0.gguf",
      "llama-cli \\\n --hf-repo owner/repo \\\n --hf-file m-Q8_0.gguf",
    ],
    ["m-Q8_0", "main", `${page}/raw/main/m-Q8_0.gguf`, "huggingface-cli download owner/repo m-Q8_0.gguf --local-dir ."],
    [
      "m-Q8_0",
      "refs/pr/7",
      "hf:owner/repo@refs/pr/7/m-Q8_0.gguf",
      "hf download owner/repo m-Q8_0.gguf --revision refs/pr/7",
    ],
    [
      "m-Q8_0",
      "main",
      "hf:owner/repo/m-Q8_0.gguf",
      'huggingface-cli download owner/repo --include "m-Q8_0.gguf" --local-dir ./',
      'hf download owner/repo --local-dir . --quiet "m-Q8_0.gguf"',
      'llama-cli --hf-file m-Q8_0.gguf --hf-repo "owner/repo" -p "Hello there"',
      "llama-cli --hf-repo owner/repo --model m-Q8_0.gguf",
    ],
    ["m-Q8_0", "main", "owner/repo:Q8_0", "HF_HUB_OFFLINE=0 hf download owner/repo --include='*Q8_0*' --revision main"],
    ["sub/my m", "main", "hf:owner/repo/sub/", "hf download owner/repo --include 'sub/*'"],
    ["sub/my m", "main", new URL(`${page}/blob/main/sub/my%20m.gguf#top`), "hf:owner/repo/sub/my m.gguf"],
    ["sub/my m", "refs/pr/7", `${page}/tree/refs%2Fpr%2F7/sub`, "hf:owner/repo@refs/pr/7/sub"],
  ];
  for (const [name, revision, ...sources] of cases) {
    await cacheFor(t);
    const options = { hubUrl: hubs[revision] };
    for (const source of sources) {
      for (const cache of [false, true]) await assertGives(files[`${name}.gguf`], source, { ...options, cache });
    }
    assert.deepEqual(
      (await modelCache.list()).map(({ source }) => source),
      [String(sources[0]).replace("#top", "")],
    );
    await modelCache.delete(sources[0]);
    assert.deepEqual(await modelCache.list(), []);
  }
});

test("a bare name is a path, and a command's token is never kept", async (t) => {
  await assert.rejects(loadFor(t, "owner/repo"), {
    code: "invalid-argument",
    message: /on the hub is hf:owner\/repo$/,
  });
  await assert.rejects(loadFor(t, "hf download owner/repo --token secret"), ({ message }) => {
    return /option headers/.test(message) && !message.includes("secret");
  });
});

test("a command or a name that leads to no one model is refused", async (t) => {
  for (const [source, message] of [
    ["hf download owner/repo a.gguf b.gguf", /several files/],
    ["hf download owner/repo --include 'm-Q?_0.gguf'", /several files/],
    ["hf download owner/repo --exclude '*Q4*'", /--exclude/],
    ["hf download owner/repo --repo-type dataset", /--repo-type/],
    ["hf://datasets/owner/repo", /not of the form/],
  ]) {
    await assert.rejects(loadFor(t, source, { hubUrl: await mockHub(t, {}) }), { code: "invalid-argument", message });
  }
});

test("a file's own address on the public hub is checked against the listing", async (t) => {
  const [listed, sent] = [named("listed"), named("posted")];
  const intercept = ({ url }, response) => url.endsWith(".gguf") && response.end(sent);
  const hubUrl = await mockHub(t, { "m.gguf": listed }, { intercept });
  const { fetch } = globalThis;
  t.mock.method(globalThis, "fetch", (url, init) => fetch(hubUrl + url.pathname + url.search, init));
  await assert.rejects(loadFor(t, "https://huggingface.co/owner/repo/resolve/main/m.gguf?download=true"), {
    message: /SHA-256/,
  });
});

test("a plain file on the hub's host is not taken for a repo", async (t) => {
  const file = named("m");
  const hubUrl = await serveFor(t, ({ url }, response) => response.end(url === "/models/m.gguf" ? file : ""));
  await assertGives(file, `${hubUrl}/models/m.gguf`, { hubUrl });
});

test("a named file loads from a mirror that has no listings", async (t) => {
  const intercept = ({ url }, response) => url.startsWith("/api/") && response.writeHead(404).end();
  assert.equal(await nameOf(t, "hf:owner/repo/m.gguf", { hubUrl: await mockHub(t, repoOf("m"), { intercept }) }), "m");
});

test("the hub's refusals are explained", async (t) => {
  const cases = [
    [401, undefined, /401; it may not exist, or be private/],
    [401, "GatedRepo", /401; the repo is gated: accept its terms/],
    [403, "GatedRepo", /403; the repo is gated/],
    [404, "RepoNotFound", /no such repo/],
    [404, "RevisionNotFound", /no such revision/],
  ];
  for (const [status, code, message] of cases) {
    const hubUrl = await serveFor(t, (_, response) =>
      response.writeHead(status, code && { "x-error-code": code }).end(),
    );
    await assert.rejects(bytesOf("hf:owner/repo", { hubUrl }), { code: "download-failed", message });
  }
});

test("a listing goes on after a rate limit and a cut, and one without end is refused", async (t) => {
  const { pauses } = hurry(t);
  const faults = [
    (response) => response.writeHead(429, { ratelimit: '"api";r=0;t=3' }).end(),
    undefined,
    (response) => response.write("[{", () => response.destroy()),
  ];
  const hubUrl = await mockHub(t, checkpoint, { intercept: (_, response) => faults.shift()?.(response) !== undefined });
  assert.equal(await nameOf(t, "hf:owner/repo", { hubUrl }), "repo");
  assert.deepEqual(pauses, [3000, 250]);

  const endless = await serveFor(t, (_, response) => response.setHeader("link", '<?cursor=1>; rel="next"').end("[]"));
  await assert.rejects(loadFor(t, "hf:owner/repo", { hubUrl: endless }), { message: /over 50 pages/ });
});

test("headers go with each request to the hub, through its own redirects, and never to its CDN", async (t) => {
  for (const headers of [{ authorization: "Bearer secret" }, { authorization: "Bearer secret", "x-key": "secret" }]) {
    const [atHub, atCdn] = [[], []];
    const cdn = await serveFor(t, (request, response) => {
      atCdn.push(request.headers);
      response.end(headFor(request, response, checkpoint[request.url.slice(1)]));
    });
    const intercept = ({ url, headers }, response) => {
      atHub.push(headers);
      const renamed = url.includes("/old-name/") && url.replace("old-name", "repo");
      const location = renamed || (url.endsWith(".safetensors") && `${cdn}/${url.split("/").at(-1)}`);
      return location && response.writeHead(renamed ? 307 : 302, { location }).end();
    };
    const hubUrl = await mockHub(t, checkpoint, { token: "secret", intercept });
    await loadFor(t, "hf:owner/old-name", { hubUrl, headers });
    for (const seen of atHub) assert.deepEqual({ ...seen, ...headers }, seen);
    assert.equal(atCdn.length, 2);
    assert.doesNotMatch(JSON.stringify(atCdn), /secret/);
  }
});

test("redirects without end are refused", async (t) => {
  hurry(t);
  const url = await serveFor(t, (_, response) => response.writeHead(302, { location: "/again" }).end());
  for (const headers of [{}, { "x-key": "1" }]) await assert.rejects(bytesOf(`${url}/m.gguf`, { headers }), /redirect/);
});

test("a store that answers 403 for what it lacks serves a checkpoint, and its real refusal is named", async (t) => {
  const origin = await serveFor(t, ({ url }, response) => {
    const content = checkpoint[url.replace("/open/", "")];
    response.writeHead(content === undefined ? 403 : 200).end(content);
  });
  assert.equal(await nameOf(t, `${origin}/open/`), "open");
  await assert.rejects(loadFor(t, `${origin}/closed/`), { code: "download-failed", message: /\.json .* 403/ });
});

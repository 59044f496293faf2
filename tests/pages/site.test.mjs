// The built site as a whole, and its benchmark page.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { servePages } from "../../scripts/serve.mjs";
import { startServer } from "../../scripts/server.mjs";
import {
  downloaded,
  figures,
  hold,
  loadTiny,
  outcome,
  press,
  release,
  tableRows,
  tinyUpload,
  tryAddress,
  useSite,
} from "../support/browser/site.mjs";
import { serve } from "./parrot.mjs";

const open = useSite();

test("the built site works under a sub-path of a plain host, on one thread", async (t) => {
  const mounts = { "/some/where": join(import.meta.dirname, "../../www/dist") };
  const host = await startServer({ mounts, isolated: false });
  t.after(host.close);
  const page = await open(t, `${host.url}/some/where/`);
  const failures = [];
  page.on("response", (response) => response.ok() || failures.push(response.url()));

  for (const name of ["Explorer", "Lab", "Chat", "Benchmark"]) {
    await page.getByRole("link", { name }).click();
    await page.waitForLoadState();
    assert.equal(await page.textContent("[aria-current=page]"), name);
    await loadTiny(page, {}, { threads: 2 });
  }
  assert.equal(await outcome(page), "");
  assert.equal((await figures(page)).Threads, "1");
  assert.match(await page.textContent(".notes"), /not cross-origin isolated/);
  assert.deepEqual(failures, []);
  const config = await page.evaluate(async () => (await fetch("config.json")).json());
  assert.equal(config.hubUrl, "https://huggingface.co");
});

test("the server moves on from a port that is taken", async (t) => {
  const first = await servePages();
  t.after(first.close);
  const port = Number(new URL(first.url).port);
  const second = await servePages(port);
  t.after(second.close);
  assert.ok(Number(new URL(second.url).port) > port);
});

test("the benchmark gives the load time, the median rates of three rounds, and a report to share", async (t) => {
  const page = await open(t, "/benchmark.html", { permissions: ["clipboard-read", "clipboard-write"] });
  await serve(page, tinyUpload());
  assert.equal(await tryAddress(page, "tiny.gguf?X-Amz-Signature=SECRET", { threads: 2 }), "");
  assert.equal(await outcome(page), "");

  const shown = await figures(page);
  const rounds = await tableRows(page, ".result");
  assert.equal(rounds.length, 3);
  ["Prefill of 256", "Generation of 64"].forEach((name, column) => {
    const rates = rounds.map((round) => parseFloat(round[column + 1])).sort((a, b) => a - b);
    assert.ok(rates[0] > 0);
    assert.equal(parseFloat(shown[name]), rates[1]);
  });
  assert.match(shown["Download and load"], /^\d+\.\d\d s$/);
  assert.equal(shown["Back end"], "cpu, relaxed");
  assert.equal(shown.Threads, "2");

  await press(page, "Copy report");
  const report = await page.evaluate(() => navigator.clipboard.readText());
  const { userAgent, cores } = await page.evaluate(({ userAgent, hardwareConcurrency: cores } = navigator) => ({
    userAgent,
    cores,
  }));
  const facts = Object.entries({ Source: "tiny.gguf", Browser: userAgent, ...shown }).map((fact) => fact.join(": "));
  for (const fact of facts) assert.ok(report.split("\n").includes(fact), fact);
  assert.match(report, new RegExp(`^Model: tiny.gguf, F32 .*^Device: ${cores} logical core`, "ms"));
  const { name, buffer } = await downloaded(page, page.getByRole("button", { name: "Download report" }));
  assert.deepEqual([name, String(buffer)], ["benchmark-tiny-F32.txt", report]);

  await hold(page);
  await press(page, "Measure again");
  await press(page, "Cancel");
  await release(page);
  await outcome(page);
  assert.deepEqual(await figures(page), shown, "a measurement that is cancelled leaves the last one");
});

// Runs the program that opens each guide, as it is printed and on the real models that it names.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { startServer } from "../../scripts/server.mjs";
import { folderFor } from "../support/scoped.mjs";
import { blocksOf, PAGES, ROOT } from "./manual.mjs";

const OUTPUTS = {
  "README.md": /Paris/,
  "docs/guides/first-chat.md": /Paris.*Rome/s,
  "docs/guides/structured-data.md": /^\{ name: 'Ingrid', age: 34, city: 'Bergen' \}$/m,
  "docs/guides/tools.md": /7 degrees/,
  "docs/guides/search.md": /^bicycle\.txt: To mend a puncture, take off the wheel and patch the inner tube\.$/m,
  "docs/guides/pictures.md": /\bred\b/i,
  "docs/guides/speech.md": /^The quick brown fox jumps over the lazy dog\.\nWEBVTT\n\n00:00:00\.000 --> 00:00:02/,
  "docs/guides/measuring.md": /perplexity: \d\d\.\d+,\s+baselinePerplexity: \d\d\.\d+,\s+sameTopToken: 0\.[6-9]/,
  "docs/guides/shipping.md": /^27\d MB to download, and (\d+) MB of memory\ntrue 0 MB to download, and \1 MB/,
  "docs/guides/migrating.md": /Madrid/,
};

const server = await startServer();
after(() => server.close());

/** Sends what is meant for the hub to its relay, which keeps the files. */
const THROUGH_RELAY = `const { fetch } = globalThis;
globalThis.fetch = (url, init) => fetch(String(url).replace("https://huggingface.co", "${server.url}/hub"), init);`;

for (const page of PAGES.filter((page) => !/^docs\/[^/]+$|CHANGELOG/.test(page))) {
  test(`the program that opens ${page} prints the right thing`, async (t) => {
    const block = blocksOf(page).find(({ language }) => language === "js");
    const code = block.code.replace('"speech.wav"', '"tests/samples/sound/speech.wav"');
    const flags = ["--import", `data:text/javascript,${encodeURIComponent(THROUGH_RELAY)}`, "--input-type=module"];
    const options = { cwd: ROOT, env: { ...process.env, WEFT_MODEL_CACHE: await folderFor(t) } };
    const { stdout } = await promisify(execFile)(process.execPath, [...flags, "--eval", code], options);
    assert.match(stdout, OUTPUTS[page]);
  });
}

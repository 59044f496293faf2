import { test } from "node:test";
import { isRecorded, TOKENS } from "../models/recorded.mjs";
import { decodeRows, openSite } from "../support/gpu-site.mjs";
import { FAMILIES } from "../support/tiny-families.mjs";
import { assertMeanDivergence } from "./alike.mjs";

const site = await openSite();

/** Two passes, a short batch, and then single tokens. */
const ENDS = [143, 147, 148, 149, 150];
const FLAGS = TOKENS.map((_, position) => isRecorded(position) || position >= ENDS[0]);

for (const [name, build] of Object.entries(FAMILIES)) {
  test(`${name} matches the CPU`, async (t) => {
    const [page, source] = [await site.page(t), await site.publish(build())];
    const rowsOn = async (backend) =>
      page.run(decodeRows, { model: await page.load(source, backend), tokens: TOKENS, flags: FLAGS, ends: ENDS });
    assertMeanDivergence(t, await rowsOn("cpu"), await rowsOn("webgpu"), 1e-4);
  });
}

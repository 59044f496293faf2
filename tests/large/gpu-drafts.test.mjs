// A draft model and a multi-token head guess on the GPU as they do on the CPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openSite } from "../support/browser/gpu-site.mjs";
import { draftModel, largeModel, modelWithHead } from "../support/models/drafts.mjs";

const site = await openSite();

async function reply({ loadModel, source, draft, backend }) {
  const model = await loadModel(source, { backend, draft, cache: false });
  const request = { prompt: "WEFT", seed: 1, temperature: 3, max_tokens: 24, ignore_eos: true };
  const { choices, timings } = await model.completions.create(request);
  await model.dispose();
  return { text: choices[0].text, drafted: timings.draft_n, accepted: timings.draft_n_accepted };
}

for (const [name, models] of Object.entries({
  "a draft model": [largeModel("llama"), draftModel("llama")],
  "a multi-token head": [modelWithHead()],
})) {
  test(`${name} makes the same guesses on both back ends`, async (t) => {
    // Where its clock stands still, the scheduler goes by the costs that it assumes.
    const page = await site.page(t, { stopsClock: true });
    const [source, draft] = await Promise.all(models.map((model) => site.publish(model)));
    const onGpu = await page.run(reply, { source, draft, backend: "webgpu" });
    assert.deepEqual(onGpu, await page.run(reply, { source, draft, backend: "cpu" }));
    assert.ok(onGpu.accepted >= 3, JSON.stringify(onGpu));
  });
}

test('a draft loads where "auto" has taken the GPU', async (t) => {
  const page = await site.page(t, { hardware: "acme" });
  const source = await site.publish(draftModel("llama"));
  const backendOf = async ({ loadModel, source }) =>
    (await loadModel(source, { draft: source, cache: false })).runtime.backend;
  assert.equal(await page.run(backendOf, { source }), "webgpu");
});

// Runs the cases of crates/webgpu/examples/conformance on a GPU, in Node or in a page. The build bundles this file.

import { choicesFor, defaultKernels } from "../../pkg/src/engine/gpu-tuner.ts";
import { KERNEL_FAMILIES } from "../../pkg/src/shared/protocol.ts";
import { GpuDevice } from "../../pkg/src/worker/gpu-device.ts";
import { Conformance, initSync } from "../../target/gpu-conformance/conformance.js";

/** The cases on which each variant of a family runs. */
const FOR_EACH_VARIANT = {
  matVec: /^a gate of more columns/,
  matMul: /^a gate of quantised weights/,
  attention: /^(attention in groups of 3|the delta rule)$/,
};
/** The cases that subgroups or packed dot products make a difference to. */
const USES_FEATURES = /multiply [QI]|four products|rounded|logits|attention (in a|with)|llama|heads and|delta/;

function variantsOf(choices) {
  const withEach = (variants, [setting, values]) =>
    variants.flatMap((variant) => values.map((value) => ({ ...variant, [setting]: value })));
  return Object.entries(choices).reduce(withEach, [{}]);
}

const describe = ({ threads, tile, subgroups, packedDot }) =>
  `${threads} threads, tiles of ${tile}${subgroups ? ", subgroups" : ""}${packedDot ? ", packed dot products" : ""}`;

/** Each run is a label, the kernels, and the cases that it takes. */
function* runsFor(features, stride) {
  const [choices, plain] = [choicesFor(features), defaultKernels({})];
  yield ["without features", plain, /./];
  const withAll = (family) => {
    const [subgroups, packedDot] = [choices[family].subgroups, choices[family].packedDot].map((all) =>
      all.includes(true),
    );
    return [family, { ...plain[family], subgroups, packedDot }];
  };
  yield ["with the adapter's features", Object.fromEntries(KERNEL_FAMILIES.map(withAll)), USES_FEATURES];
  for (const family of KERNEL_FAMILIES) {
    for (const variant of variantsOf(choices[family]).filter((_, nth) => nth % stride === 0)) {
      yield [`${family} with ${describe(variant)}`, { ...plain, [family]: variant }, FOR_EACH_VARIANT[family]];
    }
  }
}

/**
 * Yields `{ run, name, error, tolerance, failure }` for each case of each run. `only` picks cases by a part of their name,
 * `stride` passes over variants, and `templates` replace the shaders' files.
 */
export async function* checkConformance(gpu, wasm, { only = "", randomPlans = 3, stride = 1, templates } = {}) {
  initSync({ module: wasm });
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  const packedDot = gpu.wgslLanguageFeatures.has("packed_4x8_integer_dot_product");
  const features = { subgroups: adapter.features.has("subgroups"), packedDot };
  const device = await GpuDevice.open(adapter, templates);
  const conformance = new Conformance(device, randomPlans);
  if (!conformance.names().some((name) => name.includes(only))) {
    throw new Error(`no case has "${only}" in its name. There are: ${conformance.names().join("; ")}.`);
  }
  for (const [run, kernels, wanted] of runsFor(features, stride)) {
    const profile = KERNEL_FAMILIES.map((family) => kernels[family]);
    for (const [index, name] of conformance.names().entries()) {
      if (!wanted.test(name) || !name.includes(only)) continue;
      yield await conformance.check(index, profile).then(
        ([error, tolerance]) => {
          const failure = error <= tolerance ? undefined : `off by ${error}, above ${tolerance}`;
          return { run, name, error, tolerance, failure };
        },
        ({ message }) => ({ run, name, failure: message }),
      );
    }
  }
  device.destroy();
}

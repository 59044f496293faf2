// Seeded LoRA adapters and control vectors, in the files that PEFT and llama.cpp write. Recorded answers depend on the weights.
//
// A pair is { name, rank, a, b }: a module's name in its format, and its matrices as Float32Arrays.

import { seeded } from "../random.mjs";
import { inLayout, layoutOf } from "./as-checkpoint/index.mjs";
import { bytesOf, weightFiles } from "./checkpoint.mjs";
import { float, writeGguf } from "./gguf.mjs";

export const ALPHA = 12;

export function normals(length, size, seed) {
  const random = seeded([...String(seed)].reduce((hash, letter) => (hash * 31 + letter.charCodeAt()) % 1_000_003, 7));
  return new Float32Array(length).map(() => size * random.normal());
}

/** With a scale of 1 its result is about `size` times its input. Gate and up share their A, so that they can be fused. */
export function seededPair(name, [columns, rows], { rank = 6, seed = 1, size = 0.15 } = {}) {
  const a = normals(rank * columns, columns ** -0.5, `${seed} a ${name.replace("ffn_up", "ffn_gate")}`);
  return { name, rank, a, b: normals(rows * rank, size * rank ** -0.5, `${seed} b ${name}`) };
}

/** What `transformers` has no `Linear` for. */
const NOT_LINEAR = /conv(1d)?\.|ffn_gate_inp|_exps|ssm_[ad]$|norm|_bias|sinks|scale/;

/** A pair for each matrix of a GGUF model's dense layers, or for those that `only` matches. */
export function pairsFor({ tensors }, { only = /^blk|per_layer_model/, ...options } = {}) {
  return tensors
    .filter(({ name, shape }) => shape.length === 2 && only.test(name) && !NOT_LINEAR.test(name))
    .map(({ name, shape }) => seededPair(name.replace(".weight", ""), shape, options));
}

const halves = ({ rank, a, b }) => ({ a: [[a.length / rank, rank], a], b: [[rank, b.length / rank], b] });

/** The same pairs as the checkpoint of one of `MODELS` would have them, before llama.cpp's converter has rearranged them. */
export function inCheckpointOrder(name, model, pairs) {
  const layout = layoutOf(name, model);
  // The converter changes the rows of B, but for one module the columns of A.
  const restate = (side) => {
    const data = (tensor, get) =>
      (tensor.module === "ssm_out") === (side === "a") ? layout.data?.(tensor, get) : undefined;
    const tensors = pairs
      .map((pair) => [pair.name, ...halves(pair)[side]])
      .map(([name, shape, data]) => ({ name: `${name}.weight`, shape, data }));
    return inLayout(model, { ...layout, data }, tensors).stored;
  };
  const floats = ({ bytes }) => new Float32Array(new Uint8Array(bytes).buffer);
  const as = restate("a");
  return restate("b").map((b, index) => {
    const [rank, [, columns]] = [b.shape[1], as[index].shape];
    return {
      name: b.name.replace(".weight", ""),
      rank,
      a: floats(as[index]).subarray(0, rank * columns),
      b: floats(b),
    };
  });
}

/** The files' contents by name. `others` are further tensors, as `weightFiles` takes them. */
export function peftFiles(pairs, settings, others = []) {
  const tensors = pairs.flatMap((pair) =>
    Object.entries(halves(pair)).map(([side, [shape, data]]) => ({
      name: `base_model.model.${pair.name}.lora_${side.toUpperCase()}.weight`,
      dtype: "F32",
      shape: shape.toReversed(),
      bytes: bytesOf(data),
    })),
  );
  const target_modules = [...new Set(pairs.map(({ name }) => name.split(".").at(-1)))];
  const config = {
    peft_type: "LORA",
    r: pairs[0].rank,
    lora_alpha: ALPHA,
    target_modules,
    bias: "none",
    lora_dropout: 0.1,
  };
  return {
    "adapter_config.json": JSON.stringify({ ...config, ...settings }),
    "adapter_model.safetensors": weightFiles([...tensors, ...others], 1)["model.safetensors"],
  };
}

/** What `writeGguf` takes. */
export function loraGguf(architecture, pairs, metadata) {
  return {
    metadata: {
      "general.architecture": architecture,
      "general.type": "adapter",
      "adapter.type": "lora",
      "adapter.lora.alpha": float(ALPHA),
      ...metadata,
    },
    tensors: pairs.flatMap((pair) =>
      Object.entries(halves(pair)).map(([side, [shape, data]]) => ({
        name: `${pair.name}.weight.lora_${side}`,
        type: "F32",
        shape,
        data,
      })),
    ),
  };
}

/** An adapter for a GGUF model, with the options of `pairsFor`. */
export const loraFor = (model, options) => loraGguf(model.metadata["general.architecture"], pairsFor(model, options));

export const asFile = (gguf, name = "adapter.gguf") => new File([writeGguf(gguf)], name);

export const seededSteering = (layers, width, { seed = 1, size = 0.5 } = {}) =>
  layers.map((layer) => ({ layer, vector: normals(width, size, `${seed} ${layer}`) }));

/** What `writeGguf` takes, as `llama-cvector-generator` lays it out. */
export function controlVectorGguf(steering, hint = "llama") {
  return {
    metadata: {
      "general.architecture": "controlvector",
      "controlvector.model_hint": hint,
      "controlvector.layer_count": steering.length,
    },
    tensors: steering.map(({ layer, vector }) => ({
      name: `direction.${layer}`,
      type: "F32",
      shape: [vector.length],
      data: vector,
    })),
  };
}

/** The F32 model whose weights are W + scale × alpha / rank × B A, for each `[pairs, scale]`: the definition of LoRA. */
export function merged(model, ...uses) {
  const tensors = model.tensors.map((tensor) => {
    const [data, [columns]] = [Float32Array.from(tensor.data), tensor.shape];
    for (const [pairs, scale] of uses) {
      for (const { rank, a, b } of pairs.filter(({ name }) => `${name}.weight` === tensor.name)) {
        for (let at = 0; at < data.length; at++) {
          const [row, column] = [Math.floor(at / columns), at % columns];
          for (let r = 0; r < rank; r++)
            data[at] += ((scale * ALPHA) / rank) * b[row * rank + r] * a[r * columns + column];
        }
      }
    }
    return { ...tensor, data };
  });
  return { ...model, tensors };
}

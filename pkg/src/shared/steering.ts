// Checks steering vectors, and brings them into the form that the engine takes.

import * as check from "./check.js";
import type { EncodedSteering } from "./protocol.js";
import type { ModelInfo, SteeringVector } from "./types.js";

/** As for an input vector. */
const MAX_MAGNITUDE = 1e9;

/** Refuses a number that the model's norms could not take. */
export function checkMagnitudes(name: string, numbers: ArrayLike<unknown>): void {
  const index = Array.prototype.findIndex.call(
    numbers,
    (x) => !(typeof x === "number" && Math.abs(x) <= MAX_MAGNITUDE),
  );
  if (index >= 0) check.bounded(`${name}[${index}]`, numbers[index], MAX_MAGNITUDE);
}

/** Scales the vectors and sums those of one layer. Zeros are left out, so that steering by nothing is no steering. */
export function encodeSteering(name: string, vectors: readonly SteeringVector[], info: ModelInfo): EncodedSteering {
  const { layerCount, embeddingSize: size } = info;
  if (!check.isList(vectors)) check.refuse(name, "a list of { layer, vector, scale }", vectors);
  const sums = new Map<number, Float32Array>();
  Array.from(vectors).forEach((given, index) => {
    const path = `${name}[${index}]`;
    const {
      layer: number,
      vector,
      scale,
    } = check.options(check.record(path, given ?? null), ["layer", "vector", "scale"]);
    const [layer, factor] = [
      check.integer(`${path}.layer`, number),
      check.bounded(`${path}.scale`, scale ?? 1, MAX_MAGNITUDE),
    ];
    if (layer >= layerCount)
      check.refuseField(`${path}.layer`, `is ${layer}, but layers run from 0 to ${layerCount - 1}`);
    if (!check.isList(vector)) check.refuse(`${path}.vector`, "a Float32Array or an array of numbers", vector);
    if (vector.length !== size)
      check.refuseField(`${path}.vector`, `has ${vector.length} numbers, but the model's embeddingSize is ${size}`);
    checkMagnitudes(`${path}.vector`, vector);
    const sum = (sums.get(layer) ?? new Float32Array(size)).map((x, column) => x + factor * vector[column]);
    checkMagnitudes(`once scaled, ${path}.vector`, sum);
    sums.set(layer, sum);
  });
  const layers = Uint32Array.from(sums.keys())
    .filter((layer) => sums.get(layer)!.some(Boolean))
    .sort();
  const all = new Float32Array(layers.length * size);
  layers.forEach((layer, row) => all.set(sums.get(layer)!, row * size));
  return [layers, all];
}

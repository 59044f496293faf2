// Which of a folder's GGUF files is the model.

import { WeftError } from "../errors.js";
import type { Folder, ModelFile } from "./file.js";
import { partNames } from "./split.js";

const PREFERRED_QUANTISATIONS = ["Q4_K_M", "Q4_0", "Q8_0"];
/** Vision projectors, draft heads for speculative decoding, and the resource forks that macOS leaves. */
const COMPANION = /mmproj|^(mtp|eagle3|dflash|dspark)-|^\._/i;
const QUANTISATION = /(^|[-._])I?Q\d/i;

function isModel(path: string): boolean {
  const name = path.split("/").at(-1)!;
  // "m-Q4_K_M-imatrix.gguf" is a model that was quantised with one.
  const isImatrix = /imatrix/i.test(name) && !QUANTISATION.test(name);
  return /\.gguf$/i.test(name) && !COMPANION.test(name) && !isImatrix;
}

export function ggufNames({ names = [] }: Folder): string[] {
  return names.filter(isModel).sort();
}

/** The GGUF file of that name, or all parts if it is one. */
export function ggufFiles(folder: Folder, name: string): ModelFile[] {
  const present = new Set(folder.names);
  return partNames(name).map((part) => {
    if (present.has(part)) return folder.file(part);
    throw new WeftError("invalid-model", `the part ${part} is missing from ${folder.name}`);
  });
}

/** A name that ends in the tag, or else one that has it as a word. Q4_0 is not Q4_0_4_4, nor F16 BF16. */
function findTagged(names: string[], tag: string): string | undefined {
  const before = `(^|[-._/])${tag.replaceAll(".", "\\.")}`;
  const patterns = [`${before}(-\\d+-of-\\d+)?\\.gguf$`, `${before}[-./]`].map((pattern) => new RegExp(pattern, "i"));
  return patterns.map((pattern) => names.find((name) => pattern.test(name))).find(Boolean);
}

export function chooseGguf(folder: Folder, tag?: string): ModelFile[] {
  const names = ggufNames(folder);
  const tagged = (tag: string) => findTagged(names, tag);
  const name = tag === undefined ? (PREFERRED_QUANTISATIONS.map(tagged).find(Boolean) ?? names.at(0)) : tagged(tag);
  if (name !== undefined) return ggufFiles(folder, name);
  const others =
    names.length > 0 ? `only ${names.join(", ")}` : "nor any other; a checkpoint takes the option quantize";
  throw new WeftError("invalid-model", `${folder.name} has no GGUF file of type ${tag}, ${others}`);
}

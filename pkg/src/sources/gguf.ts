// Which of a folder's GGUF files is the model, and the names of a split file's parts. The engine judges whether the
// parts really belong together.

import { WeftError } from "../shared/errors.js";
import { type Folder, type ModelFile, placed } from "./file.js";

const PART = /-\d{5}(-of-(\d{5})\.gguf)$/i;

export function isPartName(name: string): boolean {
  return PART.test(name);
}

/** Given the name or path of any part, returns those of all parts. A file that is not split is its only part. */
export function partNames(name: string): string[] {
  const count = Number(PART.exec(name)?.[2]);
  if (!count) return [name];
  return Array.from({ length: count }, (_, index) => name.replace(PART, `-${String(index + 1).padStart(5, "0")}$1`));
}

export function partUrls(url: URL): URL[] {
  return partNames(url.pathname).map((pathname) => Object.assign(new URL(url), { pathname }));
}

const PREFERRED_QUANTISATIONS = ["Q4_K_M", "Q4_0", "Q8_0"];
/** GGUF files that are not models: vision projectors, draft heads, and the resource forks that macOS leaves. */
const COMPANION = /mmproj|^(mtp|eagle3|dflash|dspark)-|^\._/i;
const QUANTISATION = /(^|[-._])I?Q\d/i;
/** Tensor types, such as Q4_K_M, IQ2_XXS and BF16, and the words for how a file was quantised, such as "UD". */
const STORAGE_WORDS = [
  "[IT]?Q\\d([-_][01])?(_[48]_[48])?([-_](K|NL|X*[SMLP]))*",
  "(B?F|(MX|NV)?FP|INT)\\d+(_MOE)?",
  "\\d+bit|UD|i1|imat(rix)?|gguf",
];
const STORAGE = new RegExp(`(?<=^|[-._/ ])(${STORAGE_WORDS.join("|")})(?=$|[-._/ ])`, "gi");

export function isGgufModel(path: string): boolean {
  const name = path.split("/").at(-1)!;
  // "m-Q4_K_M-imatrix.gguf" is no importance matrix, but a model that was quantised with one.
  const isImatrix = /imatrix/i.test(name) && !QUANTISATION.test(name);
  return /\.gguf$/i.test(name) && !COMPANION.test(name) && !isImatrix;
}

export function ggufNames({ names = [] }: Folder): string[] {
  return names.filter(isGgufModel).sort();
}

/** The GGUF file of that name or, if the name is a part's, all the parts. */
export function ggufFiles(folder: Folder, name: string): ModelFile[] {
  const present = new Set(folder.names);
  return partNames(name).map((part) => {
    if (present.has(part)) return placed(folder.file(part), () => Promise.resolve([folder, part]));
    throw new WeftError("invalid-model", `the part ${part} is missing from ${folder.name}`);
  });
}

/** The names that end in the tag or, failing that, have it as a whole word. So "F16" does not match "BF16". */
function withTag(names: string[], tag: string): string[] {
  const before = `(^|[-._/])${tag.replaceAll(".", "\\.")}`;
  const patterns = [`${before}(-\\d+-of-\\d+)?\\.gguf$`, `${before}[-./]`].map((pattern) => new RegExp(pattern, "i"));
  return patterns.map((pattern) => names.filter((name) => pattern.test(name))).find(({ length }) => length > 0) ?? [];
}

/** A path without the words that say how its weights are stored. All quantisations of a model give the same result. */
function modelOf(path: string): string {
  const words = path.replace(/(-\d+-of-\d+)?\.gguf$/i, "").replace(STORAGE, "");
  return words
    .replace(/[-._/ ]+/g, " ")
    .trim()
    .toLowerCase();
}

/** Floats can be multiplied in a rotated basis, where an encoder's few large activations do no harm. */
const PREFERRED_PROJECTORS = ["F16", "BF16", "Q8_0"];

export const isProjector = (path: string): boolean => /(^|\/)(?!\._)[^/]*mmproj[^/]*\.gguf$/i.test(path);

/** The projector file that belongs to a GGUF model: the only model's, or the one whose name is part of the model's. */
export async function projectorBeside(model: ModelFile): Promise<ModelFile> {
  const advice = "give the projector's own file as `images`";
  if (!model.place)
    throw new WeftError("invalid-argument", `Weft cannot list the files beside ${model.name}, so ${advice}`);
  const [folder, name] = await model.place();
  const all = (folder.names ?? []).filter(isProjector).sort();
  const wordsOf = (path: string) =>
    modelOf(path.replace(/.*\//, ""))
      .split(" ")
      .filter((word) => !/^(mmproj|model|)$/.test(word));
  const isAlone = ggufNames(folder).every((other) => modelOf(other) === modelOf(name));
  const own = all.filter((path) => wordsOf(path).join() === wordsOf(name).join());
  const alike = all.filter(
    (path) => isAlone || (wordsOf(path).length > 0 && wordsOf(path).every((word) => wordsOf(name).includes(word))),
  );
  const names = own.length > 0 ? own : alike;
  if (names.length === 0 || new Set(names.map((path) => wordsOf(path).join())).size > 1) {
    const cause =
      all.length === 0 ? "has no mmproj file" : `does not show which of ${all.join(", ")} belongs to ${name}`;
    throw new WeftError("invalid-argument", `${folder.name} ${cause}; if the model can see, ${advice}`);
  }
  return folder.file([...PREFERRED_PROJECTORS.flatMap((tag) => withTag(names, tag)), ...names][0]);
}

/** Picks a GGUF file by its tag or by the preferred quantisations. Subfolders count only if the top has no match. */
export function chooseGguf(folder: Folder, tag?: string): ModelFile[] {
  const all = ggufNames(folder);
  const atTop = all.filter((name) => !name.includes("/"));
  const names = [atTop, all].map((names) => (tag ? withTag(names, tag) : names)).find(({ length }) => length > 0);
  if (!names) {
    const others = all.length > 0 ? `only ${all.join(", ")}` : "nor any other; a checkpoint takes the option quantize";
    throw new WeftError("invalid-model", `${folder.name} has no GGUF file of type ${tag}, ${others}`);
  }
  const preferred = [...PREFERRED_QUANTISATIONS.flatMap((tag) => withTag(names, tag)), ...names];
  const models = new Map<string, string>();
  for (const name of preferred) if (!models.has(modelOf(name))) models.set(modelOf(name), name);
  if (models.size > 1) {
    const choices = [...models.values()].sort().join(", ");
    throw new WeftError("invalid-model", `there are several models in ${folder.name}, so choose one of ${choices}`);
  }
  return ggufFiles(folder, preferred[0]);
}

// Which of a folder's files make up the model.

import { ADAPTERS, type Checkpoint, INDEX, type Inspector, lacks, readCheckpoint, WEIGHTS } from "./checkpoint.js";
import { hasFile, readDocument } from "./document.js";
import type { Folder, ModelFile } from "./file.js";
import { chooseGguf, ggufNames } from "./gguf-choice.js";

export interface ModelFiles {
  /** Those that hold weights. */
  files: ModelFile[];
  /** Absent for GGUF. */
  checkpoint?: Checkpoint;
}

/** Whether a path is a folder, or one of a checkpoint's files, which stands for its folder. */
export function namesCheckpoint(path: string): boolean {
  return /(\/|\.safetensors|\.safetensors\.index\.json|\bconfig\.json)$/.test(path);
}

export function namedWeights(path: string): string | undefined {
  return /[^/]*\.safetensors(\.index\.json)?$/.exec(path)?.[0];
}

export async function readLayout(folder: Folder): Promise<ModelFiles> {
  const { named, names } = folder;
  if (!named && names && !names.includes(INDEX) && !names.includes(WEIGHTS)) {
    if (ggufNames(folder).length > 0) return { files: chooseGguf(folder) };
    const mayNameWeights = names.includes("config.json") && names.some((name) => /^[^/]*\.safetensors$/.test(name));
    if (!mayNameWeights && !ADAPTERS.some((name) => names.includes(name))) {
      lacks(folder, `GGUF file, ${WEIGHTS} or ${INDEX}`);
    }
  }
  const inspector: Inspector = {
    text: (name, options) => readDocument(folder, name, options),
    has: (name) => hasFile(folder, name),
  };
  const { checkpoint, weights } = await readCheckpoint(folder, inspector);
  return {
    files: weights.map((name) => (names?.includes(name) === false ? lacks(folder, name) : folder.file(name))),
    checkpoint,
  };
}

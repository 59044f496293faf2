// Models in Blobs, such as the files that a visitor chose or dropped.

import { messageOf, WeftError } from "../shared/errors.js";
import { chunksOf, piecesOf } from "./bytes.js";
import { ADAPTER_CONFIG, INDEX, WEIGHTS } from "./checkpoint.js";
import type { Folder, ModelFile } from "./file.js";
import { isGgufModel, isPartName } from "./gguf.js";

/** A Blob is streamed in slices, since some runtimes would make all of one that is in memory a single chunk. */
const SLICE_BYTES = 32 << 20;

export function blobFile(blob: Blob, otherwiseNamed = "the file"): ModelFile {
  const name = (blob as Partial<File>).name || otherwiseNamed;
  const fail = (cause: unknown): never => {
    throw new WeftError("invalid-argument", `cannot read ${name}: ${messageOf(cause)}`, { cause });
  };
  return {
    name,
    size: blob.size,
    stage: "load",
    async *read() {
      for (let start = 0; start < blob.size; start += SLICE_BYTES) {
        yield* piecesOf(chunksOf(blob.slice(start, start + SLICE_BYTES).stream(), (read) => read.catch(fail)));
      }
    },
  };
}

/** A folder with any of these files is taken for a model's folder, even if its weights are missing. */
const MODEL_MARKERS = [WEIGHTS, INDEX, "config.json", "modules.json", ADAPTER_CONFIG];

const pathOf = ({ webkitRelativePath, name = "" }: Partial<File>) => webkitRelativePath || name;
/** The folder of a path, with its final slash. It is "" for a file that is in no folder. */
const folderOf = (path: string) => path.replace(/[^/]*$/, "");

/** Finds the model's folder. Only the outermost counts, as subfolders hold exports and training checkpoints. */
function modelFolder(paths: string[]): string {
  const isMarked = (path: string) => MODEL_MARKERS.includes(path.slice(folderOf(path).length)) || isGgufModel(path);
  // The folders of sentence-transformers' modules belong to a model, also if its own files were dropped beside them.
  const marked = paths.filter(
    (path) => isMarked(path) && !(/^\d+_\w+\/[^/]*$/.test(path) && paths.includes("modules.json")),
  );
  const folders = [...new Set(marked.map(folderOf))].sort();
  // A file in no folder was dropped beside the folders, so "" is not their parent.
  const isInside = (path: string, folder: string) => (folder ? path.startsWith(folder) : folderOf(path) === "");
  const outermost = folders.filter((inner) => !folders.some((outer) => outer !== inner && isInside(inner, outer)));
  const weights = paths.filter((path) => /\.safetensors$/i.test(path) || isGgufModel(path));
  const models = outermost.flatMap((folder) => {
    const file = weights.find((path) => isInside(path, folder));
    return file === undefined ? [] : { folder, name: folder || file };
  });
  if (models.length > 1) {
    const names = models.map(({ name }) => name).join(", ");
    throw new WeftError("invalid-model", `the chosen files hold several models, so choose one of ${names}`);
  }
  return models.at(0)?.folder ?? outermost.at(0) ?? folderOf(paths[0]).replace(/\/.*/, "/");
}

function chosenFolder(blobs: readonly Blob[]): Folder {
  const top = modelFolder(blobs.map(pathOf));
  const name = top.split("/").at(-2) ?? "the chosen files";
  const inside = blobs.filter((blob) => pathOf(blob).startsWith(top));
  const named = (file: string) => inside.filter((blob) => pathOf(blob) === top + file);
  return {
    name,
    names: [...new Set(inside.map((blob) => pathOf(blob).slice(top.length)))],
    file(file) {
      const [blob, other] = named(file);
      if (other) throw new WeftError("invalid-model", `two of the chosen files are named ${file}; choose one model's`);
      return blobFile(blob);
    },
  };
}

/** Whether a Blob must be a part of a split GGUF file: it is in no folder, and has a part's name or no name. */
function isChosenPart({ name, webkitRelativePath }: Partial<File>): boolean {
  return !webkitRelativePath && (!name || isPartName(name));
}

/** Takes Blobs as one GGUF file, as the parts of one, or else as a folder. */
export function locateBlobs(blobs: readonly Blob[]): ModelFile[] | Folder {
  if (blobs.length === 1) return [blobFile(blobs[0])];
  return blobs.every(isChosenPart)
    ? blobs.map((blob, index) => blobFile(blob, `the Blob at index ${index}`))
    : chosenFolder(blobs);
}

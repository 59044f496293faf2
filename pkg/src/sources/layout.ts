// Which of a folder's files make up the model.

import { WeftError } from "../shared/errors.js";
import type { Checkpoint } from "../shared/protocol.js";
import { isWebPage, readWhole, refusePlaceholder, textOf } from "./bytes.js";
import {
  ADAPTER_CONFIG,
  ADAPTERS,
  type FolderInspector,
  INDEX,
  lacks,
  PROCESSOR_FILES,
  readCheckpoint,
  WEIGHTS,
} from "./checkpoint.js";
import { type Folder, lists, MissingFile, type ModelFile, Refused, StartOver } from "./file.js";
import { chooseGguf, ggufNames, isProjector, projectorBeside } from "./gguf.js";

export interface ModelFiles {
  /** The files that hold the weights. */
  files: ModelFile[];
  /** The small files that the checkpoint was read from. */
  documents: ModelFile[];
  /** The texts of those small files. Absent for a GGUF model. */
  checkpoint?: Checkpoint;
  /** Whether the last of `files` is a GGUF model's projector. */
  hasProjector?: boolean;
}

/** What is wanted of a source, if not just a model. "adapter" also stands for a control vector. */
export type Purpose = "model and images" | "image encoder" | "adapter";

export const wantsImages = (purpose?: Purpose): boolean => purpose !== undefined && purpose !== "adapter";

/** Whether a file is one that only the option `images` asks for. */
export function isForImages(path: string): boolean {
  return isProjector(path) || PROCESSOR_FILES.includes(path.replace(/.*[/\\]/, ""));
}

/** The files of a GGUF model, given its parts. */
export async function layOutGguf(parts: ModelFile[], purpose?: Purpose): Promise<Omit<ModelFiles, "documents">> {
  return purpose === "model and images"
    ? { files: [...parts, await projectorBeside(parts[0])], hasProjector: true }
    : { files: parts };
}

/** Reads a small text file. Resolves to undefined if the folder turns out not to have it. */
async function readDocument(
  folder: Folder,
  name: string,
  file: ModelFile,
  { optional }: { optional: boolean },
): Promise<string | undefined> {
  const unlisted = !lists(folder, name);
  try {
    const bytes = await readWhole(name, file.read());
    // A single-page app's server answers with its page for any file that it lacks.
    if (unlisted && optional && isWebPage(bytes)) return undefined;
    refusePlaceholder(`${name} in ${folder.name}`, bytes);
    return textOf(name, bytes);
  } catch (error) {
    if (unlisted && (error instanceof MissingFile || (optional && error instanceof Refused))) return undefined;
    // The file was there when the folder was listed, so the source has changed since.
    throw error instanceof MissingFile ? new StartOver(error.message, { code: error.code, cause: error }) : error;
  }
}

/** The name that a file has in the listing. `transformers` finds it in any case on macOS and Windows. */
function asListed({ names }: Folder, name: string): string {
  return names?.includes(name) ? name : (names?.find((other) => other.toLowerCase() === name.toLowerCase()) ?? name);
}

async function hasFile(folder: Folder, name: string): Promise<boolean> {
  if (folder.names) return folder.names.includes(asListed(folder, name));
  try {
    await folder.file(name).upstream!.find();
    return true;
  } catch (error) {
    if (error instanceof MissingFile || error instanceof Refused) return false;
    throw error;
  }
}

/** A PEFT folder's two files or, failing that, a GGUF file. */
async function layOutAdapter(folder: Folder, inspector: FolderInspector): Promise<Omit<ModelFiles, "documents">> {
  const [weights, pickled] = ADAPTERS;
  const settings = await inspector.text(ADAPTER_CONFIG, { optional: true });
  if (settings === undefined) {
    if (folder.named || ggufNames(folder).length === 0) lacks(folder, `${ADAPTER_CONFIG} or GGUF file`);
    // The adapter may lie beside its model.
    const own = ggufNames(folder).filter((name) => /lora|adapter/i.test(name));
    return { files: chooseGguf(own.length > 0 ? { ...folder, names: own } : folder) };
  }
  if (!folder.named && !(await inspector.has(weights))) {
    if (!(await inspector.has(pickled))) lacks(folder, weights);
    throw new WeftError("unsupported", `${pickled} in ${folder.name} is a pickle; have PEFT save it as ${weights}`);
  }
  const checkpoint = { name: folder.name, documents: { [ADAPTER_CONFIG]: settings } };
  return { files: [folder.file(folder.named ?? asListed(folder, weights))], checkpoint };
}

/** Decides between a GGUF file and a checkpoint, and names the files that hold the weights. */
export async function layOut(
  folder: Folder,
  inspector: FolderInspector,
  purpose?: Purpose,
): Promise<Omit<ModelFiles, "documents">> {
  if (purpose === "adapter") return layOutAdapter(folder, inspector);
  const { named, names } = folder;
  if (!named && names && !names.includes(INDEX) && !names.includes(asListed(folder, WEIGHTS))) {
    if (ggufNames(folder).length > 0) return layOutGguf(chooseGguf(folder), purpose);
    const mayNameWeights = names.includes("config.json") && names.some((name) => /^[^/]*\.safetensors$/.test(name));
    if (!mayNameWeights && !ADAPTERS.some((name) => names.includes(name))) {
      lacks(folder, `GGUF file, ${WEIGHTS} or ${INDEX}`);
    }
  }
  const { checkpoint, weights: wanted } = await readCheckpoint(folder, inspector, wantsImages(purpose));
  const weights = wanted.map((name) => asListed(folder, name));
  const missing = weights.find((name) => lists(folder, name) === false);
  // The index may be newer than the listing.
  if (missing) throw new StartOver(`there is no ${missing} in ${folder.name}`, { code: "invalid-model" });
  return { files: weights.map((name) => folder.file(name)), checkpoint };
}

/** Lays out a folder by reading its small files. */
export async function readLayout(folder: Folder, purpose?: Purpose): Promise<ModelFiles> {
  const documents: ModelFile[] = [];
  const layout = await layOut(
    folder,
    {
      async text(name, options) {
        if (lists(folder, name) === false) return undefined;
        const file = folder.file(name);
        const text = await readDocument(folder, name, file, options);
        if (text !== undefined) documents.push(file);
        return text;
      },
      has: (name) => hasFile(folder, name),
    },
    purpose,
  );
  return { ...layout, documents };
}

// Which of a folder's files make up the model.

import { messageOf, WeftError } from "../errors.js";
import { type Folder, MissingFile, type ModelFile, POOLING } from "./file.js";
import type { Piece } from "./pieces.js";
import { partNames } from "./split.js";

/** The small files of a safetensors checkpoint, as text. */
export interface Checkpoint {
  name: string;
  config: string;
  tokenizer: string;
  tokenizerConfig?: string;
  generationConfig?: string;
  chatTemplate?: string;
  modules?: string;
  pooling?: string;
}

export interface ModelFiles {
  /** Those that hold weights. */
  files: ModelFile[];
  /** Absent for GGUF. */
  checkpoint?: Checkpoint;
}

const INDEX = "model.safetensors.index.json";
const MAX_DOCUMENT_BYTES = 128 << 20;
const PREFERRED_QUANTISATIONS = ["Q4_K_M", "Q4_0", "Q8_0"];

/** Whether a path is a folder, or one of a checkpoint's files, which stands for its folder. */
export function namesCheckpoint(path: string): boolean {
  return /(\/|\.safetensors|\.safetensors\.index\.json|\bconfig\.json)$/.test(path);
}

export function namedWeights(path: string): string | undefined {
  return /[^/]*\.safetensors$/.exec(path)?.[0];
}

function ggufNames({ names = [] }: Folder): string[] {
  return names.filter((name) => /\.gguf$/i.test(name) && !/(^|\/)(mmproj|\._)|imatrix\.gguf$/i.test(name)).sort();
}

/** The GGUF file of that name, or all parts if it is one. */
export function ggufFiles(folder: Folder, name: string): ModelFile[] {
  const present = new Set(folder.names);
  return partNames(name).map((part) => {
    if (present.has(part)) return folder.file(part);
    throw new WeftError("invalid-model", `the part ${part} is missing from ${folder.name}`);
  });
}

export function chooseGguf(folder: Folder, tag?: string): ModelFile[] {
  const names = ggufNames(folder);
  const tagged = (tag: string) => {
    const pattern = new RegExp(`(^|[-._/])${tag.replaceAll(".", "\\.")}(-\\d+-of-\\d+)?\\.gguf$`, "i");
    return names.find((name) => pattern.test(name));
  };
  const name = tag === undefined ? (PREFERRED_QUANTISATIONS.map(tagged).find(Boolean) ?? names.at(0)) : tagged(tag);
  if (name !== undefined) return ggufFiles(folder, name);
  const others =
    names.length > 0 ? `only ${names.join(", ")}` : "nor any other; a checkpoint takes the option quantize";
  throw new WeftError("invalid-model", `${folder.name} has no GGUF file of type ${tag}, ${others}`);
}

async function readDocument(folder: Folder, name: string): Promise<string | undefined> {
  // A listing may name a subfolder, and not its files.
  if (folder.names?.some((listed) => listed === name || name.startsWith(`${listed}/`)) === false) return undefined;
  const pieces: Piece[] = [];
  let size = 0;
  try {
    for await (const piece of folder.file(name).read()) {
      pieces.push(piece);
      size += piece.length;
      if (size > MAX_DOCUMENT_BYTES) throw new WeftError("invalid-model", `${name} is over the limit of 128 MiB`);
    }
  } catch (error) {
    if (error instanceof MissingFile && !folder.names) return undefined;
    throw error;
  }
  const text = await new Response(new Blob(pieces)).text();
  // A single-page app's server answers with its page for any file that it lacks.
  return !folder.names && /^\s*<(!doctype|html)/i.test(text) ? undefined : text;
}

function shardNames(index: string): string[] {
  try {
    const names = new Set(Object.values((JSON.parse(index) as { weight_map: Record<string, string> }).weight_map));
    if (names.size === 0) throw new Error("its weight_map is empty");
    for (const name of names)
      if (name.includes("/") || name.includes("\\")) throw new Error(`${name} is in another folder`);
    return [...names].sort();
  } catch (cause) {
    throw new WeftError("invalid-model", `cannot read ${INDEX}: ${messageOf(cause)}`, { cause });
  }
}

export async function readLayout(folder: Folder): Promise<ModelFiles> {
  const lacks = (what: string): never => {
    throw new WeftError("invalid-model", `there is no ${what} in ${folder.name}`);
  };
  if (!folder.named && folder.names && !folder.names.some((name) => name === INDEX || name === "model.safetensors")) {
    return ggufNames(folder).length > 0
      ? { files: chooseGguf(folder) }
      : lacks(`GGUF file, model.safetensors or ${INDEX}`);
  }
  const documents = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "modules.json",
    POOLING,
    INDEX,
  ];
  const [
    config = lacks("config.json"),
    tokenizer = lacks("tokenizer.json"),
    tokenizerConfig,
    generationConfig,
    chatTemplate,
    modules,
    pooling,
    index,
  ] = await Promise.all(documents.map((name) => readDocument(folder, name)));
  const listed = index === undefined ? ["model.safetensors"] : shardNames(index);
  const shards = folder.named === undefined || listed.includes(folder.named) ? listed : [folder.named];
  return {
    files: shards.map((name) => (folder.names?.includes(name) === false ? lacks(name) : folder.file(name))),
    checkpoint: {
      name: folder.name,
      config,
      tokenizer,
      tokenizerConfig,
      generationConfig,
      chatTemplate,
      modules,
      pooling,
    },
  };
}
